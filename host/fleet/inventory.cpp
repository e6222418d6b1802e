#include "fleet/inventory.hpp"

#include <algorithm>
#include <clusterhost/wire.hpp>

#include "support/digest.hpp"
#include "support/json.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost {
namespace {

constexpr int journal_version = 1;

// Seconds for which a node is expected although no listing has it. A provider with `find` lags
// more, and its own retry hints end the wait sooner.
constexpr std::time_t grace = 30;
constexpr std::time_t grace_with_find = 300;

bool is_recent(std::time_t sent) { return std::abs(time(nullptr) - sent) <= grace; }

/// A launch that was cut off may still deliver machines, and cannot be asked about.
bool is_untraceable(const sdk::Capabilities& can) {
  return !can.launch_tokens && !can.reuses_machines && !can.desired_state && !can.shares_computer;
}

fs::path journal_file(const fs::path& dir, const std::string& token) {
  return dir / fs::path(token + ".json").filename();
}

}  // namespace

Inventory::Inventory(ProviderClient& provider, std::string cluster_name, fs::path journal_dir)
    : provider_(provider), cluster_name_(std::move(cluster_name)), dir_(std::move(journal_dir)) {}

std::vector<Inventory::Entry> Inventory::load() const {
  std::vector<Entry> entries;
  std::error_code absent;
  for (const auto& file : fs::directory_iterator(dir_, absent)) {
    if (file.path().extension() != ".json") continue;
    try {
      const Json json = Json::parse(read_file(file).value_or(""));
      if (json.at("version") != journal_version) continue;
      Entry entry{json.at("request"), json.at("sent"), json.at("answered"),
                  json.at("nodes"),   json.at("seen"), json.at("group_size")};
      entry.is_adopted = json.value("adopted", false);
      if (const auto newer = unsaved_.find(entry.request.token);
          newer != unsaved_.end() && newer->second.sent == entry.sent) {
        entry = newer->second;
      }
      const bool lasts =
          provider_.can().find || (!entry.answered && is_untraceable(provider_.can()));
      const std::time_t most_age = lasts ? grace_with_find : grace;
      if (std::abs(time(nullptr) - entry.sent) <= most_age) {
        entries.push_back(std::move(entry));
        continue;
      }
    } catch (const std::exception& error) {
      log::debug("dropping the damaged {}: {}", file.path().string(), error.what());
    }
    fs::remove(file, absent);
  }
  return entries;
}

void Inventory::save(const Entry& entry) {
  unsaved_.erase(entry.request.token);
  const fs::path file = journal_file(dir_, entry.request.token);
  // A spent entry is kept if the head may have an older copy, which it is to replace.
  if (entry.answered && entry.nodes.empty() && (!provider_.can().find || entry.seen.empty())) {
    std::error_code absent;
    fs::remove(file, absent);
    return;
  }
  sdk::LaunchRequest request = entry.request;
  request.node_config = Json::object();  // It may hold secrets, and the tags have its hash.
  write_file(file, sdk::to_text({{"version", journal_version},
                                 {"request", request},
                                 {"sent", entry.sent},
                                 {"answered", entry.answered},
                                 {"nodes", entry.nodes},
                                 {"seen", entry.seen},
                                 {"group_size", entry.group_size},
                                 {"adopted", entry.is_adopted}}));
}

// A full disk must not keep nodes from being listed, and so from being removed.
void Inventory::amend(const Entry& entry) {
  try {
    save(entry);
  } catch (const std::exception& error) {
    log::debug("keeping the journal in memory: {}", error.what());
    unsaved_.insert_or_assign(entry.request.token, entry);
  }
}

std::vector<Node> Inventory::list(Scope scope) {
  sdk::Tags filter{{tag::cluster, cluster_name_}};
  // Lasting machines are asked one by one, and a dead one is slow to tell. Elsewhere a whole
  // listing costs no more, and keeps the journal current.
  if (scope == Scope::head && provider_.can().reuses_machines) filter[tag::kind] = "head";
  std::map<NodeId, Node> by_id;
  for (auto& node : provider_.list(filter)) {
    by_id.emplace(NodeId(node.id), std::move(node));
  }
  if (provider_.can().find) find_missing(by_id);
  add_missing(by_id);

  std::vector<Node> nodes;
  nodes.reserve(by_id.size());
  ends_.clear();
  for (auto& [id, node] : by_id) {
    if (node.state == State::terminated) {
      ends_[id] = node.reason;
    } else if (is_head(node)) {
      nodes.insert(std::ranges::find_if_not(nodes, is_head), std::move(node));
    } else if (is_worker(node)) {
      nodes.push_back(std::move(node));
    }
  }
  return nodes;
}

