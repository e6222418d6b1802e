#include "jobs/runner.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <clusterhost/wire.hpp>

#include "cluster/executor.hpp"
#include "cluster/teardown.hpp"
#include "jobs/attempt.hpp"
#include "jobs/store.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::jobs {
namespace {

constexpr auto listing_period = 5s;
constexpr int most_plugin_faults = 3;
constexpr int most_false_starts = 3;

bool may_pass(sdk::Code code) {
  return code == sdk::Code::capacity || code == sdk::Code::throttled ||
         code == sdk::Code::unavailable;
}

/// Whether a reply to `launch` withholds nodes for a reason that may pass.
bool is_put_off(const Json& reply) {
  if (reply.contains("error")) return may_pass(reply["error"].get<sdk::Failure>().code);
  return std::ranges::any_of(reply.get<sdk::Launched>().failures, may_pass, &sdk::Failure::code);
}

/// An unreachable node is not lost: it may be running the job.
bool is_lost(const Node& node) {
  return is_off(node) || node.state == State::failed || node.state == State::terminating;
}

/// A static host that does not answer is listed although the cluster may never have held it.
bool is_bystander(const Node& node) {
  return node.state == State::unreachable && type_of(node).empty();
}

Fd open_to_append(const fs::path& path) {
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file) throw system_failure("cannot write " + path.string());
  return file;
}

class Runner {
 public:
  Runner(const Layout& layout, int id) : layout_(layout), store_(layout.dir), job_(store_.get(id)) {
    output_ = open_to_append(layout_.output(job_.cluster));
    while (flock(output_.get(), LOCK_EX | LOCK_NB) != 0) sleep_for(100ms);
    job_ = store_.get(id);
  }

  void run() {
    if (job_.is_over()) return;
    order_ = load_json(layout_.inputs(job_.cluster) / "order.json");
    cluster_ = open_order(layout_, order_);
    if (job_.outcome.empty()) live_until_cancelled();
    const std::string warning = remove_cluster();
    job_ = store_.update(job_.id, [&](Job& job) {
      job.state = job.outcome;
      job.reason = job.reason.substr(0, job.reason.find(removal_note)) + warning;
      job.ended = std::time(nullptr);
    });
    log::info("{}: {}", job_.state, job_.reason);
    fs::remove_all(layout_.inputs(job_.cluster));
    fs::remove_all(cluster_->local_dir());
  }

 private:
  static constexpr const char* removal_note = "; its cluster is not removed yet: ";

  void live_until_cancelled() {
    Tasks tasks;
    tasks.spawn([&] {
      while (job_.outcome.empty()) job_.state == state::running ? watch() : start();
      tasks.cancel();
    });
    tasks.spawn([&] {
      while (store_.get(job_.id).outcome.empty()) sleep_for(200ms);
      tasks.cancel();
    });
    tasks.join();
    job_ = store_.get(job_.id);
  }

  /// Changes the job, unless it has been cancelled meanwhile.
  void record(const std::function<void(Job&)>& change) {
    job_ = store_.update(job_.id, [&](Job& job) {
      if (job.outcome.empty()) change(job);
    });
    log::info("{}{}{}", job_.outcome.empty() ? job_.state : "ending",
              job_.reason.empty() ? "" : ": ", job_.reason);
  }

  void explain(const std::string& reason) {
    if (reason != job_.reason) record([&](Job& job) { job.reason = reason; });
  }

  void next_attempt(Job& job) const {
    job.state = state::running;
    job.exit_status = -1;
    ++job.attempt;
    job.output_start = fs::file_size(layout_.output(job.cluster));
  }

  /// Ends with the job running or failed.
  void start() {
    bool is_clean = job_.state == state::starting;  // What a killed runner began is resumed.
    for (int tries = 1; job_.outcome.empty(); ++tries) {
      if (!std::exchange(is_clean, false)) clear_nodes();
      const auto obstacle = bring_up();
      if (!obstacle) return;
      explain("waiting to try again: " + *obstacle);
      clear_nodes();  // Half a cluster costs money, and may hold what another job waits for.
      is_clean = true;
      sleep_for(back_off(tries, 2s, 2min));
    }
  }

