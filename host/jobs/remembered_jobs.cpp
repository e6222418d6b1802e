#include "jobs/remembered_jobs.hpp"

#include "config/writer.hpp"
#include "fleet/recorder.hpp"
#include "support/json.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {
namespace {

std::unique_ptr<Cluster> open_job(const Preferences& preferences, const std::string& name,
                                  const std::string& path) {
  ClusterFile file = read_cluster_file(path, rules_from(preferences.plugins), {name});
  file.plugins = preferences.plugins;
  auto cluster = open_file(file, preferences.plugins);
  Recorder::attach(*cluster, file, {.controller = preferences.name()});
  return cluster;
}

/// False if all are empty.
bool report_orphaned_places(const Preferences& preferences, const std::string& cluster) {
  Strings findings;
  std::string commands;
  for (const ClusterRecord& record : load_records(cluster)) {
    commands += "\nclusterhost down --purge " + record.handle();
    try {
      const ClusterFile file =
          parse_cluster_file(write_cluster_file(record.copy, mounts_of(record.copy, {})), cluster,
                             rules_from(preferences.plugins));
      const std::size_t count = open_file(file, preferences.plugins)->list().size();
      if (count == 0) continue;
      findings.push_back(
          fmt::format("still has {} in {}", counted(count, "node"), shown_place(record)));
    } catch (const Error& error) {
      findings.push_back(fmt::format("cannot be looked at in {} ({})", shown_place(record),
                                     abbreviate(error.what(), 100)));
    }
  }
  if (findings.empty()) return false;
  log::warning(
      "the job's cluster {} has lost its controller, and {}\n"
      "remove it, and what was prepared in each place, with:{}",
      cluster, join(findings, ", and "), commands);
  return true;
}

}  // namespace

void RememberedJobs::add(const std::string& cluster, const fs::path& file) {
  save_json(dir_ / cluster, {{"file", file.empty() ? file : fs::absolute(file)}});
}

void RememberedJobs::forget(const std::string& cluster, bool has_nodes) {
  if (!fs::remove(dir_ / fs::path(cluster).filename())) return;
  for (ClusterRecord& record : load_records(cluster)) {
    if (record.controller != preferences_.name()) continue;
    record.controller = "(none)";  // Which no cluster can be named.
    has_nodes ? save_record(record) : erase_record(record);
  }
}

void RememberedJobs::add_to_users_list() const {
  std::set<std::string> listed;
  for (const ClusterRecord& record : load_records()) listed.insert(record.name);
  std::error_code none;
  for (const auto& entry : fs::directory_iterator(dir_, none)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') || listed.contains(name)) continue;
    try {
      open_job(preferences_, name, load_json(entry).at("file"))->recorder->note_job(name);
    } catch (const std::exception& error) {
      log::debug("cannot add {} to the list: {}", name, error.what());
    }
  }
}

void RememberedJobs::report_orphans(bool may_be_elsewhere) {
  std::error_code none;
  for (const auto& entry : fs::directory_iterator(dir_, none)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    const std::string file = load_json(entry).at("file");
    if (file.empty()) {
      if (!report_orphaned_places(preferences_, name) && !may_be_elsewhere) fs::remove(entry);
      continue;
    }
    std::string finding;
    try {
      const auto nodes = open_job(preferences_, name, file)->list();
      if (nodes.empty()) {
        if (!may_be_elsewhere) fs::remove(entry);  // We may be looking in the wrong account.
        continue;
      }
      finding = "still has " + counted(nodes.size(), "node");
    } catch (const Error& error) {
      finding = fmt::format("cannot be looked at ({})", abbreviate(error.what(), 100));
    }
    const bool needs_copy = !fs::exists(file, none) && !load_records(name).empty();
    const std::string target = needs_copy ? name : "--purge -n " + name + " " + shell_quote(file);
    log::warning("the job's cluster {} has lost its controller, and {}\nremove it with: {}", name,
                 finding, "clusterhost down " + target);
  }
}

}  // namespace clusterhost::jobs
