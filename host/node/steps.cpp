#include "node/steps.hpp"

#include <clusterhost/wire.hpp>

#include "node/container.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

constexpr const char* container_marker = "clusterhost-step";
constexpr std::string_view begins = "clusterhost-begins";
constexpr std::string_view fails = "clusterhost-fails ";
constexpr std::string_view ends = "clusterhost-ends";

// Needs $dir, $verbose and end_in_container. A step leads its own process group, which is noted
// with its start time so that a reused id is never signalled. Only this script writes to its
// standard output, so no command can forge a report.
constexpr const char* runner = R"sh(
[[ -d $dir ]] || (umask 077 && mkdir -p "$dir") || exit
command -v flock >/dev/null || { echo "flock (from util-linux) is not installed on the node" >&2; exit 127; }
read -r boot </proc/sys/kernel/random/boot_id
birth() { born=; read -r stat 2>/dev/null <"/proc/$1/stat" && set -- ${stat##*) } && born=${20}; }
end_step() {
  local group when booted
  read -r group booted when 2>/dev/null <"$dir/step" && [[ $booted == "$boot" ]] || return 0
  birth "$group"
  if [[ ! $born || $born == "$when" ]] && kill -TERM -- "-$group" 2>/dev/null; then
    for _ in {1..100}; do kill -0 -- "-$group" 2>/dev/null || break; sleep 0.05; done
    kill -KILL -- "-$group" 2>/dev/null
  fi
  end_in_container </dev/null >/dev/null 2>&1
  : >"$dir/step"
}
exec 9>>"$dir/steps.lock" 8<&0 </dev/null || exit
until end_step; flock -n 9; do sleep 0.1; done

trap 'trap "" TERM HUP INT PIPE; end_step; exit 143' TERM HUP INT PIPE
{ read -r -u 8 _; kill -TERM $$; } >/dev/null 2>&1 9>&- &
trap "kill $! 2>/dev/null" EXIT
set -m

save() { printf '%s\n' "$1" >"$dir/record.new" && mv "$dir/record.new" "$dir/record" || exit; }
step() {
  printf '\nclusterhost-begins\n'
  printf '\n--- %(%F %T)T %s\n' -1 "$1" >>"$dir/log" || exit
  local from status
  [[ ! $verbose ]] || from=$(($(wc -c <"$dir/log") + 1))
  (eval "$2") </dev/null >>"$dir/log" 2>&1 8<&- 9>&- &
  birth $!
  echo "$! $boot $born" >"$dir/step"
  wait $! 2>/dev/null
  status=$?
  : >"$dir/step"
  if ((status)); then
    echo "--- failed with exit status $status" >>"$dir/log"
    echo "clusterhost-fails $status"
    tail -c 8000 "$dir/log" >&2
    exit 0
  fi
  [[ ! $verbose ]] || tail -c "+$from" "$dir/log" >&2
  [[ ! $3 ]] || printf '%s\n' "$3" >>"$dir/record" || exit
}
)sh";

/// What the log has before a step's output.
std::string heading(const Step& step) { return step.title + ": " + step.command; }

std::string steps_script(const Cluster& cluster, const Node& node, const NodeRecord* record,
                         const std::vector<Step>& steps) {
  const auto& container = recipe_of(cluster.spec(), node).container;
  std::string script = fmt::format(
      "dir={} verbose={}\nend_in_container() {{ {}; }}\n{}", cluster.node_dir(node),
      log::verbose() ? "1" : "",
      container ? in_container(*container, stop_marked_script(container_marker)) : ":", runner);
  if (record) script += shell_join({"save", record->to_line()}) + "\n";
  for (const auto& step : steps) {
    const std::string entry =
        step.list.empty() ? "" : sdk::to_text(Json::array({step.list, step.command}));
    script += shell_join({"step", heading(step), step.script, entry}) + "\n";
  }
  return script + fmt::format("printf '\\n{}\\n'", ends);
}

Error step_failure(const Step& step, std::string_view status, std::string log_end) {
  constexpr std::ptrdiff_t shown = 15;
  Error error(fmt::format("{} failed with exit status {}", step.title, status));
  error.add_context("command: " + join(split(trim(step.command), '\n'), "\n    "));
  if (const auto at = log_end.rfind(heading(step) + "\n"); at != std::string::npos) {
    log_end.erase(0, at + heading(step).size());
  }
  Strings lines = split(log_end, '\n');
  if (!lines.empty()) lines.pop_back();  // Our own note of the status.
  for (auto line = lines.end() - std::min(std::ssize(lines), shown); line != lines.end(); ++line) {
    // Of a progress bar, only its last state.
    const std::string_view text =
        std::string_view(*line).substr(0, line->find_last_not_of('\r') + 1);
    error.add_context("| " + std::string(text.substr(text.rfind('\r') + 1, 400)));
  }
  return error;
}

}  // namespace