  /// Returns what stood in the way, if that may pass.
  std::optional<std::string> bring_up() {
    std::map<std::string, bool> put_off;  // By node type, as of its last launch.
    PluginProcess& plugin = cluster_->provider().process();
    plugin.observer = [&](const std::string& method, const Json& request, const Json& reply) {
      if (method != "launch" || reply.is_null()) return;
      put_off[request.at("node_type")] = is_put_off(reply);
    };
    const OnExit at_end([&] { plugin.observer = nullptr; });

    std::string failure;
    std::map<NodeId, std::string> seen;
    try {
      converge(failure, seen);
      false_starts_ = 0;
      const auto& nodes = cluster_->nodes();
      record([&](Job& job) {
        next_attempt(job);
        job.reason.clear();
        job.nodes.clear();
        for (const auto& node : nodes) {
          if (node.state == State::running) job.nodes[node.id] = node.zone;
        }
      });
      return std::nullopt;
    } catch (const ProviderError& error) {
      if (may_pass(error.failure().code)) return error.what();
      failure = error.describe();
    } catch (const PluginFault& error) {
      if (++plugin_faults_ < most_plugin_faults) return error.what();
      failure = error.describe();
    } catch (const Error& error) {
      if (failure.empty()) failure = error.what();
      if (std::ranges::any_of(put_off, [](const auto& type) { return type.second; }))
        return failure;
      if (!seen.empty()) sleep_for(1s);  // A node that is going shows a little after it hangs up.
      // Spot machines may be lost any number of times. Others that keep dying have a wrong image.
      auto loss = await_listing(seen);
      if (loss && (uses_spot_ || ++false_starts_ < most_false_starts)) return loss;
    }
    record([&](Job& job) {
      job.outcome = state::failed;
      job.reason = "its cluster did not start: " + failure;
    });
    return std::nullopt;
  }

  /// Notes the nodes that it met and, if it throws, what was wrong with the first that failed.
  void converge(std::string& failure, std::map<NodeId, std::string>& seen) {
    const ClusterSpec& spec = cluster_->spec();
    Executor executor(*cluster_, {spec, cluster_->can(), mount_digests(spec)}, {.purpose = "job"});
    const OnExit at_end([&] {
      for (const auto& [instance, known] : executor.observer().all()) {
        if (!known.removed && !is_bystander(known.node)) seen[known.node.id] = known.node.zone;
        uses_spot_ = uses_spot_ || known.node.spot;
        if (known.failure && failure.empty()) {
          failure = label_of(known.node) + ": " + known.failure->describe();
        }
      }
      for (const auto& [type, unused] : spec.node_types) {
        const auto& error = executor.launcher().standing(type).error;
        if (error && failure.empty()) failure = error->describe();
      }
    });
    executor.launcher().prepare(true);
    executor.launcher().add_key(order_.user_key);
    for (const auto& zone : job_.lost_zones) executor.launcher().avoid_zone(zone);
    executor.converge();
    cluster_->add_addresses(sdk::AddressKind::internal);
  }

  /// Lists the cluster, and says which of `expected` is lost. Throws if it cannot be listed.
  std::optional<std::string> find_loss(const std::map<NodeId, std::string>& expected) {
    const std::vector<Node> nodes = cluster_->list();
    for (const auto& [id, zone] : expected) {
      const auto node = std::ranges::find(nodes, id, &Node::id);
      if (node != nodes.end() && !is_lost(*node)) continue;
      lost_zone_ = zone;
      if (node == nodes.end()) return fmt::format("the node {} is gone", id);
      return fmt::format("the node {} is {}{}{}", id, sdk::to_string(node->state),
                         node->reason.empty() ? "" : ": ", node->reason);
    }
    return std::nullopt;
  }

  /// The same, but it waits out a provider that does not answer.
  std::optional<std::string> await_listing(const std::map<NodeId, std::string>& expected) {
    for (int tries = 1; !expected.empty(); ++tries) {
      try {
        return find_loss(expected);
      } catch (const Error& error) {
        log::warning("cannot list the job's nodes: {}", error.describe());
      }
      sleep_for(back_off(tries, 1s, 1min));
    }
    return std::nullopt;
  }

