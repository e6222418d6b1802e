#include "task/execution.hpp"

#include <clusterhost/wire.hpp>
#include <cmath>

#include "fleet/ranks.hpp"
#include "node/container.hpp"
#include "node/shell.hpp"
#include "node/variables.hpp"
#include "reconcile/explanation.hpp"
#include "support/log.hpp"
#include "task/scripts.hpp"

namespace clusterhost::task {
namespace {

constexpr std::string_view fails = "clusterhost-fails ";
constexpr std::string_view waits = "clusterhost-waits";
constexpr std::string_view ends = "clusterhost-ends";
constexpr std::string_view quits = "clusterhost-quits";

int gpus_of(const ClusterSpec& spec, const Node& node) {
  const auto type = spec.node_types.find(type_of(node));
  if (type == spec.node_types.end() || !type->second.resources.contains("GPU")) return 0;
  return static_cast<int>(std::ceil(type->second.resources.at("GPU")));
}

std::string cluster_info(const ClusterSpec& spec, const Node& node) {
  return sdk::to_text({{"cluster_name", spec.name},
                       {"cloud", spec.provider_type},
                       {"region", spec.provider.value(spec.region_key, Json())},
                       {"zone", node.zone.empty() ? Json() : Json(node.zone)}});
}

/// `prefix` begins the names of the three variables that differ between setup and run.
void add_variables(Environment& environment, const ClusterSpec& spec,
                   const std::vector<Node>& ranks, std::size_t rank, const Execution& execution,
                   const std::string& prefix) {
  auto& variables = environment.variables;
  variables.merge(rank_variables(ranks, rank));
  variables[prefix + "NODE_RANK"] = std::to_string(rank);
  variables[prefix + "NODE_IPS"] = variables.at("CLUSTERHOST_NODE_IPS");
  variables[prefix + "NUM_GPUS_PER_NODE"] =
      std::to_string(execution.gpus.value_or(gpus_of(spec, ranks[rank])));
  variables["SKYPILOT_NUM_NODES"] = std::to_string(ranks.size());
  variables["SKYPILOT_TASK_ID"] = fmt::format("{}-{}", execution.id, execution.job_rank);
  variables["SKYPILOT_CLUSTER_INFO"] = cluster_info(spec, ranks.front());
  variables["SKYPILOT_USER"] = execution.user;
  variables["SKYPILOT_JOB_RANK"] = std::to_string(execution.job_rank);
  variables["SKYPILOT_NUM_JOBS"] = std::to_string(execution.job_count);
  environment.is_for_ray = false;
}

/// Quotes a script as one bash word, with \x27 for each single quote. The word is quoted again for
/// each shell on the way to the node, and plain quotes would grow in number each time.
std::string literal(const std::string& script) {
  std::string word = "$'";
  for (const char c : script) word += c == '\'' ? "\\x27" : std::string(c == '\\' ? 2 : 1, c);
  return word + "'";
}

std::string in_workdir(const Execution& execution, const std::string& script) {
  return ScriptCall{scripts::enter_workdir, {execution.directory}}.text() + "eval -- " +
         literal(script);
}

void set_up_rank(Cluster& cluster, const std::vector<Node>& ranks, std::size_t rank,
                 const Execution& execution, const Variables& given, const RankSink& output) {
  const Node& node = ranks[rank];
  Output said;
  int status = 0;
  bool has_ended = false;
  bool has_quit = false;
  Lines reports([&](std::string_view line) {
    if (line == waits) {
      log::progress(clusterhost::label_of(node),
                    "waiting for another node to set up in the home that they share");
    } else if (line.starts_with(fails)) {
      status = std::atoi(std::string(line.substr(fails.size())).c_str());
    } else if (line == ends || line == quits) {
      (line == ends ? has_ended : has_quit) = true;
    } else {
      keep_tail(said.err, 4096)(std::string(line) + "\n");
    }
  });
  std::string tail;
  const auto take = [&](std::string_view data) {
    log::finish(clusterhost::label_of(node));
    keep_tail(tail, 8000)(data);
    output(rank, data);
  };
  const TransportPtr place = workplace(cluster, node);
  const auto start = [&](const Environment& environment) {
    const ScriptCall call{scripts::run_setup,
                          {cluster.relative_node_dir(node) + "/task", execution.id,
                           user_shell(in_workdir(execution, execution.setup), environment)}};
    return run_leased(*place, call, {.out = take, .err = reports.sink()});
  };
  Environment environment = node_environment(cluster, node, cluster.head());
  add_variables(environment, cluster.spec(), ranks, rank, execution, "SKYPILOT_SETUP_");
  said.status = with_lent_variables(*place, cluster.spec(), given, environment, start);
  log::finish(clusterhost::label_of(node));

  const std::string where = ranks.size() > 1 ? fmt::format(" on rank {}", rank) : "";
  if (status != 0) {
    Error error(fmt::format("the task's setup failed with exit status {}{}", status, where),
                "its `run` was not started; correct `setup`, and launch the task again");
    if (!trim(said.err).empty()) error.add_context(std::string(trim(said.err)));
    error.add_failure({node.id, execution.setup, status, std::string(trim(tail))});
    throw explained_on(node.id, error);
  }
  if (has_ended) return;
  const std::string message =
      fmt::format("the task's setup was cut short{}: {}", where, said.complaint());
  if (has_quit) throw Error(message);
  // The script always reports how it ended, so silence means that the connection was lost.
  // Some transports do not report that themselves.
  throw ConnectionError(ConnectionError::Cause::dropped, message);
}

}  // namespace

bool is_too_long(const std::string& script) {
  // The script is passed in an environment variable, which Linux limits to 128 KiB.
  return literal(script).size() > (100 << 10);
}

void to_json(Json& json, const Execution& execution) {
  json = {{"setup", execution.setup},
          {"directory", execution.directory},
          {"id", execution.id},
          {"user", execution.user},
          {"job_rank", execution.job_rank},
          {"job_count", execution.job_count}};
  if (execution.gpus) json["gpus"] = *execution.gpus;
}

void from_json(const Json& json, Execution& execution) {
  execution = {json.at("setup"), json.at("directory"), json.at("id"),
               json.at("user"),  json.at("job_rank"),  json.at("job_count")};
  if (json.contains("gpus")) execution.gpus = json["gpus"].get<int>();
}

void set_up(Cluster& cluster, const std::vector<Node>& ranks, const Execution& execution,
            const Variables& given, const RankSink& output) {
  if (trim(execution.setup).empty()) return;
  Tasks tasks;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    tasks.spawn([&, rank] { set_up_rank(cluster, ranks, rank, execution, given, output); });
  }
  tasks.join();
}

std::string run_script(const Cluster& cluster, const std::vector<Node>& ranks, std::size_t rank,
                       const Execution& execution, const std::string& run,
                       Environment& environment) {
  add_variables(environment, cluster.spec(), ranks, rank, execution, "SKYPILOT_");
  return in_workdir(execution, run);
}

}  // namespace clusterhost::task
