#include "jobs/attempt.hpp"

#include <algorithm>

#include "fleet/ranks.hpp"
#include "jobs/scripts.hpp"
#include "node/container.hpp"
#include "node/home.hpp"
#include "node/record.hpp"
#include "node/shell.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {
namespace {

constexpr auto writing_period = 250ms;
constexpr auto progress_period = 1s;
/// For how long the other ranks are still followed when one cannot be asked.
constexpr auto time_for_the_rest = 3s;

/// A container that has died, or that was restarted on a blank disk, took the attempt with it.
bool is_still_set_up(Cluster& cluster, const Node& node) {
  if (cluster.can().self_setup) return true;
  const Probe probe = probe_node(cluster, node, Look::record_only);
  return probe.record && (probe.container_runs || !recipe_of(cluster.spec(), node).container);
}

/// What tells a rank's processes from all others, also on a host that other ranks share.
std::string process_mark(const Cluster& cluster, const Node& node, const Job& job) {
  return sha256(attempt_dir(cluster, node, job)).substr(0, 24);
}

void end_rank(Cluster& cluster, const Node& node, const Job& job) {
  const TransportPtr place = workplace(cluster, node);
  const Deadline deadline(1min, "the command was not ended in time");
  Output said;
  said.status = place->run_script(end_rank_call(cluster, node, job), said.streams());
  if (said.status != 0) throw Error(said.complaint());
}

/// Runs a script whose messages begin with `reader`'s mark.
void read_report(Transport& place, const ScriptCall& call, ReportReader& reader) {
  Output said;
  said.status = place.run_script(call, {.hold_input = true,
                                        .out = std::bind_front(&ReportReader::feed, &reader),
                                        .err = keep_tail(said.err, 4096)});
  if (said.status != 0) throw Error(said.complaint());
}

/// One try at following all ranks to their ends. All that the next needs is on the nodes and in the
/// log.
class Follower {
 public:
  Follower(Cluster& cluster, const Job& job, const Order& order, OutputLog& output,
           std::function<void()> on_contact)
      : cluster_(cluster),
        job_(job),
        order_(order),
        output_(output),
        on_contact_(std::move(on_contact)),
        nodes_(ranked_nodes(cluster, job.ranks)),
        reports_(nodes_.size()) {}

  std::optional<Ending> run() {
    Tasks writer;
    writer.spawn([this] { keep_writing(); });
    Tasks ranks;
    for (std::size_t rank = 0; rank < nodes_.size(); ++rank) {
      ranks.spawn([this, rank] { attend(rank); });
    }
    ranks.join();
    for (std::size_t rank = 0; rank < nodes_.size(); ++rank) {
      if (reports_[rank].lost_output)
        output_.remark(rank, "the node's disk was full, so some of this output is missing");
    }
    output_.flush();
    return ending_of(reports_);
  }

 private:
  void keep_writing() {
    for (int round = 1;; ++round) {
      sleep_for(writing_period);
      if (round % (progress_period / writing_period) == 0) output_.show_progress();
      output_.write();
    }
  }

  void attend(std::size_t rank) {
    try {
      if (!await_start(rank)) return;
      Tasks tasks;
      tasks.spawn([&] { follow(rank); });
      bool was_stopped = false;
      tasks.spawn([&] { was_stopped = stop_after_failure(rank); });
      tasks.join();
      if (was_stopped) follow(rank);  // For what its processes printed as they ended.
    } catch (const Error& error) {
      if (job_.ranks.empty()) throw;
      sleep_for(time_for_the_rest);
      throw Error(fmt::format("rank {} ({}): {}", rank, nodes_[rank].id, error.what()));
    }
  }

  /// No rank starts until all can. False if this one never will.
  bool await_start(std::size_t rank) {
    const bool is_set_up = is_still_set_up(cluster_, nodes_[rank]);
    if (!is_set_up) reports_[rank].has_ended = is_lost_ = true;
    ++checked_;
    changed_.notify();
    changed_.wait_until(
        [&] { return checked_ == nodes_.size() || is_lost_ || output_.has_begun(rank); });
    return is_set_up;
  }

