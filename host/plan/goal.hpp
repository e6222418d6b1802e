#pragma once

#include "node/record.hpp"

namespace clusterhost {

/// The state that a cluster is to be brought to.
struct Goal {
  const ClusterSpec& spec;
  sdk::Capabilities can;
  Digests digests;

  bool no_restart = false;
  bool restart_only = false;
  bool force_setup = false;
  /// Only bring the mounts up to date, on the nodes that run and have been set up.
  bool mounts_only = false;

  struct Count {
    int least = 0;
    std::optional<int> most;
    std::string reason;  ///< Shown for each launch or removal that it causes.
    /// What `least` would be if the new workers came from each of the type's alternatives, whose
    /// machines may be larger, or too small to be of use. Empty if it makes no difference.
    std::vector<int> least_by_alternative;
  };
  /// Narrows the file's limits, by worker type. Other types make room only for one with a `most`.
  std::map<std::string, Count> counts;
  struct Dismissal {
    std::string reason;
    bool at_fault = false;      ///< It is broken, so it is terminated and never kept stopped.
    bool never_joined = false;  ///< It never took work, which counts against its type.
  };
  /// Workers to remove, by instance.
  std::map<std::string, Dismissal> unwanted;
  /// The instances of workers that have taken work, which proves that their types work.
  std::set<std::string> serving;
  /// The instances of stopped workers that do not let us log in, and so are not to be started.
  std::set<std::string> locked_out;
  /// False while it is not known what the workers are doing, and so nothing may be removed.
  bool knows_load = true;
  /// An autoscaler sees to the queued workers above the minimums, so they are not waited for.
  bool leaves_queued_surplus = false;
  /// Leave the head as it is.
  bool workers_only = false;
  /// A manager makes the head and the minimums, and would make them again.
  bool is_managed = false;
  /// If there are any, leave workers of other types as they are.
  std::set<std::string> only_types;

  struct Down {
    bool keep_min_workers = false;
    bool purge = false;       ///< Terminate stopped nodes too, and remove what `prepare` made.
    bool stop = false;        ///< Stop nodes, if the provider can, even where the file would not.
    bool nodes_only = false;  ///< Leave keys and all else in place, for the next nodes.
    /// With `stop`: the cluster is to be started again, so its head is never terminated, and
    /// another node only with a consent that names it.
    bool resumable = false;
  };
  /// The nodes are to go.
  std::optional<Down> down;

  struct Resume {
    bool launches = true;  ///< Workers that the minimums still lack.
  };
  /// The nodes that were stopped together are to run again, as they are. No head is launched, and a
  /// mount without a digest is left as it is.
  std::optional<Resume> resume;

  Variables given_variables;  ///< Those from --env, --env-file and --secret.
  /// What earlier runs' flags gave is dropped, unless the file requires it.
  bool resets_variables = false;
};

struct ObservedNode {
  Node node;
  Boxed<Probe> probe;
  /// This run has updated it, so --force-setup and --restart-only do not apply again.
  bool updated = false;
  double idle_seconds = 0;
  bool lacks_capacity = false;  ///< There is no room to start it, and another is to be launched.
  bool is_blank = false;        ///< This run launched it, and has put nothing on it.
};

}  // namespace clusterhost
