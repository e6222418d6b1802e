#pragma once

#include "fleet/cluster.hpp"
#include "plan/plan.hpp"
#include "reconcile/launch_policy.hpp"

namespace clusterhost {

/// Lets the provider make, or with `read_only` find, what launches need.
sdk::NodeConfigs prepare_provider(Cluster& cluster, bool read_only, int head_choice = 0);

bool is_for_head(const sdk::LaunchRequest& request);

/// How many launches of each worker type the plan has.
std::map<std::string, int> worker_launches(const Plan& plan);

/// Asks the provider for nodes, and tells the policy what came of it.
class Launcher {
 public:
  struct Options {
    bool is_prepared = false;  ///< Use only what an earlier `prepare` made.
    Strings keys;              ///< For new nodes to trust, beside the client's.
    Strings avoid_zones;
    sdk::Tags tags;  ///< For new nodes, beside the usual ones.
  };

  /// `before_try` is told of the life that nodes are about to be launched into. It throws to
  /// prevent that.
  Launcher(Cluster& cluster, LaunchPolicy& policy, Options options, std::string owner,
           std::function<void(const std::string&)> before_try);

  void prepare();
  void add_key(const std::string& key);
  /// Makes the next head inherit this head's life, even if no other node is left to pass it on.
  void succeed(const Node& head) { life_ = tag_of(head, tag::life); }

  /// What `launch` would send.
  sdk::LaunchRequest request(const std::string& type, bool head, int count, int choice = 0) const;

  struct Need {
    std::string type;
    bool head = false;
    int count = 1;
  };
  /// What the provider wants the user to know of these launches. Throws if it knows that a choice
  /// is wrong, or that none of a type's can succeed.
  Strings preview(const std::vector<Need>& needs);
  /// The same for the plan's launches and replacements.
  Strings preview(const Plan& plan);
  void check_replacements(const std::vector<Action>& actions);

  /// Whether to hold this launch back: its retry is not due yet, or Inventory::must_wait says so.
  bool must_wait(const std::string& type, bool head, int count);
  /// Asks for the choice that is next. Returns what was launched, which may be less than was asked
  /// for or nothing.
  sdk::Launched launch(const std::string& type, bool head, int count);
  /// Sends a launch that had no answer again, which names whatever it made. Throws if it cannot.
  sdk::Launched repeat(const sdk::LaunchRequest& unanswered);

 private:
  void prepare_head(int choice);
  sdk::Tags lineage(bool head) const;
  Json config(const std::string& type, bool head, int choice) const;
  int choose(const std::string& type, bool head, int count) const;
  Strings preview_choices(const Need& need);

  Cluster& cluster_;
  LaunchPolicy& policy_;
  Options options_;
  std::string owner_;
  std::function<void(const std::string&)> before_try_;
  std::optional<sdk::NodeConfigs> configs_;
  std::map<int, Json> head_alternatives_;  ///< Those that have been prepared, by choice.
  std::string life_;
  bool is_waiting_ = false;
};

}  // namespace clusterhost
