#include "scale/autostop.hpp"

#include <algorithm>

#include "fleet/schedule.hpp"
#include "plan/plan.hpp"
#include "scale/head_bundle.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::scale {

std::string find_work(const Situation& situation, const Load& load) {
  if (const Demands waiting = load.waiting(); !waiting.empty()) return "work is waiting";
  if (load.drivers > 0) return "a Ray program is running";
  for (const auto& unit : situation.units) {
    const bool can_work = unit.working || (!unit.hosts.empty() && !unit.booting);
    if (!can_work || unit.idle_seconds || unit.queued) continue;
    return unit.head ? "the head is busy" : "a worker is busy";
  }
  return {};
}

std::string why_never_stopped(const Cluster& cluster) {
  const auto head = cluster.head();
  if (!head || !cluster.spec().autoscaler.stops_when_idle) return {};
  const std::string why = why_unstoppable(cluster.can(), *head);
  return why.empty() ? why : "the head has to keep running, since " + why;
}

Autostop::Autostop(Cluster& cluster, Node head, std::optional<std::string> life,
                   Autoscaler autoscaler)
    : cluster_(cluster),
      head_(std::move(head)),
      life_(std::move(life)),
      autoscaler_(std::move(autoscaler)) {
  down_.stop = down_.resumable = cluster.spec().autoscaler.stops_when_idle;
}

void Autostop::note(Activity activity, const Load& load) {
  const bool has_newcomer = !std::ranges::includes(activity_.serving, activity.serving);
  activity_ = std::move(activity);
  if (!activity_.work.empty() || has_newcomer) used_at_ = Clock::now();
  // Ray also knows of work that came and went between two looks.
  for (const auto& node : load.ray_nodes) {
    if (!node.alive) continue;
    const std::chrono::duration<double> idle(node.idle_seconds.value_or(0));
    used_at_ = std::max(used_at_, Clock::now() - std::chrono::round<Duration>(idle));
  }
}

/// Puts the outlook in the report.
bool Autostop::is_due() {
  std::string& outlook = autoscaler_.report.autostop;
  if (const std::string why = why_never_stopped(cluster_); !why.empty()) {
    outlook = "never: " + why;
    return false;
  }
  const std::string use = activity_.work.empty() ? find_user() : activity_.work;
  if (!use.empty()) used_at_ = Clock::now();
  if (!use.empty() || !activity_.change.empty()) {
    outlook = "not while " + (use.empty() ? activity_.change : use);
    return false;
  }
  // Workers may be many, so all are asked only when the time is up, and then only those in doubt.
  const auto& [in_use, silent, last] = workers_use_;
  if (!in_use.empty() || !silent.empty()) {
    ask_of_commands(still_listed(in_use.empty() ? silent : in_use));
  } else if (seconds_left() <= 0) {
    ask_of_commands(workers());
  }
  outlook = !in_use.empty()   ? "not while a command is running on " + label_of(in_use.front())
            : !silent.empty() ? "not yet, since " + label_of(silent.front()) + " does not answer"
                              : fmt::format("in {:.0f} s", std::max(seconds_left(), 0.0));
  return in_use.empty() && silent.empty() && seconds_left() <= 0;
}

double Autostop::idle_time_s() const {
  return cluster_.spec().autoscaler.idle_down_minutes.value() * 60;
}

double Autostop::seconds_left() const {
  return idle_time_s() - std::chrono::duration<double>(Clock::now() - used_at_).count();
}

std::vector<Node> Autostop::workers() const {
  std::vector<Node> workers;
  // A static host that is silent cannot tell whether it is a worker.
  std::ranges::copy_if(cluster_.nodes(), std::back_inserter(workers), [&](const Node& node) {
    return is_worker(node) || (is_unknown_host(node) && node.id != head_.id);
  });
  return workers;
}

std::vector<Node> Autostop::still_listed(const std::vector<Node>& earlier) const {
  std::vector<Node> listed = workers();
  std::erase_if(listed, [&](const Node& node) {
    return std::ranges::find(earlier, node.id, &Node::id) == earlier.end();
  });
  return listed;
}

void Autostop::ask_of_commands(const std::vector<Node>& workers) {
  workers_use_ = commands_.ask(workers, idle_time_s());
  used_at_ = std::max(used_at_, workers_use_.last.value_or(used_at_));
}

