#include "plugin/client.hpp"

#include <algorithm>
#include <clusterhost/wire.hpp>
#include <set>

#include "plugin/protocol.hpp"
#include "support/log.hpp"

namespace clusterhost {

using sdk::Code;

namespace {

/// For a provider that gives none.
const char* hint_for(Code code) {
  switch (code) {
    case Code::invalid:
      return "correct what it names in the file or, if that is a quota, ask for more";
    case Code::auth:
      return "check your credentials for this provider";
    case Code::capacity:
      return "try again later, or choose another kind of machine or another place";
    case Code::not_found:
      return "`clusterhost status` shows the nodes that there are";
    case Code::unsupported:
      return "see whether a later version of the plugin can do this";
    case Code::throttled:
    case Code::unavailable:
      break;
  }
  return "run the command again in a while";
}

/// The last, in the words of all, so that a quota in one zone is not hidden by the next zone.
sdk::Failure merged(const std::vector<sdk::Failure>& failures) {
  Strings messages;
  for (const auto& failure : failures) {
    if (!std::ranges::count(messages, failure.message)) messages.push_back(failure.message);
  }
  sdk::Failure last = failures.back();
  last.message = join(messages, "\n");
  return last;
}

/// Other clusters' nodes are no surprise. One of no cluster may be ours, with its tags lost.
void warn_of_untagged(const std::string& type, const std::vector<sdk::Node>& nodes) {
  static std::set<sdk::NodeId> told;  // A command may open the provider several times.
  NodeIds ids;
  for (const auto& node : nodes) {
    if (node.state != sdk::State::terminated && !node.tags.contains(sdk::tag::cluster) &&
        told.insert(node.id).second) {
      ids.push_back(node.id);
    }
  }
  if (ids.empty()) return;
  log::warning(
      "{} lists {} without the tag {}, which clusterhost will neither use nor remove: {}\n"
      "the plugin's `list` must return each node with the tags that it was launched with",
      type, counted(ids.size(), "node"), sdk::tag::cluster, abbreviate(join(ids, ", "), 400));
}

/// Each node takes the room that the last one's JSON has left, so a listing is never held twice.
std::vector<sdk::Node> take_nodes(Json& items) {
  if (!items.is_array()) return items.get<std::vector<sdk::Node>>();  // For its complaint.
  std::vector<sdk::Node> nodes;
  nodes.reserve(items.size());
  for (Json& item : items) nodes.push_back(std::exchange(item, {}).get<sdk::Node>());
  return nodes;
}

}  // namespace

std::optional<Duration> Retries::after(const sdk::Failure& failure) {
  const bool passing = failure.code == Code::throttled || failure.code == Code::unavailable;
  const bool may_pass = failure.code == Code::not_found || failure.code == Code::capacity;
  if (!passing && !may_pass) return std::nullopt;
  // Rate limits are commonly refilled once a minute. Thirteen tries take about two.
  const int usual_tries = failure.code == Code::throttled ? 13 : passing ? 8 : 1;
  const int most_tries = failure.max_tries > 0 ? failure.max_tries : usual_tries;
  ++tries_;
  const Duration first(failure.retry_after_ms > 0 ? std::min(failure.retry_after_ms, 300'000)
                                                  : 250);

  // Pending work is polled more often than a fault is retried, and is no cause for a warning.
  if (failure.waiting) {
    faults_.clear();
    const int waits = ++waits_[most_tries];
    if (waits >= most_tries) return std::nullopt;
    if (std::exchange(waiting_for_, failure.message) != failure.message) {
      show_waiting_ ? show_waiting_(failure.message) : log::info("{}", failure.message);
    }
    return back_off((waits + 1) / 2, first, 2s);
  }
  const int faults = ++faults_[most_tries];
  if (faults >= most_tries) return std::nullopt;
  const Duration delay = back_off(faults, first, 15s);
  log::warning("{}; trying again in {:.1f} s (retry {} of {})", failure.message,
               delay.count() / 1000.0, faults, most_tries - 1);
  return delay;
}

ProviderError Retries::give_up(const std::string& provider_type,
                               const sdk::Failure& failure) const {
  sdk::Failure advised = failure;
  if (advised.hint.empty()) advised.hint = hint_for(failure.code);
  ProviderError error(fmt::format("{}: {}", provider_type, failure.message), advised);
  // To ask after pending work is not to try it again.
  int tries = tries_;
  for (const auto& [most, waits] : waits_) tries -= failure.waiting ? 0 : waits;
  if (tries > 1) error.add_context(fmt::format("gave up after {} tries", tries));
  return error;
}

ProviderClient::ProviderClient(Manifest manifest, sdk::Cluster cluster, RunSsh run_ssh,
                               StandIn stand_in)
    : process_(std::move(manifest), std::move(cluster), std::move(run_ssh)),
      stand_in_(std::move(stand_in)) {
  description_ = ask<sdk::Description>("describe", Json::object());
}

Json ProviderClient::call_once(const std::string& method, const Json& request, const Check& check) {
  while (true) {
    if (check) check();
    const auto checked = Clock::now();
    const Semaphore::Slot turn(turns_);
    if (check && Clock::now() - checked > 1s) continue;  // Another call has kept us waiting.
    method_ = method;
    return stand_in_ ? stand_in_(method, request) : process_.call(method, request);
  }
}

Json ProviderClient::call(const std::string& method, const Json& request, const Check& check) {
  for (Retries retries(show_waiting);;) {
    try {
      return call_once(method, request, check);
    } catch (const ProviderError& error) {
      // Without tokens, repeating a launch of unknown outcome could make a second machine.
      if (method == "launch" && !can().launch_tokens && error.failure().code == Code::unavailable &&
          !error.failure().waiting) {
        throw;
      }
      const auto delay = retries.after(error.failure());
      if (!delay) throw retries.give_up(type(), error.failure());
      sleep_for(*delay);
    }
  }
}

template <class T>
T ProviderClient::ask(const std::string& method, const Json& request, const char* field,
                      const Check& check) {
  Json reply = call(method, request, check);
  try {
    Json& answer = field ? reply.at(field) : reply;
    if constexpr (std::is_same_v<T, std::vector<sdk::Node>>) return take_nodes(answer);
    return answer.get<T>();
  } catch (const std::exception& error) {
    throw PluginFault(process_.manifest(), method,
                      "its reply is malformed: " + protocol::plain_words(error));
  }
}

void ProviderClient::check_ids(const std::string& method,
                               const std::vector<sdk::Node>& nodes) const {
  std::set<std::string_view> ids;
  for (const auto& node : nodes) {
    if (node.group_size < 1 || node.host_index < 0) {
      throw PluginFault(process_.manifest(), method,
                        "its reply is malformed: a group_size or a host_index is impossible");
    }
    if (node.id.empty() || !ids.insert(node.id).second) {
      throw PluginFault(process_.manifest(), method,
                        fmt::format("its reply is malformed: the id \"{}\" is empty or repeated",
                                    abbreviate(node.id, 80)));
    }
  }
}

std::vector<sdk::Node> ProviderClient::list(const sdk::Tags& filter) {
  const int warnings = process_.warnings();
  auto nodes = ask<std::vector<sdk::Node>>("list", {{"filter", filter}}, "nodes");
  if (process_.warnings() > warnings) has_doubted_listing_ = true;
  check_ids("list", nodes);
  warn_of_untagged(type(), nodes);
  // Whatever is listed may be terminated, so a provider's filter is not taken on trust.
  std::erase_if(nodes, [&](const sdk::Node& node) { return !sdk::matches(node.tags, filter); });
  return nodes;
}

sdk::Launched ProviderClient::launch(const sdk::LaunchRequest& request, const Check& check) {
  auto launched = ask<sdk::Launched>("launch", request, nullptr, check);
  check_ids("launch", launched.nodes);
  if (can().ids_at_launch ? launched.nodes.empty() : launched.accepted <= 0) {
    if (!launched.failures.empty()) throw Retries().give_up(type(), merged(launched.failures));
    throw PluginFault(process_.manifest(), "launch",
                      "its reply is malformed: it has neither nodes nor an error");
  }
  return launched;
}

sdk::Failures ProviderClient::for_nodes(const std::string& method, const char* field,
                                        std::map<sdk::NodeId, Json> items, const Check& check) {
  sdk::Failures final;
  std::map<sdk::NodeId, Retries> retries;
  while (!items.empty()) {
    Json batch = Json::array();
    for (const auto& [id, item] : items) batch.push_back(item);
    const auto failures = ask<sdk::Found>(method, {{field, batch}}, nullptr, check).failures;

    Duration longest{0};
    std::erase_if(items, [&](const auto& item) {
      const auto failure = failures.find(item.first);
      if (failure == failures.end()) return true;
      const auto delay = retries[item.first].after(failure->second);
      if (!delay) final.insert(*failure);
      longest = std::max(longest, delay.value_or(0ms));
      return !delay;
    });
    if (!items.empty()) sleep_for(longest);
  }
  return final;
}

sdk::Failures ProviderClient::for_ids(const std::string& method, const NodeIds& ids,
                                      const Check& check) {
  std::map<sdk::NodeId, Json> items;
  for (const auto& id : ids) items[id] = id;
  return for_nodes(method, "ids", std::move(items), check);
}

sdk::Failures ProviderClient::set_tags(const std::vector<sdk::TagChange>& changes) {
  if (!can().writable_tags) return {};
  std::map<sdk::NodeId, Json> items;
  for (const auto& change : changes) items[change.id] = change;
  return for_nodes("set_tags", "changes", std::move(items));
}

sdk::Failures ProviderClient::terminate(const NodeIds& ids, const RemovalPermit& permit) {
  return for_ids("terminate", ids, permit.check_);
}
sdk::Failures ProviderClient::stop(const NodeIds& ids, const RemovalPermit& permit) {
  return for_ids("stop", ids, permit.check_);
}
sdk::Failures ProviderClient::start(const NodeIds& ids) { return for_ids("start", ids); }

std::vector<sdk::Problem> ProviderClient::validate(const Json& file) {
  if (!can().validate) return {};
  return ask<std::vector<sdk::Problem>>("validate", {{"file", file}}, "problems");
}

void ProviderClient::check_file(const std::string& method, const Json& file) const {
  const auto holds = [&](const char* key, bool (Json::*is_right)() const noexcept) {
    return file.contains(key) && file[key].is_object() && std::ranges::all_of(file[key], is_right);
  };
  if (!holds("available_node_types", &Json::is_object) || !holds("file_mounts", &Json::is_string) ||
      !file.value("provider", Json()).is_object() ||
      !file.value("autoscaler", Json::object()).is_object()) {
    throw PluginFault(process_.manifest(), method, "its reply is malformed: it is no cluster file");
  }
}

sdk::Bootstrapped ProviderClient::bootstrap(bool read_only) {
  if (!can().bootstrap) return {process_.cluster().file};
  auto reply = ask<sdk::Bootstrapped>("bootstrap", {{"read_only", read_only}});
  check_file("bootstrap", reply.file);
  return reply;
}

Json ProviderClient::head_file(const Json& file) {
  if (!can().bootstrap) return file;
  Json amended = ask<Json>("head_file", {{"file", file}}, "file");
  check_file("head_file", amended);
  return amended;
}

sdk::NodeConfigs ProviderClient::prepare(const sdk::PrepareRequest& request) {
  if (!can().prepare) return request.node_configs;
  auto configs = ask<sdk::NodeConfigs>("prepare", request, "node_configs");
  configs.insert(request.node_configs.begin(), request.node_configs.end());
  return configs;
}

std::string ProviderClient::locate() {
  if (!can().locate) return {};
  const Json reply = call_once("locate", Json::object());  // The host can do without it.
  if (reply.contains("place") && reply["place"].is_string()) return reply["place"];
  throw PluginFault(process_.manifest(), "locate", "its reply is malformed: it has no place");
}

void ProviderClient::cleanup(const sdk::CleanupRequest& request) {
  if (can().cleanup) call("cleanup", request);
}

Strings ProviderClient::preview(const std::vector<sdk::LaunchRequest>& launches) {
  if (!can().preview || launches.empty()) return {};
  return ask<Strings>("preview", {{"launches", launches}}, "warnings");
}

std::vector<sdk::DoctorCheck> ProviderClient::doctor(const sdk::DoctorRequest& request) {
  if (!can().doctor) return {};
  auto checks = ask<std::vector<sdk::DoctorCheck>>("doctor", request, "checks");
  // No checks at all would pass for a clean bill of health.
  if (checks.empty() || std::ranges::count(checks, "", &sdk::DoctorCheck::name) > 0) {
    throw PluginFault(process_.manifest(), "doctor",
                      "its reply is malformed: it has no checks, or one without a name");
  }
  return checks;
}

sdk::Found ProviderClient::find(const NodeIds& ids) {
  if (!can().find || ids.empty()) return {};
  return ask<sdk::Found>("find", {{"ids", ids}});
}

sdk::Discovered ProviderClient::discover() {
  if (!can().discover) return {};
  const auto malformed = [&](const std::string& why) {
    return PluginFault(process_.manifest(), "discover", "its reply is malformed: " + why);
  };
  const Json reply = call("discover", Json::object());
  sdk::Discovered found;
  try {
    reply.get_to(found);
    reply.at("clusters").get_to(found.clusters);  // Its absence is not an empty place.
  } catch (const std::exception& error) {
    throw malformed(protocol::plain_words(error));
  }
  for (auto& cluster : found.clusters) {
    check_ids("discover", cluster.nodes);
    const auto is_member = [&](const sdk::Node& node) {
      return sdk::matches(node.tags, {{sdk::tag::cluster, cluster.name}});
    };
    if (!std::ranges::all_of(cluster.nodes, is_member)) {
      throw malformed("a node's tags do not name the cluster " + abbreviate(cluster.name, 80));
    }
    if (!cluster.provider.is_object() || cluster.provider.contains("type")) {
      throw malformed("a cluster's `provider` is no object, or changes the type");
    }
    std::erase_if(cluster.nodes, [](auto& node) { return node.state == sdk::State::terminated; });
  }
  std::erase_if(found.clusters, [](const auto& cluster) { return cluster.nodes.empty(); });
  return found;
}

std::map<sdk::NodeId, std::string> ProviderClient::addresses(const NodeIds& ids,
                                                             sdk::AddressKind kind) {
  if (!can().addresses || ids.empty()) return {};
  return ask<std::map<sdk::NodeId, std::string>>("addresses", {{"ids", ids}, {"kind", kind}},
                                                 "addresses");
}

std::map<sdk::NodeId, sdk::Access> ProviderClient::connect(std::vector<sdk::Node> nodes) {
  using Answers = std::map<sdk::NodeId, sdk::Access>;
  constexpr std::ptrdiff_t most_per_call = 256;  // As JSON, each node takes several kilobytes.
  Answers answers;
  while (can().connect && !nodes.empty()) {
    const auto end = nodes.begin() + std::min(std::ssize(nodes), most_per_call);
    const Json request{{"nodes", Json::array_t(nodes.begin(), end)}};
    nodes.erase(nodes.begin(), end);
    answers.merge(ask<Answers>("connect", request, "access"));
  }
  return answers;
}

void ProviderClient::authorize(const std::string& public_key) {
  if (can().authorize) call("authorize", {{"public_key", public_key}});
}

std::map<std::string, sdk::MachineType> ProviderClient::machine_types(
    const sdk::NodeConfigs& node_configs) {
  if (!can().machine_types) return {};
  return ask<std::map<std::string, sdk::MachineType>>(
      "machine_types", {{"node_configs", node_configs}}, "machine_types");
}

sdk::Configuration ProviderClient::configure(const sdk::ConfigureRequest& request) {
  if (!(request.offer ? can().tasks : can().configure)) {
    return {process_.cluster().provider, Json::object(), request.neighbor};
  }
  auto configuration = ask<sdk::Configuration>("configure", request);
  if (!configuration.provider.is_object() || configuration.provider["type"] != type() ||
      !configuration.auth.is_object() || !configuration.node_config.is_object()) {
    throw PluginFault(process_.manifest(), "configure",
                      "its reply is malformed: a section is no object, or is of another provider");
  }
  return configuration;
}

std::vector<sdk::MachineType> ProviderClient::offers(const std::string& machine_type) {
  if (!can().configure) return {};
  return ask<std::vector<sdk::MachineType>>("offers", {{"machine_type", machine_type}}, "offers");
}

std::vector<sdk::Offer> ProviderClient::offers_for(const sdk::OfferQuery& query) {
  if (!can().tasks) return {};
  auto offers = ask<std::vector<sdk::Offer>>("offers", {{"query", query}}, "offers");
  const auto is_impossible = [](const sdk::Offer& offer) {
    const double least = std::min(
        {offer.cpus, offer.memory_gib, offer.accelerator_count, offer.price.per_hour.value_or(0)});
    return least < 0 || offer.group_size < 1 || (offer.machine_type.empty() && !offer.flexible);
  };
  if (std::ranges::any_of(offers, is_impossible)) {
    throw PluginFault(process_.manifest(), "offers",
                      "its reply is malformed: an offer has an impossible amount, or is not "
                      "flexible and has no machine_type");
  }
  return offers;
}

std::vector<sdk::Price> ProviderClient::prices(const std::vector<sdk::Product>& products) {
  if (!can().prices || products.empty()) return std::vector<sdk::Price>(products.size());
  auto prices = ask<std::vector<sdk::Price>>("prices", {{"products", products}}, "prices");
  const auto is_negative = [](const sdk::Price& price) { return price.per_hour.value_or(0) < 0; };
  if (prices.size() != products.size() || std::ranges::any_of(prices, is_negative)) {
    throw PluginFault(process_.manifest(), "prices",
                      "its reply is malformed: it needs one price, of 0 or more, for each product");
  }
  return prices;
}

std::vector<sdk::ManagedNodeType> ProviderClient::node_types() {
  if (!can().desired_state) return {};
  return ask<std::vector<sdk::ManagedNodeType>>("node_types", Json::object(), "node_types");
}

bool ProviderClient::safe_to_scale() {
  return !can().desired_state || ask<bool>("safe_to_scale", Json::object(), "safe");
}

void ProviderClient::commit() {
  if (can().desired_state) call_once("commit", Json::object());
}

}  // namespace clusterhost