void Inventory::find_missing(std::map<NodeId, Node>& nodes) {
  NodeIds due;
  std::set<NodeId> seen;
  for (const auto& entry : load()) {
    seen.insert(entry.seen.begin(), entry.seen.end());
    for (const auto& node : entry.nodes) {
      if (nodes.contains(node.id)) {
        searches_.erase(node.id);
      } else if (searches_[node.id].next <= Clock::now()) {
        due.push_back(node.id);
      }
    }
  }
  auto found = provider_.find(due);
  for (auto& node : found.nodes) {
    if (tag_of(node, tag::cluster) == cluster_name_)
      nodes.emplace(NodeId(node.id), std::move(node));
  }
  for (const auto& [id, failure] : found.failures) {
    Search& search = searches_[id];
    if (const auto delay = search.retries.after(failure)) {
      search.next = Clock::now() + *delay;
    } else if (failure.code == sdk::Code::not_found && seen.contains(id)) {
      drop_seen({id});  // It has come and gone, as when someone else removed it.
    } else {
      throw std::exchange(search, {}).retries.give_up(provider_.type(), failure);
    }
  }
}

void Inventory::add_missing(std::map<NodeId, Node>& nodes) {
  unlisted_.clear();
  for (auto& entry : load()) {
    const auto before = std::tuple(entry.answered, entry.nodes.size(), entry.seen.size());
    if (!entry.answered) {
      for (const auto& [id, node] : nodes) {
        if (tag_of(node, tag::token) == entry.request.token && entry.seen.insert(id).second) {
          entry.nodes.push_back(node);
          entry.group_size = node.group_size;
        }
      }
      // Where listings lag, some nodes of a launch may turn up before the others.
      const bool come_singly = provider_.can().find || is_untraceable(provider_.can());
      entry.answered = entry.turned_up() >= (come_singly ? entry.request.count : 1);
    }
    std::erase_if(entry.nodes, [&](const Node& expected) {
      const auto [listed, added] = nodes.emplace(expected.id, expected);
      if (added) {
        unlisted_.insert(expected.id);
        listed->second.state = State::pending;
        // It may have left the queue and got a disk since its launch said otherwise.
        if (entry.seen.contains(expected.id)) listed->second.queued = false;
        listed->second.reason = "not listed yet";
        return false;
      }
      entry.seen.insert(expected.id);
      return !provider_.can().find || listed->second.state == State::terminated;
    });
    if (before != std::tuple(entry.answered, entry.nodes.size(), entry.seen.size())) amend(entry);
  }
}

bool Inventory::can_repeat(Entry open, sdk::LaunchRequest request) const {
  for (const char* key : {tag::token, tag::life, tag::owner, tag::shortage}) {
    open.request.tags.erase(key);
    request.tags.erase(key);
  }
  return !open.answered && provider_.can().launch_tokens && open.request.tags == request.tags &&
         open.request.count <= request.count + open.turned_up();
}

bool Inventory::would_repeat(const sdk::LaunchRequest& request) const {
  return std::ranges::any_of(load(), [&](const Entry& open) { return can_repeat(open, request); });
}

bool Inventory::must_wait(const sdk::LaunchRequest& request) const {
  if (!provider_.can().find) return false;
  bool is_open = false;
  for (const auto& entry : load()) {
    if (can_repeat(entry, request)) return false;
    is_open = is_open ||
              (!entry.answered && is_recent(entry.sent) && !sending_.contains(entry.request.token));
  }
  return is_open;
}

