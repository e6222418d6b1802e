#include "scale/loop.hpp"

#include <algorithm>

#include "reconcile/teardown.hpp"
#include "scale/autostop.hpp"
#include "scale/autoscaler_files.hpp"
#include "scale/report.hpp"
#include "scale/worker_pool.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

// The load is cheap to read and the provider's calls are rationed, so a listing waits for a reason.
constexpr auto ray_interval = 250ms;
constexpr auto command_interval = 750ms;
constexpr auto listing_interval = 5s;
constexpr auto probe_interval = 1min;

class NoHead : public Error {
 public:
  using Error::Error;
};

/// What outlasts a reading of the file.
struct Memory {
  std::optional<std::string> first_orders;  ///< An order to stop that was there before is not ours.
  Report report;
};

Node running_head(Cluster& cluster) {
  const auto head = cluster.head();
  if (head && head->state == State::running) return *head;
  throw NoHead(fmt::format("the cluster {} has no running head", cluster.spec().name),
               "start it with `clusterhost up`");
}

void take_down_idle_cluster(Cluster& cluster) {
  // Once the head is gone, nothing is left to see to a worker that stayed.
  for (const bool workers_only : {true, false}) {
    cluster.list();
    const TeardownResult result = tear_down(cluster, {.workers_only = workers_only});
    const auto stayed = [&](const Node& node) {
      return !is_off(node) && (is_worker(node) || !workers_only);
    };
    if (!result.problems.empty() && std::ranges::any_of(cluster.nodes(), stayed)) {
      throw Error("cannot take the idle cluster down: " + join(result.problems, "\n"));
    }
    for (const auto& problem : result.problems) log::warning("{}", problem);
  }
}

/// The autoscaler for one reading of the file.
class Loop {
 public:
  Loop(Cluster& cluster, const LoopOptions& options, Memory& memory)
      : cluster_(cluster),
        spec_(cluster.spec()),
        options_(options),
        memory_(memory),
        report_(memory.report),
        kind_(source_kind(spec_, cluster.can().desired_state)),
        source_(open_source(cluster)),
        // Whether running work may be restarted is for `up` to say.
        executor_(cluster,
                  {.spec = spec_,
                   .can = cluster.can(),
                   .digests = mount_digests(spec_),
                   .no_restart = true,
                   .workers_only = true},
                  {.purpose = "autoscale",
                   .lock_patience = options.once ? options.lock_patience : Duration(24h),
                   .in_background = true,
                   .shell = {.login = !spec_.on_head || spec_.on_head->login_shells},
                   .on_locked = [this] { check_orders({}); },
                   .idle_seconds = [this] { return idle_seconds(); }}) {}

  /// True if the file is to be read again.
  bool run() {
    if (!begin()) return false;
    try {
      options_.once ? run_once() : run_until_idle();
      return false;
    } catch (const Executor::Yielded&) {
      log::info("{}", cluster_.has_stale_types() ? "the manager's node types have changed"
                                                 : "making way for a client");
    }
    poller_.cancel();
    executor_.settle_launches();
    return true;
  }

 private:
  bool begin() {
    if (cluster_.can().desired_state) executor_.launcher().prepare(true);  // It may refuse us.
    cluster_.list();
    autoscaler_.emplace(cluster_, running_head(cluster_));
    seat_ = autoscaler_->take_seat([this] { executor_.wake(); });
    orders_ = autoscaler_->exchange({});
    if (!memory_.first_orders) memory_.first_orders = orders_.token;
    if (orders_.stop && orders_.token != *memory_.first_orders) {
      log::info("stopping, since `down` has been run");
      return false;
    }
    executor_.plan();
    pool_.emplace(cluster_, executor_, orders_.floors,
                    [this](const std::string& message) { report_.add_failure(message); });
    report_.source = kind_ == SourceKind::ray    ? "ray"
                     : kind_ == SourceKind::none ? "none"
                                                 : "command";
    log::info("scaling the cluster {}, up to {}; demand is read from {}", spec_.name,
              counted(spec_.max_workers, "worker"),
              kind_ == SourceKind::ray       ? "Ray"
              : kind_ == SourceKind::command ? "demand_command"
                                             : "nowhere, so only the file's limits are kept");
    check_orders(report_.to_json());
    read_load();
    return true;
  }

  void run_once() {
    shrink();
    grow();
    while (!executor_.round()) {
      executor_.pause(listing_interval);
      pool_->tend(false);
      shrink(false);
    }
    pool_->tend(false);
    finish_work();
    review();
    check_orders(report_.to_json());
    if (report_.failures.empty()) return;
    throw Error("the round did not go cleanly: " + report_.failures.back().second);
  }

  void run_until_idle() {
    poller_.spawn([this] { poll_load(); });
    for (int failures = 0;;) {
      if (!poller_.running()) poller_.join();
      if (!seat_->lost().empty()) throw Error("lost the head: " + seat_->lost());
      const bool is_sound = attempt([&] { step(); });
      failures = is_sound ? 0 : failures + 1;
      if (executor_.has_lost_lock()) throw Error("lost the lock on the head");
      if (!is_sound && !executor_.is_busy()) executor_.unlock();
      if (!spec_.on_head && !cluster_.can().desired_state) running_head(cluster_);

      bool is_down = false;
      attempt([&] { is_down = stop_if_idle(); });
      if (is_down) return;
      attempt([&] { check_orders(report_.to_json()); });
      executor_.pause(is_sound ? listing_interval : back_off(failures, 2s, 30s));
    }
  }

