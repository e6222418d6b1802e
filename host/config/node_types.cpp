// Node types and worker counts, from every form in which a file or a flag can give them.
#include <fmt/core.h>

#include "config/reading.hpp"
#include "config/type_names.hpp"

namespace clusterhost::config {
namespace {

/// More is a slip of the hand. A maximum may be anything, since users write a large one for "none".
constexpr int most_wanted_workers = 10'000;

std::optional<int> count_in(const Json& section, const char* key) {
  return section.contains(key) ? std::optional(section[key].get<int>()) : std::nullopt;
}

/// A count, and the key or flag to blame for it.
struct Count {
  int value = 0;
  Strings path;
  std::string flag;
  bool given = false;

  std::string name() const { return flag.empty() ? path.back() : flag; }
};

struct Counts {
  Count min;
  Count max;
};

class Resolver {
 public:
  Resolver(Reading& reading, const Json& defaults)
      : reading_(reading),
        root_(reading.root),
        provider_(root_.at("provider")),
        defaults_(defaults),
        types_(root_[types_key]),
        rules_(reading.rules) {}

  void resolve() {
    choose_types();
    choose_head();
    read_counts();
    if (static_hosts()) fit_to_hosts();
    apply_cluster_minimum();
    if (static_hosts()) cap_minimums_at_hosts();
    default_maximums();
    apply_maximum_flag();
    check_counts();
    store();
  }

 private:
  bool static_hosts() const { return !rules_.worker_hosts.empty(); }

  Strings type_names() const {
    Strings names;
    for (const auto& [name, type] : types_.items()) names.push_back(name);
    return names;
  }

  std::string type_hint(const std::string& name) const {
    if (!written_ && (legacy_ || rules_.one_node_type))
      return fmt::format("define it in {}", types_key);
    const std::string near = suggestion(name, type_names());
    return near.empty() ? "the node types are " + abbreviate(join(type_names(), ", "), 200) : near;
  }

  void choose_types() {
    written_ = !types_.empty();
    for (const char* key : {"head_node", "worker_nodes"}) {
      legacy_ = legacy_ || (root_.contains(key) && !written_ && !rules_.one_node_type);
      if (root_.value(key, Json()).empty()) continue;
      if (written_) {
        reading_.warn({key}, fmt::format("{} is ignored, since the file has {}", key, types_key));
      } else if (rules_.one_node_type) {
        reading_.error({key},
                       fmt::format("a {} cluster cannot have {}", provider_.value("type", ""), key),
                       fmt::format("remove it, or use {}", types_key));
      }
    }
    if (written_) {
      for (const auto& [name, type] : types_.items()) keep_written_config(name, type);
    } else {
      types_ = defaults_.at(types_key);
    }
    if (legacy_) convert_legacy_sections();
    root_.erase("head_node");
    root_.erase("worker_nodes");
  }

  void keep_written_config(const std::string& name, const Json& type) {
    const Strings path{types_key, name};
    if (type.contains("node_config")) {
      reading_.file.spec.node_types[name].written_config = type["node_config"];
    } else if (rules_.needs_node_config && !reading_.failed(path)) {
      reading_.error(path, fmt::format("node type {} has no node_config", in_quotes(name)),
                     "node_config says which machine to launch");
    }
  }

  void convert_legacy_sections() {
    Json converted;
    const auto convert = [&](const char* key, const char* name, bool head) {
      Json& type = converted[name] = Json::object();
      Json config = root_.value(key, Json::object());
      if (config.empty()) {
        for (const auto& [default_name, default_type] : types_.items()) {
          if ((defaults_.at("head_node_type") == default_name) == head) type = default_type;
        }
        return;
      }
      type["resources"] = config.value("resources", Json::object());
      config.erase("resources");
      type["node_config"] = std::move(config);
      keep_written_config(name, type);
      // So that what a provider finds wrong with the node type is shown where it was written.
      auto& positions = reading_.file.positions;
      for (auto at = positions.find({key}); at != positions.end() && at->first[0] == key; ++at) {
        Strings path{types_key, name, "node_config"};
        path.insert(path.end(), at->first.begin() + 1, at->first.end());
        positions.emplace(std::move(path), at->second);
      }
    };
    head_ = "ray-legacy-head-node-type";
    convert("head_node", head_.c_str(), true);
    convert("worker_nodes", "ray-legacy-worker-node-type", false);
    types_ = std::move(converted);
  }

