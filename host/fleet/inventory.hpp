#pragma once

#include <set>

#include "fleet/node.hpp"
#include "plugin/client.hpp"
#include "support/files.hpp"

namespace clusterhost {

/// Which nodes a listing must have. It may have others too.
enum class Scope { all, head };

/// The cluster's nodes: the provider's listing, plus those launched too recently to be in it.
///
/// Each launch is journalled on this computer before it is sent. So a command that follows at once,
/// or after a crash, neither launches a second machine nor leaves the first behind.
class Inventory {
 public:
  Inventory(ProviderClient& provider, std::string cluster_name, fs::path journal_dir);

  /// All but terminated nodes, the head first. A new node that is not listed yet is `pending`.
  std::vector<Node> list(Scope scope = Scope::all);
  /// Whether to hold `request` back. An earlier, different launch has had no answer, and may yet
  /// turn out to have made the nodes that are needed.
  bool must_wait(const sdk::LaunchRequest& request) const;
  /// Whether `launch` would send an earlier request again, in place of this one.
  bool would_repeat(const sdk::LaunchRequest& request) const;
  /// Gives `request` a token if it has none. If an equal one was sent and never answered, repeats
  /// that. `before_try` is shown what is really sent, and throws to stop the tries.
  sdk::Launched launch(sdk::LaunchRequest request,
                       const std::function<void(const sdk::LaunchRequest&)>& before_try = {});
  /// Adds a journal entry that another client has left on the head.
  void adopt(std::string_view entry);
  /// The files of the journal that other clients need, by name.
  std::map<std::string, std::string> journal() const;
  /// Stops expecting nodes that the provider has shown, and has now agreed to terminate.
  void forget(const NodeIds& terminated);

  /// Whether the last `list` added nodes from the journal that the provider did not show. Those may
  /// be new, or long gone.
  bool has_unlisted() const { return !unlisted_.empty(); }

  /// Why the node was terminated, if the last `list` was told.
  std::string why_ended(const NodeId& id) const { return ends_.contains(id) ? ends_.at(id) : ""; }

  struct Unanswered {
    sdk::LaunchRequest request;  ///< Without its node_config.
    bool is_recent = false;      ///< So its nodes are worth waiting for.
  };
  /// The launches of unknown outcome that may have made nodes which no listing has shown yet.
  std::vector<Unanswered> unanswered() const;
  /// Those that the head left without an answer, and that cannot be repeated. The provider may keep
  /// track of them there, but not on this computer.
  std::vector<sdk::LaunchRequest> abandoned() const;
  /// Whether this process has sent the launch with this token, and has had no answer.
  bool awaits_answer(const std::string& token) const { return awaited_.contains(token); }
  /// Whether any recent launch is under way, or was never answered.
  bool has_open_launch() const;

  /// If set, it is called when a launch is in the journal, and before it is sent.
  std::function<void()> before_launch;

 private:
  struct Entry {
    sdk::LaunchRequest request;
    std::time_t sent = 0;
    bool answered = false;
    std::vector<Node> nodes;
    std::set<NodeId> seen;
    int group_size = 1;       ///< Learnt from listings, while the launch has no answer.
    bool is_adopted = false;  ///< It came from the head.

    /// How many of `request.count` have been in a listing.
    int turned_up() const { return std::ssize(seen) / std::max(group_size, 1); }
  };
  struct Search {
    Retries retries;
    Clock::time_point next;
  };

  std::vector<Entry> load() const;
  void save(const Entry& entry);
  void amend(const Entry& entry);
  bool can_repeat(Entry open, sdk::LaunchRequest request) const;
  bool is_abandoned(const Entry& entry) const;
  void drop_seen(const std::set<NodeId>& ids);
  void find_missing(std::map<NodeId, Node>& nodes);
  void add_missing(std::map<NodeId, Node>& nodes);

  ProviderClient& provider_;
  std::string cluster_name_;
  fs::path dir_;
  std::map<NodeId, Search> searches_;
  std::map<NodeId, std::string> ends_;
  std::set<NodeId> unlisted_;      ///< The last `list` had to add these.
  std::set<std::string> sending_;  ///< The tokens of the launches that this process is sending now.
  std::set<std::string> awaited_;  ///< Those, and the ones whose tries ended without an answer.
  /// Entries whose latest state could not be written, by token.
  std::map<std::string, Entry> unsaved_;
};

}  // namespace clusterhost
