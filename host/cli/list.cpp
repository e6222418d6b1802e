#include <algorithm>

#include "cli/cluster_access.hpp"
#include "fleet/saved_copy.hpp"
#include "fleet/schedule.hpp"
#include "ops/discover.hpp"
#include "ops/listing.hpp"
#include "ops/named_cluster.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

using ops::Row;

/// Null if it is not known.
Json count_of(const Row& row, bool (*is_counted)(const Node&)) {
  return row.nodes ? Json(std::ranges::count_if(*row.nodes, is_counted)) : Json();
}

const char* role_of(const ClusterRecord& record) {
  return record.is_controller ? "controller" : record.controller.empty() ? "cluster" : "job";
}

Json cluster_json(const Row& row) {
  const ClusterRecord& record = row.record;
  return {{"name", or_null(record.name)},
          {"id", record.id.empty() ? Json() : Json(record.handle())},
          {"kind", role_of(record)},
          {"provider", record.provider},
          {"place", or_null(shown_place(record))},
          {"file", or_null(record.file)},
          {"owner", or_null(record.owner)},
          {"running", count_of(row, [](const Node& it) { return it.state == State::running; })},
          {"pending", count_of(row, [](const Node& it) { return it.state == State::pending; })},
          {"stopped", count_of(row, is_off)},
          {"nodes", count_of(row, [](const Node&) { return true; })},
          {"since", row.since() > 0 ? Json(row.since()) : Json()},
          {"price_per_hour", row.cost.json()},
          {"yours", !record.id.empty() && !record.is_foreign},
          {"orphan", row.is_orphan},
          {"error", row.error ? Json(row.error->describe()) : Json()}};
}

/// "3 running, 1 stopped".
std::string nodes_text(const Row& row) {
  if (!row.nodes) return "unknown";
  std::map<State, int> counts;
  for (const Node& node : *row.nodes) ++counts[node.state];
  Strings parts;
  for (const auto& [state, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, sdk::to_string(state)));
  }
  if (!parts.empty()) return join(parts, ", ");
  return row.record.is_awaited ? "none yet" : "none listed";
}

/// What to type for the cluster. `records` are all that there are.
std::string word_for(const ClusterRecord& record, const std::vector<ClusterRecord>& records) {
  if (record.id.empty()) return record.name.empty() ? "?" : record.name;
  const bool is_shared = std::ranges::count(records, record.name, &ClusterRecord::name) > 1;
  return is_shared ? record.handle() : record.name;
}

void print_clusters(const std::vector<Row>& rows) {
  const std::vector<ClusterRecord> records = load_records();
  std::vector<Strings> lines{
      {"NAME", "PROVIDER", "PLACE", "OWNER", "NODES", "AGE", "PER HOUR", ""}};
  Cost total;
  for (const Row& row : rows) {
    const ClusterRecord& record = row.record;
    const std::string place = abbreviate(shown_place(record), 48);
    const std::string kind = row.is_orphan       ? "orphan"
                             : record.is_foreign ? "not yours"
                                                 : role_of(record);
    lines.push_back({word_for(record, records), record.provider, place.empty() ? "-" : place,
                     record.owner.empty() ? "-" : record.owner, nodes_text(row),
                     row.since() > 0 ? span_text(time(nullptr) - row.since()) : "-",
                     dollars_text(row.cost.per_hour), kind == "cluster" ? "" : kind});
    total += row.cost;
  }
  print_verdict(table(lines) +
                fmt::format("\nIn all, per hour: {}\n", dollars_text(total.per_hour)) +
                printable(price_note(total)));
  for (const Row& row : rows) {
    const std::string word = row.record.name.empty() ? fmt::format("{} ({})", row.record.provider,
                                                                   shown_place(row.record))
                                                     : word_for(row.record, records);
    if (row.error) log::warning("{}: {}", word, row.error->describe());
    if (row.is_orphan) {
      log::warning(
          "{}: no controller looks after this job's cluster\nremove it with: clusterhost down {}",
          word, shell_quote(word));
    }
  }
}