sdk::Launched Inventory::launch(sdk::LaunchRequest request,
                                const std::function<void(const sdk::LaunchRequest&)>& before_try) {
  const std::string token = request.token;
  if (token.empty()) request.tags[tag::token] = request.token = random_token();
  Entry entry{request};
  int tries = 0;
  for (auto& open : load()) {
    if (token.empty() ? !can_repeat(open, request) : open.request.token != token) continue;
    entry = std::move(open);
    tries = 1;
  }
  entry.request.node_config = request.node_config;
  request = entry.request;

  const auto note = [&] {
    entry.sent = time(nullptr);
    save(entry);
  };
  note();
  if (before_launch) before_launch();
  // Retries may outlast the entry, which is needed should we be killed during the last of them.
  Tasks renewer;
  renewer.spawn([&] {
    while (true) {
      sleep_for(5s);
      for (auto& latest : load()) {
        if (latest.request.token == request.token)
          entry = std::move(latest);  // A listing adds to it.
      }
      note();
    }
  });
  sending_.insert(request.token);
  const OnExit at_end([&] { sending_.erase(request.token); });
  awaited_.insert(request.token);
  sdk::Launched launched;
  try {
    launched = provider_.launch(request, [&] {
      if (before_try) before_try(request);
      ++tries;
    });
  } catch (const ProviderError& error) {
    // A request that was turned away at the door says nothing of an earlier try.
    const sdk::Code code = error.failure().code;
    entry.answered = code != sdk::Code::unavailable && code != sdk::Code::throttled &&
                     !(code == sdk::Code::auth && tries > 1);
    if (entry.answered) awaited_.erase(request.token);
    note();
    throw;
  }
  awaited_.erase(request.token);
  // A repeated launch may name nodes that have come and gone.
  std::erase_if(launched.nodes, [](const Node& node) { return node.state == State::terminated; });
  for (auto& node : launched.nodes) node.tags.insert(request.tags.begin(), request.tags.end());
  entry = {.request = request, .answered = true, .nodes = launched.nodes};
  note();
  return launched;
}

void Inventory::adopt(std::string_view entry) {
  Json json = parse_object(entry, "the head's journal");
  json["adopted"] = true;
  write_file(journal_file(dir_, json.at("request").at("token")), sdk::to_text(json));
}

std::map<std::string, std::string> Inventory::journal() const {
  std::map<std::string, std::string> files;
  for (const auto& entry : load()) {
    if (!provider_.can().find && !is_abandoned(entry)) continue;
    const fs::path file = journal_file(dir_, entry.request.token);
    if (auto text = read_file(file)) files[file.filename()] = std::move(*text);
  }
  return files;
}

void Inventory::forget(const NodeIds& terminated) {
  std::set<NodeId> ids(terminated.begin(), terminated.end());
  std::erase_if(ids, [this](const NodeId& id) { return unlisted_.contains(id); });
  drop_seen(ids);
}

void Inventory::drop_seen(const std::set<NodeId>& ids) {
  for (auto& entry : load()) {
    const auto is_gone = [&](const Node& node) {
      return ids.contains(node.id) && entry.seen.contains(node.id);
    };
    if (std::erase_if(entry.nodes, is_gone) > 0) amend(entry);
  }
}

bool Inventory::has_open_launch() const { return !std::ranges::all_of(load(), &Entry::answered); }

std::vector<Inventory::Unanswered> Inventory::unanswered() const {
  const sdk::Capabilities& can = provider_.can();
  // Even where listings never lag, a service may still be at work on a call that was cut off.
  const bool may_come_late =
      can.find || (can.launch_tokens && can.ids_at_launch && !can.desired_state &&
                   !can.reuses_machines && !can.shares_computer);
  std::vector<Unanswered> launches;
  for (const auto& entry : load()) {
    if (!entry.answered && may_come_late)
      launches.push_back({entry.request, is_recent(entry.sent)});
  }
  return launches;
}

std::vector<sdk::LaunchRequest> Inventory::abandoned() const {
  std::vector<sdk::LaunchRequest> launches;
  for (const auto& entry : load()) {
    if (is_abandoned(entry)) launches.push_back(entry.request);
  }
  return launches;
}

bool Inventory::is_abandoned(const Entry& entry) const {
  return is_untraceable(provider_.can()) && !provider_.can().find && !entry.answered &&
         entry.is_adopted;
}

}  // namespace clusterhost