  void choose_head() {
    const Strings path{"head_node_type"};
    if (!legacy_) head_ = defaults_.at("head_node_type");
    const std::string given = root_.value("head_node_type", head_);
    if (!written_ && (legacy_ || rules_.one_node_type)) {
      if (given == head_) return;
      reading_.warn(path, fmt::format("head_node_type is ignored without {}", types_key));
      return;
    }
    head_ = given;
    if (types_.empty() || types_.contains(head_) || reading_.failed(path)) return;
    if (reading_.failed({types_key, head_}) || (!written_ && reading_.failed({types_key}))) return;
    if (root_.contains("head_node_type")) {
      reading_.error(path, fmt::format("head_node_type {} is not a node type", in_quotes(head_)),
                     type_hint(head_));
    } else {
      reading_.error({types_key}, "head_node_type is missing", type_hint(""));
    }
  }

  Count read_count(const Json& section, const Strings& path, const char* key,
                   std::optional<int> flagged = {}, const char* flag = "") {
    if (flagged && *flagged < 0) {
      reading_.error({key}, fmt::format("{} must be 0 or more", flag));
    } else if (flagged) {
      return {*flagged, path / key, flag, true};
    }
    const auto written = count_in(section, key);
    return {written.value_or(0), path / key, "", written.has_value()};
  }

  void read_counts() {
    const Overrides& flags = reading_.overrides;
    cluster_ = {read_count(root_, {}, "min_workers", flags.min_workers, "--min-workers"),
                read_count(root_, {}, "max_workers", flags.max_workers, "--max-workers")};
    if (!cluster_.max.given) {
      cluster_.max.value = defaults_.at("max_workers");
      if (rules_.max_follows_min)
        cluster_.max.value = std::max(cluster_.max.value, cluster_.min.value);
    }
    for (const auto& [name, type] : types_.items()) {
      counts_[name] = {read_count(type, {types_key, name}, "min_workers"),
                       read_count(type, {types_key, name}, "max_workers")};
      if (name != head_ || types_.size() == 1) worker_types_.push_back(name);
    }
  }

  /// Static hosts are all used unless the file says otherwise.
  void fit_to_hosts() {
    const Json hosts = provider_.value(rules_.worker_hosts, Json::array());
    for (const auto& [index, host] : hosts.items()) {
      const Json pin = host.is_object() ? host.value("node_type", Json()) : Json();
      if (pin.is_string() && types_.contains(pin)) {
        ++pinned_[pin];
        continue;
      }
      ++unpinned_;
      if (!pin.is_string() || reading_.failed({types_key})) continue;
      reading_.error({"provider", rules_.worker_hosts, index, "node_type"},
                     in_quotes(pin.get<std::string>()) + " is not a node type", type_hint(pin));
    }

    const int total = static_cast<int>(hosts.size());
    if (!cluster_.max.given) cluster_.max.value = total;
    cap(cluster_.max, total);

    std::map<std::string, int> shares = pinned_;
    Strings takers = worker_types_;
    std::erase_if(takers, [&](const auto& name) { return pinned_.contains(name); });
    if (takers.size() == 1) shares[takers.front()] = unpinned_;
    for (const auto& [name, share] : shares) {
      auto& [min, max] = counts_.at(name);
      if (!min.given) min.value = max.given ? std::min(share, max.value) : share;
      if (!max.given) max.value = share;
    }
  }

  void cap(Count& count, int hosts) {
    if (count.value <= hosts) return;
    if (!reading_.failed({"provider", rules_.worker_hosts})) {
      reading_.warn(count.path,
                    fmt::format("{} is {}, but {} has {} for it; using {}", count.name(),
                                count.value, rules_.worker_hosts, counted(hosts, "host"), hosts));
    }
    count.value = hosts;
  }

  void cap_minimums_at_hosts() {
    for (auto& [name, counts] : counts_) {
      cap(counts.min, unpinned_ + (pinned_.contains(name) ? pinned_.at(name) : 0));
    }
  }

  void apply_cluster_minimum() {
    const Count& min = cluster_.min;
    if (!min.given) return;
    const bool flagged = !min.flag.empty();
    Count* own = worker_types_.size() == 1 ? &counts_.at(worker_types_.front()).min : nullptr;
    const char* hint = "set min_workers in each node type instead";
    if (own && (flagged || ((legacy_ || rules_.one_node_type) && !own->given))) {
      *own = min;
    } else if (flagged) {
      reading_.error(min.path,
                     fmt::format("--min-workers needs exactly one worker type, and the file has {}",
                                 worker_types_.size()),
                     hint);
    } else if (min.value > 0 && !(own && own->value == min.value)) {
      reading_.warn(min.path, "the top-level min_workers is ignored in this file", hint);
    }
  }

  void default_maximums() {
    for (auto& [name, counts] : counts_) {
      auto& [min, max] = counts;
      // As in Ray, the head's type has no workers unless they are asked for.
      const bool head_only =
          name == head_ && !(types_.size() == 1 && (rules_.one_node_type || !min.flag.empty()));
      if (max.given) continue;
      if (pinned_.contains(name)) {
        max.value = std::max(max.value, min.value);
      } else {
        max.value = head_only ? 0 : cluster_.max.value;
        if (static_hosts()) max.value = std::min(max.value, unpinned_);
      }
    }
  }

