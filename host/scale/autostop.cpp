#include "scale/autostop.hpp"

#include <algorithm>

#include "fleet/schedule.hpp"
#include "plan/plan.hpp"
#include "scale/head_bundle.hpp"
#include "scale/users.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::scale {

std::string find_work(const Situation& situation, const Load& load) {
  if (const Demands waiting = load.waiting(); !waiting.empty()) return "work is waiting";
  if (load.drivers > 0) return "a Ray program is running";
  for (const auto& unit : situation.units) {
    if ((unit.hosts.empty() && !unit.working) || unit.idle_seconds || unit.queued) continue;
    return unit.head      ? "the head is busy"
           : unit.booting ? "a worker is booting"
                          : "a worker is busy";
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

void Autostop::note(std::string work, const Load& load) {
  work_ = std::move(work);
  if (!work_.empty()) used_at_ = Clock::now();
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
  if (const std::string use = work_.empty() ? find_user() : work_; !use.empty()) {
    used_at_ = Clock::now();
    outlook = "not while " + use;
    return false;
  }
  // Workers may be many, so all are asked only when the time is up.
  if (!workers_in_use_.empty() || seconds_left() <= 0) look_at_workers();
  outlook = workers_in_use_.empty()
                ? fmt::format("in {:.0f} s", std::max(seconds_left(), 0.0))
                : "not while a command is running on " + label_of(workers_in_use_.front());
  return workers_in_use_.empty() && seconds_left() <= 0;
}

double Autostop::seconds_left() const {
  return cluster_.spec().autoscaler.idle_down_minutes.value() * 60 -
         std::chrono::duration<double>(Clock::now() - used_at_).count();
}

void Autostop::look_at_workers() {
  std::vector<Node> workers = workers_in_use_;
  if (workers.empty())
    std::ranges::copy_if(cluster_.nodes(), std::back_inserter(workers), is_worker);
  WorkerUse use = find_commands(cluster_, workers);
  workers_in_use_ = std::move(use.in_use);
  used_at_ = std::max(used_at_, use.last.value_or(used_at_));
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
  autoscaler_.let_go();
  {
    const Semaphore::Slot turn(autoscaler_.asking);
    const auto is_wanted = [this] {
      look_at_workers();
      return workers_in_use_.empty() && autoscaler_.has_same_orders({});
    };
    if (!remove_own_workers(cluster_, removal_while(is_wanted))) return false;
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