Step command_step(const Command& command, const std::string& list, const Environment& environment,
                  bool login, const std::optional<Container>& container) {
  std::string script = user_shell(command.text, environment, login);
  if (container) {
    // The engine closes a command's output when it returns, which would kill the daemons that it
    // started; so they get a file.
    const std::string inside = fmt::format(
        R"sh(: {}; out=$(mktemp) || exit; ({}) >"$out" 2>&1; status=$?; cat "$out"; rm "$out"; exit $status)sh",
        container_marker, run_input);
    script = fmt::format("printf %s {} | {}", shell_quote(sized("exec </dev/null; " + script)),
                         in_container(*container, inside));
  }
  return {command.key, command.text, std::move(script), list};
}

void run_steps(Cluster& cluster, const Node& node, const NodeRecord* record,
               const std::vector<Step>& steps) {
  const std::string label = label_of(node);
  std::size_t begun = 0;
  std::string failed_status;
  bool ended = false;
  Signal advanced;
  Lines reports([&](std::string_view line) {
    if (line == begins && begun < steps.size()) {
      const Step& step = steps[begun++];
      log::progress(label, fmt::format("{}: {}", step.title, abbreviate(step.command, 60)));
      advanced.notify();
    }
    if (line.starts_with(fails) && begun > 0) failed_status = line.substr(fails.size());
    if (line == ends) ended = true;
  });
  Output output;
  Lines printed([&](std::string_view line) {
    if (failed_status.empty()) log::debug("{} | {}", label, line);
  });
  const Streams streams{.input = sized(steps_script(cluster, node, record, steps)),
                        .hold_input = true,
                        .out = reports.sink(),
                        .err = [&](std::string_view data) {
                          keep_tail(output.err, 8000)(data);
                          printed.feed(data);
                        }};

  const TransportPtr host = cluster.reach(node).host;
  Tasks tasks;
  tasks.spawn([&] {
    output.status = host->run(run_input, streams);
    tasks.cancel();
  });
  tasks.spawn([&] {
    const auto limit = cluster.spec().command_timeout;
    while (advanced.wait_for(begun == 0 ? 2min : limit)) {
    }
    if (begun == 0) throw Error("an earlier run's command is still running on the node");
    throw Error(fmt::format("{} did not finish in {} s, and was stopped: {}",
                            steps[begun - 1].title, limit.count(), steps[begun - 1].command),
                "raise command_timeout_s, or start a lasting process in the background with &");
  });
  tasks.join();

  if (!failed_status.empty()) throw step_failure(steps[begun - 1], failed_status, output.err);
  if (!ended) {
    throw Error(fmt::format("{} was cut short: {}", begun > 0 ? steps[begun - 1].title : "setup",
                            output.complaint()));
  }
}

std::string read_log_script(const Cluster& cluster, const Node& node, int lines, bool follow) {
  return fmt::format("log={}/log; [[ -e $log ]] || exit 0; tail -n {} {} \"$log\"; exit",
                     cluster.node_dir(node), lines > 0 ? std::to_string(lines) : "+1",
                     follow ? "-f" : "");
}

}  // namespace clusterhost
