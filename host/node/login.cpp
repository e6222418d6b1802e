#include "node/login.hpp"

#include "support/log.hpp"
#include "transport/prefix.hpp"

namespace clusterhost {

Route await_login(Cluster& cluster, const Node& node, Clock::time_point deadline,
                  const std::function<void()>& look) {
  using Cause = ConnectionError::Cause;
  // sshd answers a little before a new machine has installed its keys.
  std::optional<Clock::time_point> refused_until;
  for (int retry = 1;; ++retry) {
    try {
      Route route = cluster.reach(node);
      // A prefix has no login. Only a command shows whether it lets us in.
      if (route.prefix && route.prefix->last != PrefixState::Last::answered) {
        look ? look() : void(route.host->check("run a command", ":"));
      }
      return route;
    } catch (const NotYet& error) {
      if (Clock::now() >= deadline) throw;
      log::progress(label_of(node), fmt::format("waiting ({})", abbreviate(error.what(), 120)));
    } catch (const RefusedByHop&) {
      throw;
    } catch (const ConnectionError& error) {
      if (cluster.can().reuses_machines) throw;  // It booted long ago.
      if (error.cause() == Cause::login && !refused_until) refused_until = Clock::now() + 90s;
      // Keys that are given at launch may be installed only after the user's own boot scripts.
      if (refused_until && Clock::now() >= *refused_until && cluster.can().public_keys) {
        log::warning("{}: {}\nstill waiting, since its boot scripts may yet install the key",
                     label_of(node), error.describe());
        refused_until = Clock::time_point::max();
      }
      if (error.cause() == Cause::host_key ||
          Clock::now() >= std::min(deadline, refused_until.value_or(deadline))) {
        throw;
      }
      log::progress(label_of(node),
                    fmt::format("waiting for SSH ({})", abbreviate(error.what(), 120)));
    }
    sleep_for(back_off(retry, 200ms, 2s));
  }
}

}  // namespace clusterhost
