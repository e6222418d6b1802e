#include "scale/autostop.hpp"

#include <algorithm>

#include "node/shell.hpp"
#include "plan/plan.hpp"
#include "scale/scripts.hpp"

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

std::string find_user(Cluster& cluster, const Node& head) {
  const ScriptCall call{scripts::find_user,
                        {cluster.can().shares_computer || cluster.can().shares_hosts ? "yes" : ""}};
  return join(parse_answers(cluster.reach(head).host->check("see who is logged in", call))["user"],
              "");
}

std::string why_never_stopped(const Cluster& cluster) {
  const auto head = cluster.head();
  if (!head || !cluster.spec().autoscaler.stops_when_idle) return {};
  const std::string why = why_unstoppable(cluster.can(), *head);
  return why.empty() ? why : "the head has to keep running, since " + why;
}

void IdleClock::note(std::string work, const Load& load) {
  work_ = std::move(work);
  if (!work_.empty()) restart();
  // Ray also knows of work that came and went between two looks.
  for (const auto& node : load.ray_nodes) {
    if (!node.alive) continue;
    const std::chrono::duration<double> idle(node.idle_seconds.value_or(0));
    used_at_ = std::max(used_at_, Clock::now() - std::chrono::round<Duration>(idle));
  }
}

IdleClock::Reading IdleClock::read(const Cluster& cluster,
                                   const std::function<std::string()>& user) {
  if (const std::string why = why_never_stopped(cluster); !why.empty()) {
    return {.outlook = "never: " + why};
  }
  if (const std::string use = work_.empty() ? user() : work_; !use.empty()) {
    restart();
    return {.outlook = "not while " + use};
  }
  const double left = cluster.spec().autoscaler.idle_down_minutes.value() * 60 -
                      std::chrono::duration<double>(Clock::now() - used_at_).count();
  return {left <= 0, fmt::format("in {:.0f} s", std::max(left, 0.0))};
}

}  // namespace clusterhost::scale
