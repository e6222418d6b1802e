#include "reconcile/launcher.hpp"

#include <algorithm>

#include "config/type_names.hpp"
#include "plan/alternatives.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost {

sdk::NodeConfigs prepare_provider(Cluster& cluster, bool read_only, int head_choice) {
  const std::string key = cluster.can().public_keys ? cluster.public_key() : "";
  return cluster.prepare_for_head(head_choice, key, read_only);
}

bool is_for_head(const sdk::LaunchRequest& request) {
  return sdk::matches(request.tags, {{tag::kind, "head"}});
}

std::map<std::string, int> worker_launches(const Plan& plan) {
  std::map<std::string, int> counts;
  for (const auto& action : plan.actions) {
    if (action.verb == Action::Verb::launch && !action.head) ++counts[action.type];
  }
  return counts;
}

Launcher::Launcher(Cluster& cluster, LaunchPolicy& policy, Options options, std::string owner,
                   std::function<void(const std::string&)> before_try)
    : cluster_(cluster),
      policy_(policy),
      options_(std::move(options)),
      owner_(std::move(owner)),
      before_try_(std::move(before_try)) {
  std::erase(options_.keys, "");
}

void Launcher::prepare() {
  if (configs_) return;
  configs_ = prepare_provider(cluster_, options_.is_prepared);
  if (!cluster_.can().public_keys) return;
  const std::string own = cluster_.public_key();
  std::erase(options_.keys, own);
  options_.keys.insert(options_.keys.begin(), own);
}

// Most heads are the first choice, so another is prepared only when its turn comes.
void Launcher::prepare_head(int choice) {
  if (choice == 0 || head_alternatives_.contains(choice)) return;
  const sdk::NodeConfigs configs = prepare_provider(cluster_, options_.is_prepared, choice);
  head_alternatives_[choice] = configs.at(choice_name(cluster_.spec().head_type, choice));
}

void Launcher::add_key(const std::string& key) {
  if (!std::ranges::count(options_.keys, key)) options_.keys.push_back(key);
}

/// A worker has its head's life and owner. A head carries on the life of whatever is left.
sdk::Tags Launcher::lineage(bool head) const {
  sdk::Tags tags{{tag::owner, owner_}};
  if (const auto leader = cluster_.head(); leader && !head) {
    for (const char* key : {tag::life, tag::owner}) {
      if (leader->tags.contains(key)) tags[key] = leader->tags.at(key);
    }
    return tags;
  }
  std::string& life = tags[tag::life] = life_;
  for (const Node& node : cluster_.nodes()) {
    if (life.empty() && node.state != State::terminating) life = tag_of(node, tag::life);
  }
  if (life.empty()) life = random_token();
  return tags;
}

Json Launcher::config(const std::string& type, bool head, int choice) const {
  if (head && head_alternatives_.contains(choice)) return head_alternatives_.at(choice);
  if (configs_ && !(head && choice > 0)) return configs_->at(choice_name(type, choice));
  return node_config_of(cluster_.spec().node_types.at(type), choice);
}

sdk::LaunchRequest Launcher::request(const std::string& type, bool head, int count,
                                     int choice) const {
  const std::string book = head ? LaunchPolicy::head : type;
  const ClusterSpec& spec = cluster_.spec();
  const NodeType& node_type = spec.node_types.at(type);
  const std::string kind = head ? "head" : "worker";
  sdk::LaunchRequest request{.node_type = type,
                             .node_config = config(type, head, choice),
                             .count = count,
                             .tags = {{tag::cluster, spec.name},
                                      {tag::name, fmt::format("ray-{}-{}", spec.name, kind)},
                                      {tag::kind, kind},
                                      {tag::node_type, type},
                                      {tag::status, status::uninitialized},
                                      {tag::launch_hash, launch_hash(node_type, choice)}},
                             .avoid_zones = policy_.zones_to_avoid(book, choice)};
  if (const std::string shortage = policy_.shortage(book); choice > 0 && !shortage.empty()) {
    request.tags[tag::shortage] = shortage;
  }
  if (!head) request.headless_timeout_s = static_cast<int>(spec.headless_timeout.count());
  request.tags.merge(lineage(head));
  request.tags.insert(options_.tags.begin(), options_.tags.end());
  if (cluster_.can().public_keys) request.public_keys = options_.keys;
  for (const auto& zone : options_.avoid_zones) {
    if (!std::ranges::count(request.avoid_zones, zone)) request.avoid_zones.push_back(zone);
  }
  return request;
}

Strings Launcher::preview(const std::vector<Need>& needs) {
  std::vector<sdk::LaunchRequest> requests;
  Strings warnings;
  for (const Need& need : needs) {
    if (cluster_.spec().node_types.at(need.type).alternatives.empty()) {
      requests.push_back(request(need.type, need.head, need.count));
    } else {
      std::ranges::move(preview_choices(need), std::back_inserter(warnings));
    }
  }
  Strings all = cluster_.provider().preview(requests);
  for (auto& warning : warnings) {
    if (!std::ranges::count(all, warning)) all.push_back(std::move(warning));
  }
  return all;
}

