#pragma once

#include <set>

#include "fleet/node.hpp"
#include "support/boxed.hpp"
#include "sync/mounts.hpp"

namespace clusterhost {

/// What has been done to a node, kept on the node. The file is one line of JSON, and then a line
/// ["setup", COMMAND] for each command that has finished since; the node appends those itself.
struct NodeRecord {
  std::string instance;  ///< A record that an earlier node left on the machine does not count.
  // For `down`, which must tell this cluster's records from a namesake's in a shared home.
  std::string cluster_life;
  std::string cluster_origin;
  Json node_config;          ///< As written at launch, to explain a replacement.
  std::string prepared;      ///< On the head: a hash of what the provider last prepared for.
  Digests mounts;            ///< By their paths on the host, which a container changes.
  std::string synced_files;  ///< The head's stamp when `cluster_synced_files` were copied.
  Json container;

  // The commands that have finished.
  Strings initialization;
  Strings setup;
  Strings start;

  // The circumstances in which the start commands last began.
  std::string run;  ///< Random; empty if they never did.
  std::size_t start_count = 0;
  std::string boot;
  std::string head;
  Json resources;
  bool restart_due = false;  ///< Setup commands have run since the start commands did.
  bool adopting = false;  ///< Ray's launcher started it, and our first setup is not to restart it.

  std::map<std::string, std::string> bucket_mounts;  ///< The URLs copied, by paths on the host.
  /// The variables have yet to be stored, on the host or in its container.
  bool variables_due = false;

  std::string to_line() const;
  /// Nothing if the text is damaged. Throws if a later release wrote it.
  static Boxed<NodeRecord> parse(const Strings& lines);
};

/// NodeRecord::run while the node still runs what Ray's launcher started.
inline constexpr const char* adopted_run = "adopted";

/// Whether what a node's start commands started still works.
struct Health {
  enum Verdict { unknown, ok, failing };

  Verdict state = unknown;
  std::string reason;  ///< Empty if it is ok, or if there is nothing to check.
};

/// What one look at a running node shows.
struct Probe {
  std::string error;  ///< Why the probe failed. If it is set, the other members mean nothing.
  Boxed<NodeRecord> record;
  std::string boot;
  std::set<std::string> missing_mounts;
  bool container_runs = false;
  bool ray_runs = false;        ///< Looked for only on a node without a record.
  bool has_autoscaler = false;  ///< On the head: one has been started.
  bool awaits_removal = false;  ///< On the head: a `down` or a `stop` holds the lock.
  std::string synced_files;     ///< On the head: a stamp of `cluster_synced_files`.
  std::string cluster_key;      ///< On the head: the public line.
  Health health;
  std::string failure;       ///< Why an update failed, if the record has not been written since.
  bool shares_home = false;  ///< Other nodes of the cluster have been in its home.
  std::string ray_access;    ///< On the head: see RayAccess. It holds a secret.
  /// The lines that any cluster has added for `auth.authorized_keys`.
  Strings guest_keys;
  bool takes_keys = false;  ///< It is reached by SSH, so `authorized_keys` has an effect.
  Variables variables;      ///< A secret has no value if it was erased when the node stopped.
};

class Cluster;
enum class Look { with_health, record_only };
/// Throws if the node cannot be reached.
Probe probe_node(Cluster& cluster, const Node& node, Look look = Look::with_health);
/// Empties `prepared`. It only appends a line, so it needs no lock.
void record_as_unprepared(Cluster& cluster, const Node& head);

}  // namespace clusterhost