  void follow(std::size_t rank) {
    const Node& node = nodes_[rank];
    RankReport& report = reports_[rank];
    ReportReader reader(report, std::bind_front(&OutputLog::take, &output_, rank), [&] {
      output_.note_begun(rank);
      changed_.notify();
      if (std::ranges::all_of(reports_, &RankReport::has_begun)) on_contact_();
    });
    ScriptCall call{
        scripts::follow_attempt,
        {attempt_dir(cluster_, node, job_), reader.mark(), std::to_string(output_.taken(rank))}};
    // A node that came back with a blank disk must not run its part a second time.
    if (!is_lost_ && !output_.has_begun(rank)) {
      const LogLimits limits;
      call.arguments.insert(call.arguments.end(),
                            {command(rank), std::string(scripts::keep_attempt.text),
                             process_mark(cluster_, node, job_), std::to_string(limits.start),
                             std::to_string(limits.part), std::to_string(limits.end)});
    }
    read_report(*workplace(cluster_, node), call, reader);
    if (!report.has_ended) throw Error("its answer was cut short");
    changed_.notify();
  }

  std::string command(std::size_t rank) const {
    Environment environment = node_environment(cluster_, nodes_[rank], nodes_.front());
    environment.variables["CLUSTERHOST_JOB_ID"] = std::to_string(job_.id);
    environment.variables["CLUSTERHOST_JOB_NAME"] = job_.name;
    environment.variables["CLUSTERHOST_JOB_ATTEMPT"] = std::to_string(job_.attempt);
    if (!job_.ranks.empty()) environment.variables.merge(rank_variables(nodes_, rank));
    // A `cd` in a start-up file would have the command write its results where no save looks.
    const char* enter = order_.outputs.paths.empty() ? "" : "builtin cd ~ || exit; ";
    if (!order_.task) return user_shell(enter + order_.command, environment);
    const std::string script =
        task::run_script(cluster_, nodes_, rank, *order_.task, order_.command, environment);
    return user_shell(script, environment);
  }

  /// False if there was no need.
  bool stop_after_failure(std::size_t rank) {
    const bool may_restart = job_.restarts < order_.max_restarts;
    if (nodes_.size() == 1 && !may_restart) return false;
    const auto has_failure = [&] { return std::ranges::any_of(reports_, &RankReport::has_failed); };
    const RankReport& report = reports_[rank];
    changed_.wait_until([&] {
      return has_failure() ? report.has_begun || report.has_ended
                           : std::ranges::all_of(reports_, &RankReport::has_ended);
    });
    if (!has_failure()) return false;
    try {
      end_rank(cluster_, nodes_[rank], job_);
    } catch (const Error& error) {
      if (may_restart || !report.has_ended) throw;
      log::warning("{}: {}", label_of(nodes_[rank]), error.what());  // The node is about to go.
    }
    return true;
  }

