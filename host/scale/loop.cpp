#include "scale/loop.hpp"

#include <algorithm>

#include "config/type_names.hpp"
#include "fleet/schedule.hpp"
#include "node/head.hpp"
#include "reconcile/reconciler.hpp"
#include "scale/autoscaler_files.hpp"
#include "scale/autostop.hpp"
#include "scale/node_events.hpp"
#include "scale/report.hpp"
#include "scale/shrinker.hpp"
#include "scale/worker_pool.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

// The load is cheap to read and the provider's calls are rationed, so a listing waits for a reason.
constexpr auto ray_interval = 250ms;
constexpr auto command_interval = 750ms;
constexpr auto listing_interval = 5s;

class NoHead : public Error {
 public:
  NoHead(const std::string& cluster, const std::optional<Node>& head)
      : Error(fmt::format("the cluster {} has no running head", cluster),
              head && head->state == State::failed
                  ? "`clusterhost up` replaces the head that has failed, and `down` removes it"
                  : "start it with `clusterhost up`"),
        may_return_(head && head->state == State::unreachable),
        may_cost_(head && !is_off(*head) && head->state != State::terminating) {}
  bool may_return() const { return may_return_; }
  /// Its machine is still there, so our ending would pass for the cluster's.
  bool may_cost() const { return may_cost_; }

 private:
  bool may_return_;
  bool may_cost_;
};

/// What outlasts a reading of the file.
struct Memory {
  std::optional<std::string> first_orders;  ///< An order to stop that was there before is not ours.
  std::optional<std::string> life;          ///< Of the cluster that we were started for.
  Report report;
  std::set<NodeId> workers;  ///< A static host that is silent cannot tell that it is one.
};

Node running_head(Cluster& cluster) {
  const auto head = cluster.head();
  if (head && head->state == State::running) return *head;
  throw NoHead(cluster.spec().name, head);
}

