#include "node/lock.hpp"

#include <unistd.h>

#include <array>

#include "node/scripts.hpp"
#include "node/shell.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

constexpr auto lease = 30s;  // As in lock.sh.

/// Unlike Clock, it runs on while this computer sleeps, as the head's does.
Duration since_boot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return Duration(now.tv_sec * 1000 + now.tv_nsec / 1'000'000);
}

std::string who_we_are(const std::string& purpose) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::array<char, 32> since{};
  const std::time_t now = time(nullptr);
  strftime(since.data(), since.size(), "%F %T UTC", gmtime(&now));
  const std::string user = environment("USER");
  return fmt::format("`clusterhost {}` by {}@{} (pid {}) since {}", purpose,
                     user.empty() ? fmt::format("uid-{}", getuid()) : user, host.data(), getpid(),
                     since.data());
}

}  // namespace

HeadLock::HeadLock(Cluster& cluster, const Node& head, Options options)
    : options_(std::move(options)), last_heard_(since_boot()) {
  const ScriptCall call{scripts::lock,
                        {cluster.relative_node_dir(head) + "/" + options_.subject,
                         options_.yields ? "yields" : "stays", who_we_are(options_.purpose)}};
  heartbeats_.write.set_nonblocking();
  tasks_.spawn([this, call, host = cluster.reach(head).host] {
    Lines lines([this](std::string_view line) { hear(line); });
    Output output;
    try {
      output.status = host->run_script(call, {.input_fd = heartbeats_.read.get(),
                                              .out = lines.sink(),
                                              .err = keep_tail(output.err, 4096)});
      lose(output.complaint());
    } catch (const Error& error) {
      lose(error.what());
    }
  });
  tasks_.spawn([this] {
    for (; lost().empty(); sleep_for(heartbeat_interval)) beat();
    lose(lost());
  });

  const auto start = Clock::now();
  for (bool told = false; !held_; changed_.wait_for(1s)) {
    if (!lost_.empty())
      throw Error("cannot lock the cluster on its head: " + lost_,
                  "check that the head has flock and a home that can be written, and run the "
                  "command again");
    const auto waited = Clock::now() - start;
    if (holder_.empty() && waited > 2min)
      throw Error("cannot lock the cluster: the head is silent",
                  "check whether it is overloaded, and run the command again");
    if (holder_.empty()) continue;
    if (options_.on_wait) options_.on_wait();
    if (waited >= (holder_yields_ && !options_.yields ? std::max<Duration>(options_.patience, 1min)
                                                      : options_.patience)) {
      throw ClusterBusy("the cluster is held by " + holder_,
                        "run again when that has finished, or wait with --lock-timeout SECONDS");
    }
    if ((!holder_yields_ || waited > 5s) && !std::exchange(told, true)) {
      log::info("waiting for the cluster, which is held by {}", holder_);
    }
  }
  for (const auto& entry : launches_) cluster.inventory().adopt(entry);
}

const std::string& HeadLock::lost() const {
  static const std::string overdue = "the head has not heard from this computer for 30 s";
  return lost_.empty() && held_ && since_boot() - last_heard_ >= lease ? overdue : lost_;
}

bool HeadLock::confirm() {
  const Duration asked = since_boot();
  if (lost().empty()) beat();
  while (lost().empty() && last_heard_ < asked) changed_.wait_for(1s);
  return lost().empty();
}

// The head sends each heartbeat back, so its text is the time.
void HeadLock::beat() {
  write_all(heartbeats_.write.get(), fmt::format("{}\n", since_boot().count()));
}

void HeadLock::lose(const std::string& why) {
  if (!lost_.empty()) return;
  lost_ = lost().empty() ? why : lost();
  heartbeats_.write.close();  // A lock in doubt is given up, so that nobody waits for it.
  changed_.notify();
  if (held_ && options_.on_change) options_.on_change();
}

void HeadLock::hear(std::string_view line) {
  if (line.starts_with("heard ") && lost().empty()) {
    last_heard_ = std::max(last_heard_, Duration(std::atoll(std::string(line.substr(6)).c_str())));
  }
  if (line == "held") held_ = true;
  if (line.starts_with("launch ")) launches_.emplace_back(line.substr(7));
  if (line.starts_with("busy ")) {
    line.remove_prefix(5);
    holder_yields_ = line.starts_with("yields ");
    holder_ = line.substr(line.find(' ') + 1);
  }
  if (line == "wanted") {
    wanted_ = true;
    if (options_.on_change) options_.on_change();
  }
  changed_.notify();
}

void leave_journal(Cluster& cluster, const Node& head) {
  if (cluster.spec().on_head) return;
  ScriptCall call{scripts::leave_journal, {cluster.relative_node_dir(head)}};
  for (const auto& [name, text] : cluster.inventory().journal()) {
    call.arguments.insert(call.arguments.end(), {name, text});
  }
  if (call.arguments.size() > 1)
    cluster.reach(head).host->check("note the launches on the head", call);
}

}  // namespace clusterhost
