#pragma once

#include "plan/work.hpp"

namespace clusterhost {

struct Action {
  enum class Verb { launch, start, update, replace, terminate };

  Verb verb;
  bool head = false;
  std::string type;
  NodeId
      node;  ///< Empty for a launch, which stands for a whole group if the type has several hosts.
  std::string reason;
  bool keeps_disk = false;  ///< A `terminate` that only stops the node.

  bool removes() const { return verb == Verb::replace || verb == Verb::terminate; }
};

std::string_view to_string(Action::Verb verb);

struct Plan {
  std::vector<Action> actions;  ///< The head's first.
  std::optional<NodeId> head;   ///< The head that there is now.
  HeadState head_state;
  /// How many workers of each type there will be, counting a group as one.
  std::map<std::string, int> workers;
  /// Some were chosen for removal from among others, so it matters which are idle.
  bool chose_surplus = false;
};

/// What `up` would do. Pure, so a dry run shows the real plan. Throws if the head is unreachable,
/// since it is then unknown what may be done.
Plan make_plan(const Goal& goal, const std::vector<ObservedNode>& observed);

}  // namespace clusterhost