/// The file's limits are a standing order. On the head, we are the cluster's own.
RemovalGate::Authority authority_of(const ClusterSpec& spec) {
  return {.takes_over = spec.on_head.has_value(), .is_standing = true};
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
        kind_(source_kind(spec_)),
        source_(open_source(cluster)),
        // Whether running work may be restarted is for `up` to say.
        goal_{.spec = spec_, .can = cluster.can(), .no_restart = true, .workers_only = true},
        reconciler_(cluster, goal_,
                    {.purpose = "autoscale",
                     .lock_timeout = options.once ? options.lock_timeout : Duration(24h),
                     .yields = true,
                     // Between rounds NodeEvents does, which knows what the autostop has removed.
                     .warns_of_losses = options.once,
                     .shell = {.login = !spec_.on_head || spec_.on_head->login_shells},
                     .authority = authority_of(spec_),
                     .launches = {.is_prepared = true},
                     .on_locked = [this] { return check_orders({}); },
                     .idle_seconds = [this] { return idle_seconds(); },
                     .on_problem = [this](const auto& text) { report_.add_failure(text); }}) {}

  /// True if the file is to be read again.
  bool run() {
    if (!take_seat()) return false;
    if (was_leaving_) {
      log::info("going on with the autostop");
      if (autostop_->remove_head()) return false;
    } else {
      begin();
      options_.once ? run_once() : run_until_idle();
    }
    if (!is_outdated_) return false;
    log::info("{}", cluster_.has_stale_types() ? "the manager's node types have changed"
                                               : "making way for a client");
    poller_.cancel();
    reconciler_.release();
    return true;
  }

 private:
  /// False if the cluster is no longer ours to scale.
  bool take_seat() {
    if (cluster_.can().desired_state) prepare_provider(cluster_, true);  // It may refuse us.
    cluster_.list();
    // A head whose removal was cut short may be listed as failed.
    const Node* own =
        spec_.on_head && !options_.once ? cluster_.find(spec_.on_head->node) : nullptr;
    was_leaving_ = own && is_head(*own) && spec_.autoscaler.idle_down_minutes &&
                   AutoscalerFiles(cluster_, *own).was_leaving();
    const Node head = was_leaving_ ? *own : running_head(cluster_);
    if (!memory_.life) memory_.life = tag_of(head, tag::life);
    // A reboot may start us on a machine that has long ceased to be the head.
    const bool is_deposed = spec_.on_head && spec_.on_head->node != head.id;
    if (is_deposed || *memory_.life != tag_of(head, tag::life)) {
      log::info("stopping, since the cluster has been made anew");
      return false;
    }
    autoscaler_.emplace(cluster_, head);
    autostop_.emplace(cluster_, head, memory_.life, as_seen_by_autostop());
    seat_ = autoscaler_->take_autoscaler_lock([this] { reconciler_.wake(); });
    orders_ = autoscaler_->exchange({});
    if (!memory_.first_orders) memory_.first_orders = orders_.token;
    if (orders_.stop && orders_.token != *memory_.first_orders) {
      log::info("stopping, since `down` has been run");
      return false;
    }
    return true;
  }

  void begin() {
    autoscaler_->mark_leaving(false);
    // After the orders, since `rsync-up` gives new ones when it has changed the mounts.
    goal_.digests = mount_digests(spec_);
    reconciler_.aim(goal_);
    reconciler_.propose();
    note_nodes();
    pool_.emplace(cluster_, reconciler_.nodes(), goal_, orders_.floors);
    shrinker_.emplace(cluster_, as_seen_by_shrinker());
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
  }

  void run_once() {
    shrink();
    grow();
    while (!is_outdated_ && !round()) {
      reconciler_.pause(listing_interval);
      shrink(false);
      settle_for_alternatives();
    }
    if (is_outdated_) return;
    reconciler_.release();
    review();
    if (!check_orders(report_.to_json()) || report_.failures.empty()) return;
    throw Error("the autoscaler's round had a failure: " + report_.failures.back().second);
  }

  void run_until_idle() {
    poller_.spawn([this] { poll_load(); });
    for (int failures = 0; !is_outdated_;) {
      if (!poller_.running()) poller_.join();
      if (!seat_->lost().empty())
        throw Error("lost the head: " + seat_->lost(),
                    "see `clusterhost status`, and start the autoscaler again");
      const bool is_sound = attempt([&] { step(); });
      if (is_outdated_) return;
      note_nodes();
      failures = is_sound ? 0 : failures + 1;
      if (!is_sound && !reconciler_.is_busy()) attempt([&] { reconciler_.release(); });
      const bool outlives_head = !spec_.on_head || spec_.autoscaler.on_login_node;
      if (outlives_head && !cluster_.can().desired_state) running_head(cluster_);

      bool is_down = false;
      attempt([&] { is_down = autostop_->run_if_due(); });
      if (is_down) return;
      attempt([&] { check_orders(report_.to_json()); });
      reconciler_.pause(is_sound ? listing_interval : back_off(failures, 2s, 30s));
    }
  }

  void note_nodes() {
    events_.take_in(reconciler_.nodes(), orders_.floors);
    const std::set<NodeId> before = std::exchange(memory_.workers, {});
    for (const auto& [instance, state] : reconciler_.nodes()) {
      const Node& node = state.node;
      if (is_unknown_host(node) ? before.contains(node.id) : is_worker(node)) {
        memory_.workers.insert(node.id);
      }
    }
  }

  bool attempt(const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const Refused&) {
      throw;  // Only a new beginning can tell whether the cluster is still ours.
    } catch (const Error& error) {
      log::warning("{}", error.describe());
      report_.add_failure(error.what());
      return false;
    }
  }

  void step() {
    is_outdated_ = cluster_.has_stale_types();
    if (is_outdated_) return;
    reconciler_.refresh();
    if (spec_.sync_continuously && !reconciler_.is_busy()) {
      attempt([&] { goal_.digests = mount_digests(spec_); });
    }
    pool_->update_prices();
    attempt([&] { tell_ray(); });
    attempt([&] { shrink(); });
    grow();
    if (!is_outdated_ && round()) reconciler_.release();
    review();
  }

  void tell_ray() {
    if (kind_ != SourceKind::ray || cluster_.can().self_setup || !goal_.knows_load) return;
    const WorkerPool::View view = survey();
    RayNodeTypes types;
    for (const auto& [name, offer] : view.situation.offers) {
      types[name] = {offer.hosts.front(), offer.labels_of(0)};
    }
    if (types == told_ray_) return;
    tell_ray_of_types(cluster_, running_head(cluster_), types);
    told_ray_ = std::move(types);
  }

  /// True if nothing is under way and nothing more can be done.
  bool round() {
    reconciler_.aim(goal_);
    const Reconciler::Step step = reconciler_.round();
    if (step == Reconciler::Step::yielded) outdate();
    return step == Reconciler::Step::settled;
  }

  /// False if a client has given new ones.
  bool check_orders(const Json& report) {
    if (autoscaler_->exchange(report).token != orders_.token) outdate();
    return !is_outdated_;
  }

  void outdate() {
    is_outdated_ = true;
    reconciler_.wake();
  }

  WorkerPool::View survey() { return pool_->view(load_, reconciler_.resting()); }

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
    goal_.knows_load = problem.empty();
    reconciler_.aim(goal_);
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
      if (const auto before = intent_; review() != before) reconciler_.wake();
    }
  }

  /// Decides without acting, and returns what would be done, to tell when that changes.
  std::string review() {
    const WorkerPool::View view = survey();
    const Decision decision = decide(view.situation, load_);
    const auto tell = [](const Demands& before, const Demands& now, const char* why) {
      if (!now.empty() && (before.empty() || before.front().resources != now.front().resources)) {
        log::warning("{}: {}", why, describe(now));
      }
    };
    tell(report_.infeasible, decision.infeasible, "no node type can ever hold this");
    tell(report_.held_back, decision.held_back, "the types that fit are full or resting");
    report_.take_in(view.situation, load_, decision);
    report_.resting = reconciler_.resting();
    if (spec_.autoscaler.idle_down_minutes) {
      autostop_->note({work_in(view.situation), change_in(view.situation), goal_.serving}, load_);
    }

    intent_ = fmt::format("{} {} {} {} {}", decision.idle.size(), view.casualties.size(),
                          report_.pending.empty(), report_.infeasible.size(), report_.unreadable);
    intent_ += fmt::format(" {} {} {}", pool_->overdue(view, decision, !options_.once).size(),
                           view.expiry.drain.size(), view.expiry.remove.size());
    for (const auto& [type, launch] : decision.launches) {
      intent_ += fmt::format(" {} {}", type, launch.count);
    }
    return intent_;
  }

  void grow() {
    // Until a launch has been answered, its nodes are in no count.
    if (reconciler_.is_launching()) return;
    WorkerPool::View view = survey();
    std::map<std::string, Goal::Count> counts;
    for (const auto& [type, offer] : view.situation.offers) {
      counts[type] = {offer.least, {}, "`scale` asked for it"};
    }
    const Decision decision = decide(view.situation, load_);
    for (const auto& [type, launch] : decision.launches) {
      const int least = view.live[type] + launch.count;
      counts[type] = {least, {}, launch.reason};
      for (const int count : pool_->launches_by_alternative(view, load_, decision, type)) {
        counts[type].least_by_alternative.push_back(view.live[type] + count);
      }
      const Goal::Count& before = goal_.counts[type];
      if (before.least == least && before.reason == launch.reason) continue;
      log::info("adding {}{}: {}", counted(launch.count, "worker"), of_type(type), launch.reason);
    }
    goal_.counts = std::move(counts);
  }

  /// Fewer of an alternative's machines may be enough. A single round raises no count.
  void settle_for_alternatives() {
    if (reconciler_.is_launching()) return;
    for (auto& [type, count] : goal_.counts) {
      if (count.least_by_alternative.empty()) continue;
      WorkerPool::View view = survey();
      const int more = decide(view.situation, load_).launches[type].count;
      count.least = std::min(count.least, view.live[type] + more);
    }
  }

  void shrink(bool idle_too = true) {
    if (!shrinker_->shrink(idle_too)) outdate();
  }

  Shrinker::Autoscaler as_seen_by_shrinker() {
    return {.reconciler = reconciler_,
            .goal = goal_,
            .pool = *pool_,
            .source = *source_,
            .asking = asking_,
            .load = load_,
            .read_load = [this] { read_load(); },
            .head = [this] { return running_head(cluster_); },
            .runs_once = options_.once};
  }

  std::map<NodeId, double> idle_seconds() {
    const Matching matching(load_, cluster_);
    std::map<NodeId, double> seconds;
    for (const auto& node : cluster_.nodes())
      seconds[node.id] = matching.idle_seconds(node).value_or(0);
    return seconds;
  }

  std::string work_in(const Situation& situation) {
    if (!report_.unreadable.empty()) return "demand cannot be read";
    return kind_ == SourceKind::none ? "" : find_work(situation, load_);
  }

  std::string change_in(const Situation& situation) const {
    if (reconciler_.is_busy()) return "nodes are being changed";
    const auto boots = [](const Unit& unit) { return unit.booting && !unit.queued; };
    return std::ranges::any_of(situation.units, boots) ? "a worker is booting" : "";
  }

  std::string work_of_head() {
    read_load();
    Situation situation = survey().situation;
    std::erase_if(situation.units, [](const Unit& unit) { return !unit.head; });
    return work_in(situation);
  }

  Autostop::Autoscaler as_seen_by_autostop() {
    return {.files = *autoscaler_,
            .report = report_,
            .known_workers = memory_.workers,
            .asking = asking_,
            .attempt = std::bind_front(&Loop::attempt, this),
            .has_same_orders = std::bind_front(&Loop::check_orders, this),
            .work_of_head = [this] { return work_of_head(); },
            .hand_over =
                [this] {
                  reconciler_.release();
                  events_.expect_departures();
                },
            .stop_polling = [this] { poller_.cancel(); }};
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
  RayNodeTypes told_ray_;
  NodeEvents events_{cluster_};
  bool was_leaving_ = false;  ///< An earlier autoscaler had begun to remove the head.
  std::optional<AutoscalerFiles> autoscaler_;
  Orders orders_;
  std::string intent_;
  std::optional<Autostop> autostop_;
  bool is_outdated_ = false;  ///< The file or the orders may have changed.
  Goal goal_;
  Reconciler reconciler_;
  std::unique_ptr<HeadLock> seat_;
  std::optional<WorkerPool> pool_;
  std::optional<Shrinker> shrinker_;
  Tasks poller_;
};

}  // namespace

void run_autoscaler(const std::function<std::unique_ptr<Cluster>()>& open,
                    const LoopOptions& options) {
  Memory memory;
  for (int failures = 0;;) {
    bool is_on_head = false;
    bool is_on_login_node = false;
    try {
      const auto cluster = open();
      is_on_head = cluster->spec().on_head.has_value();
      is_on_login_node = is_on_head && cluster->spec().autoscaler.on_login_node;
      if (!Loop(*cluster, options, memory).run()) return;
      failures = 0;
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      const auto* no_head = dynamic_cast<const NoHead*>(&error);
      // After a failure it would be started again, and a login node outlives the head.
      const bool is_orphan = no_head && is_on_login_node && !no_head->may_return();
      // Once it has begun, it sees a lost connection or a provider's bad hour through.
      if (options.once || (!memory.first_orders && !is_orphan)) throw;
      if (is_orphan || (no_head && !is_on_head && !no_head->may_cost())) {
        return log::info("stopping, since {}", error.what());
      }
      log::warning("{}", error.describe());
      memory.report.add_failure(error.what());
      sleep_for(back_off(++failures, 1s, 1min));
    }
  }
}

}  // namespace clusterhost::scale