int forget_cluster(const Invocation& call, const std::string& word) {
  const auto record = ops::find_record(word);
  if (!record)
    throw UsageError("no cluster is named " + word, "`clusterhost list` shows the names");
  confirm(call, printable(fmt::format(
                    "Any nodes of {} would keep running, and `list` would not show them. Go ahead?",
                    word)));
  const auto is_listed = [&] {
    return std::ranges::count(load_records(record->name), record->id, &ClusterRecord::id) > 0;
  };
  if (!is_listed()) {
    throw Error(fmt::format("the cluster {} has left the list meanwhile", word),
                "if `clusterhost list` shows that name, it is a new cluster");
  }
  erase_record(*record);
  if (is_listed()) throw Error(fmt::format("the cluster {} is still on the list", word));
  call.has("json") ? print_json({{"forgotten", record->handle()}})
                   : print(printable(fmt::format("The cluster {} is off the list.\n", word)));
  return 0;
}

/// A place needs no node types, so what the provider finds wrong with those does not count.
ClusterFile read_place(const Invocation& call, const std::string& path) {
  ClusterFile file = read_named_file(path, call.all("plugin"));
  if (file.ok()) {
    open_provider(call, file, false);
    std::erase_if(file.diagnostics, [](const auto& one) { return !is_way_in(one.problem.path); });
  }
  report_diagnostics(file);
  return file;
}

std::vector<Row> rows_for(const Invocation& call, const ops::Asking& asking) {
  if (call.has("discover")) {
    std::vector<ClusterFile> files;
    for (const auto& path : call.arguments) files.push_back(read_place(call, path));
    return ops::discover(files, asking);
  }
  std::vector<ClusterRecord> records = load_records();
  std::erase_if(records, std::mem_fn(&ClusterRecord::is_foreign));
  return ops::ask_about(records, asking);
}

int list_clusters(const Invocation& call) {
  call.exclusive({"discover", "forget"});
  if (!call.arguments.empty() && !call.has("discover")) {
    throw UsageError("`list` takes a file only with --discover",
                     "for one cluster's nodes, use `clusterhost status`");
  }
  if (const auto word = call.text("forget")) return forget_cluster(call, *word);
  const ops::Asking asking{call.all("plugin"),
                           std::chrono::seconds(call.number("timeout", 1).value_or(15))};
  const std::vector<Row> rows = rows_for(call, asking);
  if (call.has("json")) {
    Json clusters = Json::array();
    for (const Row& row : rows) clusters.push_back(cluster_json(row));
    print_json({{"clusters", clusters}});
  } else if (rows.empty()) {
    print(call.arguments.empty()
              ? "This computer knows of no cluster. `clusterhost list --discover FILE` "
                "looks for some where FILE points.\n"
              : "No cluster was found.\n");
  } else {
    print_clusters(rows);
  }
  return 0;
}

/// For completion, so it asks no provider.
int print_names(const Invocation&) {
  const std::vector<ClusterRecord> records = load_records();
  std::string text;
  for (const auto& record : records) text += word_for(record, records) + "\n";
  print(printable(text));
  return 0;
}

}  // namespace

Subcommands list_commands() {
  return {{.name = "list",
           .aliases = {"ls"},
           .arguments = "[FILE...]",
           .summary = "Show your clusters, and what they cost",
           .details = "Asks the provider of each cluster that you have brought up and not removed. "
                      "A name from this list can stand for its file in any command.",
           .flags = {{"discover", 0, "",
                      "Show anybody's clusters, where yours are or where the files point"},
                     {"timeout", 0, "SECONDS", "How long each provider may take (15)"},
                     {"forget", 0, "NAME", "Take a cluster off the list, and leave its nodes"},
                     yes_flag()},
           .run = list_clusters},
          {.name = "__cluster-names", .run = print_names}};
}

}  // namespace clusterhost::cli