  /// Follows the current attempt to its end.
  void watch() {
    const auto nodes = job_.nodes;
    std::optional<std::string> loss;
    std::optional<int> status;
    lost_zone_.clear();
    {
      Tasks tasks;
      tasks.spawn([&] {
        while (!loss) {
          sleep_for(listing_period);
          loss = await_listing(nodes);
        }
        tasks.cancel();
      });
      tasks.spawn([&] {
        for (int tries = 1; !(loss = await_listing(nodes)) && !follow(status); ++tries) {
          sleep_for(back_off(tries, 200ms, 10s));
        }
        tasks.cancel();
      });
      tasks.join();
    }
    if (!loss && status != 0) {
      // The command may have died of a loss that the listing is about to show.
      if (!status || *status > 128 || nodes.size() > 1) sleep_for(2s);
      loss = await_listing(nodes);
      if (!loss && !status) loss = "the command vanished, as in a reboot";
    }
    status == 0 || !loss ? conclude(status.value_or(0)) : recover(*loss);
  }

  /// False if the head could not be asked.
  bool follow(std::optional<int>& status) {
    try {
      cluster_->add_addresses(sdk::AddressKind::internal);
      const auto head = cluster_->head();
      if (!head) throw Error("it is not listed");
      const auto offset = fs::file_size(layout_.output(job_.cluster)) - job_.output_start;
      status = follow_attempt(*cluster_, *head, job_, order_.command, offset,
                              [&](std::string_view data) {
                                if (job_.reason.starts_with(out_of_touch)) explain("");
                                write_all(output_.get(), data);
                              });
      return true;
    } catch (const Error& error) {
      explain(out_of_touch + std::string(error.what()));
      return false;
    }
  }
  static constexpr const char* out_of_touch = "out of touch with the head: ";

  void conclude(int status) {
    record([&](Job& job) {
      job.exit_status = status;
      job.reason = fmt::format("the command exited with status {}", status);
      if (status == 0 || job.restarts >= order_.max_restarts) {
        job.outcome = status == 0 ? state::succeeded : state::failed;
        return;
      }
      job.reason = fmt::format("restart {} of {}, since {}", ++job.restarts, order_.max_restarts,
                               job.reason);
      next_attempt(job);
    });
  }

  void recover(const std::string& loss) {
    record([&](Job& job) {
      job.state = state::recovering;
      job.reason = loss;
      ++job.recoveries;
      // Only the last: once every zone is avoided, none is.
      if (!lost_zone_.empty()) job.lost_zones = {lost_zone_};
    });
  }

  /// The last listing's nodes that are, or may be, the job's.
  std::vector<Node> remains() const {
    std::vector<Node> nodes = cluster_->nodes();
    std::erase_if(nodes, [&](const Node& node) {
      return is_bystander(node) && !job_.nodes.contains(node.id);
    });
    return nodes;
  }

  /// Terminates all nodes, stopped ones too, and keeps what the client prepared.
  void clear_nodes() {
    for (int round = 1;; ++round) {
      try {
        cluster_->list();
        if (remains().empty()) return;
        std::vector<Removal> removals;
        for (const auto& node : remains()) {
          if (node.state != State::terminating) removals.push_back({node});
        }
        for (const auto& problem : remove_nodes(*cluster_, removals).problems) {
          log::warning("{}", problem);
        }
      } catch (const Error& error) {
        log::warning("cannot remove the job's nodes: {}", error.describe());
      }
      sleep_for(back_off(round, 100ms, 30s));
    }
  }

  /// Does not return while a node is left. Says what else could not be removed.
  std::string remove_cluster() {
    for (int tries = 1;; ++tries) {
      std::string problems;
      try {
        cluster_->list();
        problems = join(tear_down(*cluster_, {.purge = true}).problems, "; ");
        if (problems.empty()) return "";
        if (remains().empty()) return "; its nodes are removed, but " + problems;
      } catch (const Error& error) {
        problems = error.what();
      }
      log::warning("{}", problems);
      job_ = store_.update(job_.id, [&](Job& job) {
        job.reason = job.reason.substr(0, job.reason.find(removal_note)) + removal_note + problems;
      });
      sleep_for(back_off(tries, 1s, 2min));
    }
  }

  Layout layout_;
  Store store_;
  Job job_;
  Fd output_;  ///< Its lock is the right to act on the job.
  Order order_;
  std::unique_ptr<Cluster> cluster_;
  std::string lost_zone_;
  int plugin_faults_ = 0;
  int false_starts_ = 0;
  bool uses_spot_ = false;
};

}  // namespace

void run_job(const Layout& layout, int id) { Runner(layout, id).run(); }

}  // namespace clusterhost::jobs
