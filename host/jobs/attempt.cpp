#include "jobs/attempt.hpp"

#include "node/container.hpp"
#include "node/record.hpp"
#include "node/shell.hpp"
#include "support/digest.hpp"

namespace clusterhost::jobs {
namespace {

// The keeper holds the lock for as long as it lives. The command gets a process group of its own,
// so that a `kill 0` in it spares the keeper. Its status goes over blanks, as the disk may be full.
constexpr const char* keeper = R"sh(set -m
(cd && exec bash --norc "$OLDPWD/command") >>output 2>&1 9>&- &
set +m; wait $!
printf %s $? 1<>status)sh";

// `output` is made once, under the lock, which is what keeps an attempt from running twice.
// The output is read after the look at the lock, so that none is missed.
constexpr const char* follower = R"sh(mkdir -p {dir} && cd {dir} || exit
for tool in flock setsid; do
  command -v $tool >/dev/null && continue
  echo {mark}"a job needs $tool (from util-linux) where it runs; put it in the image"
  echo {mark} 127 >&2
  exit
done
if [[ ! -e output ]]; then (
  exec 9>>lock && flock 9 || exit
  [[ -e output ]] && exit
  (umask 077; printf '%s\n' {command} >command && echo '   ' >status && : >output) || exit
  setsid bash --norc -c {keeper} </dev/null &>/dev/null &
) || exit; fi
offset={offset}
printf %s {mark}
while :; do
  flock -sn lock true; busy=$?
  size=$(wc -c <output) || exit
  if ((size > offset)); then
    tail -c "+$((offset + 1))" output 2>/dev/null | head -c "$((size - offset))" || exit
    offset=$size
  fi
  ((busy == 0)) && break
  read -r -t 0.25; (($? > 128)) || exit
done
printf '\n%s %s\n' {mark} "$(cat status 2>/dev/null)" >&2)sh";

/// A container that has died, or that was restarted on a blank disk, took the attempt with it.
bool is_still_set_up(Cluster& cluster, const Node& head) {
  if (cluster.can().self_setup) return true;
  const Probe probe = probe_node(cluster, head);
  return probe.record && (probe.container_runs || !recipe_of(cluster.spec(), head).container);
}

}  // namespace

std::optional<int> follow_attempt(Cluster& cluster, const Node& head, const Job& job,
                                  const std::string& command, std::uintmax_t offset,
                                  const Sink& output) {
  if (!is_still_set_up(cluster, head)) return std::nullopt;
  Environment environment = node_environment(head, head);
  environment["CLUSTERHOST_JOB_ID"] = std::to_string(job.id);
  environment["CLUSTERHOST_JOB_NAME"] = job.name;
  environment["CLUSTERHOST_JOB_ATTEMPT"] = std::to_string(job.attempt);
  // It tells our words from whatever the node's start-up files print.
  const std::string mark = random_token();
  const std::string script = fmt::format(
      follower, fmt::arg("dir", fmt::format("{}/attempt-{}", cluster.node_dir(head), job.attempt)),
      fmt::arg("command", shell_quote(user_shell(command, environment))),
      fmt::arg("keeper", shell_quote(keeper)), fmt::arg("offset", offset), fmt::arg("mark", mark));

  std::string before;
  bool has_begun = false;
  const auto take = [&](std::string_view data) {
    if (has_begun) return output(data);
    const auto at = (before += data).find(mark);
    has_begun = at != std::string::npos;
    if (has_begun) output(std::string_view(before).substr(at + mark.size()));
  };
  Output said;
  said.status = workplace(cluster, head)
                    ->run(run_input, {.input = sized(script),
                                      .hold_input = true,
                                      .out = take,
                                      .err = keep_tail(said.err, 4096)});
  const auto at = said.err.rfind(mark);
  if (said.status != 0 || at == std::string::npos) throw Error(said.complaint());
  const std::string status(trim(std::string_view(said.err).substr(at + mark.size())));
  return status.empty() ? std::nullopt : std::optional(std::stoi(status));
}

}  // namespace clusterhost::jobs
