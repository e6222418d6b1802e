#include "node/lock.hpp"

#include <unistd.h>

#include <array>

#include "support/log.hpp"

namespace clusterhost {
namespace {

// Needs $dir, $me and $yields. A client that waits holds "queue" shared, which is how a holder that
// yields learns of it, and why that holder does not take the lock back first. Thirty seconds
// without a heartbeat end the script, as the end of its input does at once.
// A client is handed the journal on the head, whose nodes may not be in any listing yet.
constexpr const char* lock_script = R"sh(
(umask 077 && mkdir -p "$dir") && exec 9>>"$dir/lock" 8>>"$dir/queue" || exit
command -v flock >/dev/null || { echo "flock (from util-linux) is not installed on the node" >&2; exit 127; }
heard=$SECONDS
pause() {
  if read -r -t "$1" _; then heard=$SECONDS; elif (($? <= 128 || SECONDS - heard > 30)); then exit 0; fi
}
unwanted() { [[ $yields != yields ]] || { flock -n 8 && flock -u 8; }; }
until unwanted && flock -n 9; do
  [[ $yields == yields ]] || flock -s 8
  read -r holder 2>/dev/null <"$dir/holder" && printf '\nbusy %s\n' "$holder"
  pause 0.1
done
exec 8>>"$dir/queue"
echo "$yields $me" >"$dir/holder"
[[ $yields == yields ]] || for file in "$dir"/launches/*.json; do
  [[ -e $file ]] && printf '\nlaunch %s\n' "$(<"$file")" && rm "$file"
done
printf '\nheld\n'
while unwanted; do pause 0.25; done
echo wanted
while :; do pause 5; done
)sh";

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
    : options_(std::move(options)) {
  const std::string script = fmt::format(
      "dir={}/{} me={} yields={}{}", cluster.node_dir(head), options_.subject,
      shell_quote(who_we_are(options_.purpose)), options_.yields ? "yields" : "stays", lock_script);
  heartbeats_.write.set_nonblocking();
  tasks_.spawn([this] {
    while (write_all(heartbeats_.write.get(), "\n")) sleep_for(5s);
  });
  tasks_.spawn([this, script, host = cluster.reach(head).host] {
    Lines lines([this](std::string_view line) { hear(line); });
    Output output;
    try {
      output.status = host->run(script, {.input_fd = heartbeats_.read.get(),
                                         .out = lines.sink(),
                                         .err = keep_tail(output.err, 4096)});
      lost_ = output.complaint();
    } catch (const Error& error) {
      lost_ = error.what();
    }
    changed_.notify();
    if (held_ && options_.on_change) options_.on_change();
  });

  const auto start = Clock::now();
  for (bool told = false; !held_; changed_.wait_for(1s)) {
    if (!lost_.empty()) throw Error("cannot lock the cluster on its head: " + lost_);
    const auto waited = Clock::now() - start;
    if (holder_.empty() && waited > 2min)
      throw Error("cannot lock the cluster: the head is silent");
    if (holder_.empty()) continue;
    if (options_.on_wait) options_.on_wait();
    if (waited >= (holder_yields_ && !options_.yields ? std::max<Duration>(options_.patience, 1min)
                                                      : options_.patience)) {
      throw ClusterBusy("the cluster is held by " + holder_,
                        "run again when that has finished, or wait with --lock-timeout SECONDS");
    }
    if (!holder_yields_ && !std::exchange(told, true)) {
      log::info("waiting for the cluster, which is held by {}", holder_);
    }
  }
  for (const auto& entry : launches_) cluster.inventory().adopt(entry);
}

void HeadLock::hear(std::string_view line) {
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
  if (!cluster.can().find || cluster.spec().on_head) return;
  std::string files;
  for (const auto& [name, text] : cluster.inventory().journal()) {
    files += shell_join({"leave", name, text}) + "\n";
  }
  if (files.empty()) return;
  cluster.reach(head).host->check(
      "note the launches on the head",
      fmt::format(R"sh(umask 077; mkdir -p {0}/launches && cd {0}/launches || exit
leave() {{ printf %s "$2" >draft && mv draft "$1" || exit; }}
{1})sh",
                  cluster.node_dir(head), files));
}

}  // namespace clusterhost