/// Silence does not count here. Each has just had its turn, and of many, one is silent at any time.
bool Autostop::are_still_unused(const std::vector<Node>& workers) {
  const auto last = commands_.ask(workers, idle_time_s()).last;
  return !last || std::chrono::duration<double>(Clock::now() - *last).count() >= idle_time_s();
}

/// False if a client has given new orders. A report that cannot be written holds nothing up.
bool Autostop::announce() {
  bool is_wanted = true;
  autoscaler_.report.autostop = autostop_under_way;
  autoscaler_.attempt(
      [&] { is_wanted = autoscaler_.has_same_orders(autoscaler_.report.to_json()); });
  return is_wanted;
}

bool Autostop::run_if_due() {
  const auto minutes = cluster_.spec().autoscaler.idle_down_minutes;
  if (!minutes || !is_due()) return false;
  // If it is not carried out, as when a client has the cluster, the wait begins anew.
  const OnExit wait_anew([this] {
    used_at_ = Clock::now();
    autoscaler_.report.autostop.clear();
  });
  if (!announce()) return false;
  log::info("{}: it has had no work and no user for {:g} minutes",
            down_.stop ? "stopping the cluster" : "taking the cluster down", *minutes);
  autoscaler_.hand_over();
  {
    const Semaphore::Slot turn(autoscaler_.asking);
    OwnRemoval removal = removal_while([this] { return autoscaler_.has_same_orders({}); });
    removal.may_go = [this](const std::vector<Node>& workers) {
      if (are_still_unused(workers)) return true;
      log::info("keeping the cluster after all, since a worker has had a command");
      return false;
    };
    if (!remove_own_workers(cluster_, std::move(removal))) return false;
  }
  if (is_head_unused() && remove_head()) return true;
  autoscaler_.files.mark_leaving(false);
  return false;
}

/// The workers may have taken minutes to go. From here on the head refuses new commands.
bool Autostop::is_head_unused() {
  std::string use = "it cannot be looked at";
  autoscaler_.attempt([&] {
    autoscaler_.files.mark_leaving(true);
    const std::string work = autoscaler_.has_same_orders({}) ? autoscaler_.work_of_head()
                                                             : "a client has given new orders";
    use = work.empty() ? find_user() : work;
  });
  if (!use.empty()) log::info("keeping the head after all, since {}", use);
  return use.empty();
}

OwnRemoval Autostop::removal_while(std::function<bool()> is_wanted) const {
  return {.purpose = "autoscale",
          .down = down_,
          .life = life_,
          .head = instance_of(head_),
          .awaited = autoscaler_.known_workers,
          .is_wanted = std::move(is_wanted)};
}

bool Autostop::remove_head() {
  autoscaler_.stop_polling();
  bool is_wanted = true;
  const OwnRemoval removal = removal_while([&] {
    try {
      is_wanted = is_wanted && autoscaler_.has_same_orders({});
      return is_wanted && find_user().empty();
    } catch (const Error& error) {
      // Nobody can use or take back a head that an earlier try has left half deleted.
      const Node* listed = cluster_.find(head_.id);
      if (is_cut_off(error) && listed && listed->state == State::failed) return true;
      throw;
    }
  });
  for (int failures = 0;; sleep_for(back_off(++failures, 2s, 30s))) {
    bool is_gone = false;
    is_wanted = announce();
    autoscaler_.attempt([&] {
      // A try that seemed to fail may have worked, and we need not run on the head.
      is_gone = (failures > 0 && has_head_gone()) ||
                remove_own_head(cluster_, removal, AutoscalerFiles::name);
    });
    // The provider's credentials were needed to the end, and the machine's next user is not to have
    // them.
    if (is_gone && cluster_.spec().on_head && cluster_.can().reuses_machines) {
      autoscaler_.attempt([&] { HeadBundle::remove(cluster_, head_); });
    }
    if (is_gone || !is_wanted) return is_gone;
  }
}

bool Autostop::has_head_gone() {
  if (cluster_.spec().on_head && !cluster_.spec().autoscaler.on_login_node) return false;
  cluster_.list();
  const Node* listed = cluster_.find(head_.id);
  return !listed || is_off(*listed) || instance_of(*listed) != instance_of(head_);
}

/// Who is using the head, in a few words, or nothing.
std::string Autostop::find_user() {
  const Semaphore::Slot turn(autoscaler_.asking);  // Or else our own demand_command would be found.
  return scale::find_user(cluster_, head_);
}

}  // namespace clusterhost::scale