// One at a time, since a refusal ends the call.
Strings Launcher::preview_choices(const Need& need) {
  const NodeType& type = cluster_.spec().node_types.at(need.type);
  Strings warnings;
  std::vector<ProviderError> shortages;
  for (int choice = 0; choice < choice_count(type); ++choice) {
    const std::string prefix = choice == 0 ? "" : fmt::format("alternative {}: ", choice);
    const auto warn = [&](const std::string& text) {
      if (!std::ranges::count(warnings, text)) warnings.push_back(prefix + text);
    };
    try {
      std::ranges::for_each(
          cluster_.provider().preview({request(need.type, need.head, need.count, choice)}), warn);
    } catch (ProviderError& error) {
      if (!is_shortage(error.failure())) {
        if (choice > 0) {
          error.add_context(fmt::format("in {} of the node type {}",
                                        describe_alternative(type, choice), need.type));
        }
        throw;
      }
      warn(error.what());
      shortages.push_back(error);
    }
  }
  if (std::ssize(shortages) < choice_count(type)) return warnings;
  // Capacity, unlike a quota, may be there by the time of the launch.
  ProviderError error = *std::ranges::min_element(
      shortages, {}, [](const ProviderError& each) { return each.failure().quota; });
  error.add_context("none of the node type's other choices can launch either");
  throw ProviderError(error);
}

Strings Launcher::preview(const Plan& plan) {
  // Otherwise the provider would resolve the file anew, with services that the head may lack.
  if (options_.is_prepared && cluster_.spec().on_head && !plan.actions.empty()) prepare();
  std::vector<Need> needs;
  for (const auto& action : plan.actions) {
    if (action.verb == Action::Verb::launch && action.head) needs.push_back({action.type, true});
  }
  for (const auto& [type, count] : worker_launches(plan)) needs.push_back({type, false, count});
  check_replacements(plan.actions);
  return preview(needs);
}

void Launcher::check_replacements(const std::vector<Action>& actions) {
  std::map<std::pair<std::string, bool>, int> counts;
  for (const auto& action : actions) {
    const Node* node = cluster_.find(action.node);
    if (action.verb != Action::Verb::replace || !node) continue;
    counts[{action.head ? cluster_.spec().head_type : action.type, action.head}] +=
        node->host_index == 0;
  }
  std::vector<Need> needs;
  needs.reserve(counts.size());
  for (const auto& [kind, count] : counts) {
    needs.push_back({kind.first, kind.second, std::max(count, 1)});
  }
  try {
    preview(needs);
  } catch (ProviderError& error) {
    if (error.failure().code == sdk::Code::capacity) return;  // The old nodes may be taking it up.
    error.add_context("so the nodes that were to be replaced are left as they are");
    throw;
  }
}

// A launch with no answer may have made the nodes already, so it comes before any other choice.
int Launcher::choose(const std::string& type, bool head, int count) const {
  const int choices = choice_count(cluster_.spec().node_types.at(type));
  for (int choice = 0; choices > 1 && choice < choices; ++choice) {
    if (cluster_.inventory().would_repeat(request(type, head, count, choice))) return choice;
  }
  return policy_.choice(head ? LaunchPolicy::head : type);
}

bool Launcher::must_wait(const std::string& type, bool head, int count) {
  if (Clock::now() < policy_.standing(head ? LaunchPolicy::head : type).rests_until) return true;
  const bool waits =
      cluster_.inventory().must_wait(request(type, head, count, choose(type, head, count)));
  if (waits && !is_waiting_) log::info("waiting to see what became of a launch with no answer");
  return is_waiting_ = waits;
}

sdk::Launched Launcher::launch(const std::string& type, bool head, int count) {
  const std::string book = head ? LaunchPolicy::head : type;
  const int choice = choose(type, head, count);
  try {
    if (head) prepare_head(choice);
    // What is sent may be a killed run's launch, with the life that it chose.
    auto launched = cluster_.inventory().launch(
        request(type, head, count, choice), [&](const sdk::LaunchRequest& sent) {
          before_try_(tag_of({.tags = sent.tags}, tag::life));
        });
    for (const auto& failure : launched.failures) {
      log::warning("launching {}{}: {}", head ? "the head" : "workers", of_type(type),
                   failure.message);
    }
    for (const Node& node : launched.nodes) {
      if (choice == 0 || node.host_index > 0) continue;
      log::info("{}{} is {}", label_of(node), of_type(type),
                describe_origin(cluster_.spec(), node));
    }
    policy_.note_launch(book, count, launched, choice);
    return launched;
  } catch (const Error& error) {
    // If the next listing has the nodes all the same, nothing else would tell of the fault.
    if (dynamic_cast<const PluginFault*>(&error)) {
      log::warning("{}; looking for what it launched", abbreviate(error.what(), 200));
    }
    policy_.note_failure(book, error, choice);
    return {};
  }
}

sdk::Launched Launcher::repeat(const sdk::LaunchRequest& unanswered) {
  if (!cluster_.can().launch_tokens) throw Error("the provider cannot repeat a launch safely");
  const auto type = cluster_.spec().node_types.find(unanswered.node_type);
  const Node node{.tags = unanswered.tags};
  if (type == cluster_.spec().node_types.end() || !has_launch_hash(node) ||
      launch_hash_differs(node, type->second)) {
    throw Error("its node type has changed in the file; undo that, and run `down` again");
  }
  const int choice = choice_of(node, type->second);
  prepare();
  if (is_head(node)) prepare_head(choice);
  sdk::LaunchRequest again = unanswered;
  again.node_config = config(type->first, is_head(node), choice);
  return cluster_.inventory().launch(again);
}

}  // namespace clusterhost