  bool attempt(const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      log::warning("{}", error.describe());
      report_.add_failure(error.what());
      return false;
    }
  }

  void step() {
    if (cluster_.has_stale_types()) throw Executor::Yielded{};
    attempt([&] { refresh(); });
    pool_->tend(true);
    attempt([&] { shrink(); });
    grow();
    if (executor_.round()) finish_work();
    review();
    // Now, so that the first launch does not wait for it.
    executor_.launcher().prepare(true);
  }

  void finish_work() {
    for (const auto& problem : executor_.take_problems()) report_.add_failure(problem);
    executor_.leave_notes();
    executor_.unlock();
  }

  void check_orders(const Json& report) {
    if (autoscaler_->exchange(report).token != orders_.token) throw Executor::Yielded{};
  }

  /// Looks again at what only the nodes and the mounts can tell, such as a reboot.
  void refresh() {
    if (executor_.is_busy()) return;
    const bool is_due = Clock::now() - probed_at_ > probe_interval;
    if (is_due) probed_at_ = Clock::now();
    for (auto& [instance, known] : executor_.observer().all()) {
      const bool has_news = spec_.sync_continuously && !spec_.cluster_synced_files.empty();
      const bool has_failed = known.probe && !known.probe->error.empty();
      if (is_head(known.node) ? has_news || has_failed : is_due) known.probe.reset();
    }
    if (spec_.sync_continuously) executor_.goal().digests = mount_digests(spec_);
  }

  void read_load() {
    const Semaphore::Slot turn(asking_);
    std::string problem;
    try {
      load_ = source_->read(running_head(cluster_));
    } catch (const Error& error) {
      load_ = {};
      problem = error.what();
      if (problem != report_.unreadable) log::warning("{}; removing nothing meanwhile", problem);
      report_.add_failure(problem);
    }
    if (problem.empty() && !report_.unreadable.empty()) log::info("demand can be read again");
    executor_.goal().knows_load = problem.empty();
    report_.unreadable = problem;
  }

  void poll_load() {
    if (kind_ == SourceKind::none) return;
    for (int failures = 0;;) {
      failures = report_.unreadable.empty() ? 0 : failures + 1;
      sleep_for(failures > 0               ? back_off(failures, 1s, 10s)
                : kind_ == SourceKind::ray ? ray_interval
                                           : command_interval);
      read_load();
      if (const auto before = intent_; review() != before) executor_.wake();
    }
  }

  /// Decides without acting, and returns what would be done, to tell when that changes.
  std::string review() {
    const WorkerPool::View view = pool_->view(load_);
    const Decision decision = decide(view.situation, load_);
    const auto tell = [](const Demands& before, const Demands& now, const char* why) {
      if (!now.empty() && (before.empty() || before.front().resources != now.front().resources)) {
        log::warning("{}: {}", why, describe(now));
      }
    };
    tell(report_.infeasible, decision.infeasible, "no node type can ever hold this");
    tell(report_.held_back, decision.held_back, "the types that fit are full or resting");
    report_.take_in(view.situation, load_, decision);
    report_.resting = pool_->resting();
    note_work(view.situation);

    intent_ = fmt::format("{} {} {} {} {}", decision.idle.size(), view.casualties.size(),
                          report_.pending.empty(), report_.infeasible.size(), report_.unreadable);
    for (const auto& [type, launch] : decision.launches) {
      intent_ += fmt::format(" {} {}", type, launch.count);
    }
    return intent_;
  }

  void grow() {
    // Until a launch has been answered, its nodes are in no count.
    if (executor_.is_launching()) return;
    WorkerPool::View view = pool_->view(load_);
    std::map<std::string, Goal::Count> counts;
    for (const auto& [type, offer] : view.situation.offers) {
      counts[type] = {offer.least, {}, "`scale` asked for it"};
    }
    for (const auto& [type, launch] : decide(view.situation, load_).launches) {
      const int least = view.live[type] + launch.count;
      counts[type] = {least, {}, launch.reason};
      const Goal::Count& before = executor_.goal().counts[type];
      if (before.least == least && before.reason == launch.reason) continue;
      log::info("adding {} of type {}: {}", counted(launch.count, "worker"), type, launch.reason);
    }
    executor_.goal().counts = std::move(counts);
  }

  void shrink(bool idle_too = true) {
    WorkerPool::View view;
    std::vector<std::size_t> idle;
    const auto look = [&] {
      view = pool_->view(load_);
      if (idle_too) idle = decide(view.situation, load_).idle;
      return executor_.goal().knows_load && !(view.casualties.empty() && idle.empty());
    };
    if (!look()) return;
    // A client may be restarting the nodes or raising a floor, so only what we see after it counts.
    executor_.lock();
    executor_.plan();
    read_load();
    if (!look()) return;
    for (const auto& [unit, reason] : view.casualties) {
      pool_->give_up(view.members[unit], reason, true);
    }
    drain(view, idle);
  }

  void drain(const WorkerPool::View& view, const std::vector<std::size_t>& idle) {
    const Load load = load_;
    const Matching matching(load, cluster_.nodes());
    std::set<std::string> leaving;
    for (const std::size_t unit : idle) {
      const std::vector<Node>& hosts = view.members[unit];
      Strings ids;
      for (const auto& node : hosts) {
        if (const RayNode* in_ray = matching.ray_node(node)) ids.push_back(in_ray->id);
      }
      const Semaphore::Slot turn(asking_);
      if (const auto refusal = source_->drain(running_head(cluster_), ids); !refusal.empty()) {
        log::info("keeping {}, which Ray will not give up: {}", label_of(hosts.front()), refusal);
        continue;
      }
      leaving.insert(ids.begin(), ids.end());
      const double seconds = view.situation.units[unit].idle_seconds.value_or(0);
      pool_->give_up(hosts, fmt::format("it has been idle for {:.0f} s", seconds), false);
    }
    // Ray takes a node that vanishes before it has said goodbye for a failure.
    const auto lingers = [&](const RayNode& it) { return it.alive && leaving.contains(it.id); };
    const auto deadline = Clock::now() + 10s;
    while (std::ranges::any_of(load_.ray_nodes, lingers) && Clock::now() < deadline) {
      sleep_for(ray_interval);
      read_load();
    }
  }

  std::map<NodeId, double> idle_seconds() {
    const Matching matching(load_, cluster_.nodes());
    std::map<NodeId, double> seconds;
    for (const auto& node : cluster_.nodes())
      seconds[node.id] = matching.idle_seconds(node).value_or(0);
    return seconds;
  }

  void note_work(const Situation& situation) {
    if (!spec_.autoscaler.idle_down_minutes) return;
    work_ = !report_.unreadable.empty() ? "demand cannot be read"
            : executor_.is_busy()       ? "nodes are being changed"
            : kind_ == SourceKind::none ? ""
                                        : find_work(situation, load_);
    if (!work_.empty()) used_at_ = Clock::now();
    // Ray also knows of work that came and went between two looks.
    for (const auto& node : load_.ray_nodes) {
      if (!node.alive) continue;
      const std::chrono::duration<double> idle(node.idle_seconds.value_or(0));
      used_at_ = std::max(used_at_, Clock::now() - std::chrono::round<Duration>(idle));
    }
  }

  bool stop_if_idle() {
    const auto minutes = spec_.autoscaler.idle_down_minutes;
    if (!minutes) return false;
    std::string use = work_;
    if (use.empty()) {
      const Semaphore::Slot turn(asking_);  // Or else our own demand_command would be found.
      use = find_user(cluster_, running_head(cluster_));
    }
    if (!use.empty()) used_at_ = Clock::now();
    const double left =
        *minutes * 60 - std::chrono::duration<double>(Clock::now() - used_at_).count();
    report_.autostop =
        use.empty() ? fmt::format("in {:.0f} s", std::max(left, 0.0)) : "not while " + use;
    if (!use.empty() || left > 0) return false;

    log::info("taking the cluster down: it has had no work and no user for {:g} minutes", *minutes);
    executor_.unlock();
    // If this fails, as when a client has the cluster, the wait begins anew.
    used_at_ = Clock::now();
    const Semaphore::Slot turn(asking_);
    take_down_idle_cluster(cluster_);
    return true;
  }

  Cluster& cluster_;
  const ClusterSpec& spec_;
  const LoopOptions& options_;
  Memory& memory_;
  Report& report_;
  SourceKind kind_;
  std::unique_ptr<Source> source_;
  Semaphore asking_;
  Load load_;
  std::optional<AutoscalerFiles> autoscaler_;
  Orders orders_;
  std::string intent_;
  std::string work_;
  Clock::time_point used_at_ = Clock::now();
  Clock::time_point probed_at_ = Clock::now();
  Executor executor_;
  std::unique_ptr<HeadLock> seat_;
  std::optional<WorkerPool> pool_;
  Tasks poller_;
};

}  // namespace

void run_autoscaler(const std::function<std::unique_ptr<Cluster>()>& open,
                    const LoopOptions& options) {
  Memory memory;
  for (int failures = 0;;) {
    bool is_on_head = false;
    try {
      const auto cluster = open();
      is_on_head = cluster->spec().on_head.has_value();
      if (!Loop(*cluster, options, memory).run()) return;
      failures = 0;
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      // Once it has begun, it sees a lost connection or a provider's bad hour through.
      if (options.once || !memory.first_orders) throw;
      if (dynamic_cast<const NoHead*>(&error) && !is_on_head) {
        return log::info("stopping, since {}", error.what());
      }
      log::warning("{}", error.describe());
      memory.report.add_failure(error.what());
      sleep_for(back_off(++failures, 1s, 1min));
    }
  }
}

}  // namespace clusterhost::scale