  Cluster& cluster_;
  const Job& job_;
  const Order& order_;
  OutputLog& output_;
  std::function<void()> on_contact_;
  std::vector<Node> nodes_;
  std::vector<RankReport> reports_;
  std::size_t checked_ = 0;
  bool is_lost_ = false;  ///< A node is no longer set up.
  Signal changed_;
};

/// The likeliest way into a rank's home: a login node, its own node, or else another.
TransportPtr way_home(Cluster& cluster, const Job& job, std::size_t rank) {
  if (cluster.can().shares_hosts) return provider_site(cluster);
  const Node* own = job.ranks.empty() ? nullptr : cluster.find(job.ranks[rank]);
  if (own && own->state == State::running) return workplace(cluster, Node(*own));
  const std::vector<Node> nodes = cluster.nodes();
  const auto node = std::ranges::find(nodes, State::running, &Node::state);
  if (node == nodes.end()) return nullptr;
  return is_head(*node) ? workplace(cluster, *node) : cluster.reach(*node).host;
}

RankReport salvage_rank(Cluster& cluster, const Job& job, std::size_t rank, OutputLog& output) {
  // A node may be about to go too, and must not hold up the recovery. A login node lasts.
  const bool lasts = cluster.can().shares_hosts;
  RankReport report;
  for (int tries = 1; tries <= (lasts ? 6 : 1); ++tries) {
    if (tries > 1) sleep_for(back_off(tries, 1s, 30s));
    ReportReader reader(report, std::bind_front(&OutputLog::take, &output, rank), [] {});
    ScriptCall call{scripts::read_attempt, {reader.mark(), std::to_string(output.taken(rank))}};
    for (const auto& [id, zone] : job.nodes) {
      if (job.ranks.empty() || id == job.ranks[rank])
        call.arguments.push_back(attempt_dir(cluster, {.id = id}, job));
    }
    try {
      const Deadline deadline(lasts ? 300s : 15s, "no answer in time");
      if (const TransportPtr home = way_home(cluster, job, rank)) read_report(*home, call, reader);
      break;
    } catch (const Error& error) {
      log::warning("cannot tell whether the command had ended: {}", error.what());
    }
  }
  return report;
}

std::size_t rank_count(const Job& job) { return std::max<std::size_t>(job.ranks.size(), 1); }

}  // namespace

Strings choose_ranks(const Cluster& cluster, const Order& order) {
  Strings ids;
  if (!order.all_nodes) return ids;
  for (const Node& node : in_rank_order(cluster.nodes())) {
    if (node.state == State::running) ids.push_back(node.id);
  }
  return ids;
}

std::vector<Node> ranked_nodes(const Cluster& cluster, const Strings& ranks) {
  const auto head = cluster.head();
  if (!head && ranks.empty()) throw Error("the head is not listed");
  std::vector<Node> nodes;
  for (const auto& id : ranks.empty() ? Strings{head.value_or(Node{}).id} : ranks) {
    const Node* node = cluster.find(id);
    if (!node) throw Error(fmt::format("the node {} is not listed", id));
    // It is listed without its tags, so if it answered now it would not seem to be set up.
    if (is_unknown_host(*node)) throw Error(label_of(*node) + " is unreachable: " + node->reason);
    nodes.push_back(*node);
  }
  return nodes;
}

std::string attempt_dir(const Cluster& cluster, const Node& node, const Job& job) {
  return fmt::format("{}/attempt-{}", cluster.relative_node_dir(node), job.attempt);
}

ScriptCall end_rank_call(const Cluster& cluster, const Node& node, const Job& job) {
  return {scripts::end_attempt,
          {attempt_dir(cluster, node, job), process_mark(cluster, node, job)}};
}

bool end_attempt(Cluster& cluster, const Job& job) {
  std::vector<Node> nodes;
  for (const Node& node : cluster.nodes()) {
    const bool is_rank =
        job.ranks.empty() ? is_head(node) : std::ranges::count(job.ranks, node.id) > 0;
    if (is_rank && node.state == State::running) nodes.push_back(node);
  }
  std::size_t ended = 0;
  run_concurrently(nodes.size(), concurrency_limit(), [&](std::size_t i) {
    try {
      end_rank(cluster, nodes[i], job);
      ++ended;
    } catch (const Error& error) {
      log::warning("cannot end the command on {}: {}", label_of(nodes[i]), error.what());
    }
  });
  return ended == rank_count(job);
}

std::optional<Ending> follow_attempt(Cluster& cluster, const Job& job, const Order& order,
                                     OutputLog& output, const std::function<void()>& on_contact) {
  output.turn_to(job);
  return Follower(cluster, job, order, output, on_contact).run();
}

std::optional<Ending> salvage_attempt(Cluster& cluster, const Job& job, OutputLog& output) {
  output.turn_to(job);
  std::vector<RankReport> reports(rank_count(job));
  run_concurrently(reports.size(), concurrency_limit(), [&](std::size_t rank) {
    reports[rank] = salvage_rank(cluster, job, rank, output);
  });
  output.flush();
  return ending_of(reports);
}

}  // namespace clusterhost::jobs
