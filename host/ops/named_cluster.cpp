#include "ops/named_cluster.hpp"

#include <algorithm>

#include "config/settings.hpp"
#include "config/writer.hpp"
#include "fleet/recorder.hpp"
#include "fleet/saved_copy.hpp"
#include "jobs/controller.hpp"
#include "plugin/discovery.hpp"
#include "support/log.hpp"

namespace clusterhost::ops {
namespace {

/// One that was merely found gives way to whichever is found now, which may be its upgrade.
Strings plugins_for(const ClusterRecord& record, Strings given) {
  std::error_code none;
  if (fs::exists(record.plugin, none) &&
      (record.is_plugin_given || !remembered_plugin(given, record.copy.at("provider")))) {
    given.push_back(record.plugin);
  }
  return given;
}

std::optional<ClusterFile> read_own_file(const ClusterRecord& record, const Strings& plugins,
                                         Overrides overrides) {
  std::error_code none;
  if (!fs::is_regular_file(record.file, none)) return std::nullopt;
  if (!overrides.cluster_name) overrides.cluster_name = record.overrides.cluster_name;
  if (!overrides.min_workers) overrides.min_workers = record.overrides.min_workers;
  if (!overrides.max_workers) overrides.max_workers = record.overrides.max_workers;
  overrides.directory = record.overrides.directory;
  const Strings all_plugins = plugins_for(record, plugins);
  ClusterFile file = read_cluster_file(record.file, remembered_rules(all_plugins), overrides);
  file.plugins = all_plugins;
  return file;
}

/// Only the provider knows which of its keys choose a place, so after an edit it is asked.
bool describes(const ClusterFile& file, const ClusterRecord& record) {
  if (file.spec.name != record.name || file.spec.provider_type != record.provider) return false;
  const SavedCopy copy = make_saved_copy(file);
  if (copy.address() == record.address) return true;
  try {
    const Deadline deadline(20s, "the provider does not answer");
    const auto cluster = open_recorded(file);
    return Recorder(*cluster, file, {}).would_show(record);
  } catch (const Error& error) {
    log::debug("cannot tell what {} describes: {}", file.name, error.what());
    return false;
  }
}

std::optional<ClusterFile> read_controllers_file(const ClusterRecord& record,
                                                 const Strings& plugins) {
  const auto site = jobs::saved_site(record.name);
  if (!site) return std::nullopt;
  return parse_cluster_file(jobs::plain_file(record.name, *site).dump(), record.name,
                            remembered_rules(plugins_for(record, plugins)));
}

// A file that now points elsewhere may have that place's secrets, which this one must not be sent.
void borrow_credentials(Json& copy, const ClusterRecord& record, const Strings& plugins) {
  if (std::ranges::none_of(record.withheld, is_way_in)) return;
  ClusterRecord lender = record;
  if (record.is_discovered) lender.file = record.searched_file;
  const auto file = record.is_controller ? read_controllers_file(record, plugins)
                                         : read_own_file(lender, plugins, {});
  if (!file || !file->ok()) return;
  const SavedCopy now = make_saved_copy(*file);
  if (now.address() != record.address &&
      salted_digest(record, now.credentials()) != record.withheld_digest) {
    return;
  }
  for (const auto& [path, value] : now.withheld) {
    if (is_way_in(path)) copy[pointer_to(path)] = value;
  }
}

bool is_chosen(const ClusterRecord& record, const std::string& which) {
  return record.id == which || record.provider == which || record.place == which ||
         std::ranges::count(split(record.place, '/'), which) > 0;
}

/// A job's cluster has a record for each place that it may move to. Keeps those where it may be.
void drop_empty_places(std::vector<ClusterRecord>& records) {
  const auto is_of_job = [](const ClusterRecord& record) { return !record.controller.empty(); };
  if (records.size() < 2 || !std::ranges::all_of(records, is_of_job)) return;
  std::vector<ClusterRecord> occupied;
  run_concurrently(records.size(), records.size(), [&](std::size_t i) {
    try {
      const Deadline deadline(20s, "the provider does not answer");
      if (open_recorded(saved_file(records[i], {}))->list().empty()) return;
    } catch (const Error& error) {
      log::debug("cannot look at {}: {}", records[i].handle(), error.what());
    }
    occupied.push_back(records[i]);
  });
  if (!occupied.empty()) records = std::move(occupied);
}

}  // namespace

Json::json_pointer pointer_to(const Strings& path) {
  Json::json_pointer pointer;
  for (const auto& key : path) pointer /= key;
  return pointer;
}

std::optional<ClusterRecord> find_record(const std::string& word) {
  std::vector<ClusterRecord> records = load_records(word);
  if (const auto at = word.rfind('@'); records.empty() && at != std::string::npos) {
    records = load_records(word.substr(0, at));
    std::erase_if(records, [&](const auto& one) { return !is_chosen(one, word.substr(at + 1)); });
  }
  drop_empty_places(records);
  if (records.empty()) return std::nullopt;
  if (records.size() == 1) return records.front();
  std::string choices;
  for (const auto& record : records) {
    choices +=
        fmt::format("\n{}  on {}, {}{}{}", record.handle(), record.provider, shown_place(record),
                    record.file.empty() ? "" : ", from ", record.file.string());
  }
  throw UsageError(fmt::format("several clusters are named {}:{}", records.front().name, choices),
                   "give one of these in place of the name, or give its file");
}

ClusterFile file_for(const ClusterRecord& record, const Strings& plugins, const Overrides& given) {
  auto file = read_own_file(record, plugins, given);
  const std::string its_file = "its file " + record.file.string();
  const std::string absence =
      record.file.empty() ? "no file of it is known" : its_file + " is gone";
  if (given.cluster_name.value_or(record.name) != record.name) {
    if (file) return *file;  // As a pattern for another cluster.
    throw UsageError(fmt::format("a cluster with another name needs the file of {}, but {}",
                                 record.name, absence),
                     "give a cluster file");
  }
  if (record.is_controller) return saved_file(record, plugins, "it is a controller");
  if (!record.controller.empty()) return saved_file(record, plugins, "it belongs to a job");
  if (!file) return saved_file(record, plugins, absence);
  if (!file->ok()) return saved_file(record, plugins, its_file + " has errors");
  if (!describes(*file, record)) {
    return saved_file(record, plugins, its_file + " no longer describes it");
  }
  file->record = std::make_shared<ClusterRecord>(record);
  return *file;
}

ClusterFile saved_file(const ClusterRecord& record, const Strings& plugins,
                       const std::string& why) {
  Json copy = record.copy;
  borrow_credentials(copy, record, plugins);
  const Strings all_plugins = plugins_for(record, plugins);
  ClusterFile file =
      parse_cluster_file(write_cluster_file(copy, mounts_of(copy, {})),
                         "the saved copy of " + record.name, remembered_rules(all_plugins));
  // Nobody can act on a warning about a copy.
  std::erase_if(file.diagnostics, [](const Diagnostic& found) { return found.problem.warning; });
  file.spec.why_saved_copy = why;
  file.spec.is_discovered = record.is_discovered;
  file.overrides.directory = record.overrides.directory;
  file.record = std::make_shared<ClusterRecord>(record);
  file.plugins = all_plugins;
  return file;
}

Strings missing_credentials(const ClusterFile& file) {
  Strings keys;
  if (file.spec.why_saved_copy.empty()) return keys;
  for (const Strings& path : file.record->withheld) {
    if (is_way_in(path) && !file.resolved.contains(pointer_to(path)))
      keys.push_back(join(path, "."));
  }
  return keys;
}

std::unique_ptr<Cluster> open_recorded(const ClusterFile& file) {
  for (const auto& diagnostic : file.diagnostics) {
    if (!diagnostic.problem.warning) throw Error(file.describe(diagnostic));
  }
  const Plugin* plugin = remembered_plugin(file.plugins, file.spec.provider);
  if (!plugin) {
    throw Error(fmt::format("no plugin serves the provider type \"{}\"", file.spec.provider_type),
                "install one with `clusterhost plugin install`, or pass --plugin PATH");
  }
  auto cluster = std::make_unique<Cluster>(
      file, plugin->manifest,
      Cluster::Options{.keep_connections = usable_settings().keep_connections});
  if (file.record && file.record->is_controller) {
    if (const auto site = jobs::saved_site(file.record->name)) share_login(*cluster, *site);
  }
  return cluster;
}

}  // namespace clusterhost::ops