  void apply_maximum_flag() {
    const Count& max = cluster_.max;
    if (max.flag.empty() || counts_.empty()) return;
    if (worker_types_.size() == 1) {
      Count& min = counts_.at(worker_types_.front()).min;
      if (min.flag.empty()) min.value = std::min(min.value, max.value);
    }
    if (const auto room = sum(&Counts::max); room < max.value) {
      reading_.warn(
          {types_key},
          fmt::format("--max-workers is {}, but the node types allow only {}", max.value, room),
          "raise max_workers in a node type");
    }
  }

  std::int64_t sum(Count Counts::*which) const {
    std::int64_t total = 0;
    for (const auto& [name, counts] : counts_) total += (counts.*which).value;
    return total;
  }

  void check_counts() {
    for (auto& [name, counts] : counts_) {
      auto& [min, max] = counts;
      if (min.value <= max.value || reading_.failed(max.path)) continue;
      const auto problem =
          fmt::format("{} ({}) is above the max_workers ({}){}", min.name(), min.value, max.value,
                      shown_type(name).empty() ? "" : " of node type " + in_quotes(name));
      // Ray takes such a file, since it may count the head, and launches no more than the maximum.
      if (name == head_ && min.flag.empty() && (max.given || max.value < cluster_.max.value)) {
        reading_.warn(min.path, fmt::format("{}; using {}", problem, max.value),
                      "the head is not counted, and its type's max_workers is 0 unless given");
        min.value = max.value;
      } else if (max.given) {
        reading_.error(min.path, problem, "lower the one or raise the other");
      }
    }

    const Count& max = cluster_.max;
    const auto wanted = sum(&Counts::min);
    if (wanted <= std::min(max.value, most_wanted_workers)) return;
    const Count& most = std::ranges::max_element(counts_, {}, [](const auto& entry) {
                          return entry.second.min.value;
                        })->second.min;
    if (wanted > most_wanted_workers) {
      return reading_.error(
          most.path,
          fmt::format("{} asks for {} in all, and clusterhost launches at most {}", most.name(),
                      counted(wanted, "worker"), most_wanted_workers),
          "lower " + most.name());
    }
    if (reading_.failed(max.path) || reading_.failed({"provider"})) return;
    std::string hint = fmt::format("raise {}, or lower {}", max.name(), most.name());
    if (static_hosts() && !max.given)
      hint = fmt::format("add hosts to {}, or lower min_workers", rules_.worker_hosts);
    if (static_hosts() && !most.given)
      hint = "set min_workers, which is otherwise the number of " + rules_.worker_hosts;
    reading_.error(
        max.given ? max.path : most.path,
        fmt::format("{} asks for {} in all, but {} is {}{}", most.name(), counted(wanted, "worker"),
                    max.name(), max.value, max.given ? "" : " by default"),
        hint);
  }

  void store() {
    ClusterSpec& spec = reading_.file.spec;
    root_.erase("min_workers");
    root_["max_workers"] = spec.max_workers = cluster_.max.value;
    root_["head_node_type"] = spec.head_type = head_;
    for (const auto& [name, json] : types_.items()) {
      NodeType& type = spec.node_types[name];
      json["min_workers"] = type.min_workers = counts_.at(name).min.value;
      json["max_workers"] = type.max_workers = counts_.at(name).max.value;
      type.node_config = *json.emplace("node_config", Json::object()).first;
      json.emplace("resources", Json::object()).first->get_to(type.resources);
      type.labels = json.value("labels", sdk::Tags());
      if (json.contains("idle_timeout_s"))
        type.idle_timeout_s = json["idle_timeout_s"].get<double>();
      if (json.contains("price_per_hour"))
        type.price_per_hour = json["price_per_hour"].get<double>();
    }
  }

  Reading& reading_;
  Json& root_;
  const Json& provider_;
  const Json& defaults_;
  Json& types_;
  const FileRules& rules_;

  bool written_ = false;  ///< The file has node types of its own.
  bool legacy_ = false;   ///< They come from `head_node` and `worker_nodes`.
  std::string head_;
  Strings worker_types_;  ///< All but the head's, unless that is the only type.
  Counts cluster_;
  std::map<std::string, Counts> counts_;
  std::map<std::string, int> pinned_;  ///< Static hosts that name a type, by type.
  int unpinned_ = 0;
};

}  // namespace

void resolve_node_types(Reading& reading, const Json& defaults) {
  Resolver(reading, defaults).resolve();
}

}  // namespace clusterhost::config
