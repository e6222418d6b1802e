#include "bundle/service.hpp"

#include "node/shell.hpp"

namespace clusterhost {
namespace {

// A process is known by its id, its start time and the boot, since ids are used again. A lock held
// by the service would be simpler, but all that it starts would inherit that.
constexpr const char* functions = R"sh(
identify() {
  local pid=$1 stat boot
  read -r stat 2>/dev/null <"/proc/$pid/stat" || return
  read -r boot </proc/sys/kernel/random/boot_id
  set -- ${stat##*) }
  [[ $1 != Z ]] && echo "$pid $3 ${20} $boot"
}
lives() {
  local record
  read -r record 2>/dev/null <"$1" && [[ $(identify "${record%% *}") == "$record" ]]
}
signal() {
  local role group
  for role in supervisor process; do
    lives $role && read -r _ group _ <$role && kill -s "$1" -- "-$group" 2>/dev/null && return
  done
}
end() {
  local try
  signal TERM
  for try in {1..300}; do
    lives supervisor || lives process || return 0
    ((try < 200)) || signal KILL
    sleep 0.05
  done
  echo 'it does not end' >&2
  return 1
}
lock() { exec 9>>lock && flock 9; }
begin() {
  local try
  end || return
  rm -f supervisor process restarts
  [[ ! -f log ]] || (($(wc -c <log) < 10000000)) || mv -f log log.old
  setsid bash --norc "$PWD/run" supervise </dev/null >>log 2>&1 9>&- &
  for try in {1..1000}; do [[ -s process ]] && return; sleep 0.01; done
  tail -n 5 log >&2
  return 1
}
)sh";

// The end of the service's `run` file. Without arguments it revives the service, as cron asks.
constexpr const char* supervisor = R"sh(
cd "${0%/*}" || exit
if [[ $1 != supervise ]]; then
  ulimit -S -x "$(<mark)"
  lock && [[ -e run ]] && { lives supervisor || begin; }
  exit
fi
identify $$ >supervisor
delay=1
for ((restarts = 1; ; restarts++)); do
  started=$SECONDS
  (pid=$BASHPID; identify $pid >process; cd; exec "${command[@]}") && exit
  status=$?
  ((SECONDS - started < 60)) || delay=1
  echo "clusterhost ended with status $status; starting it again in $delay s"
  echo $restarts >restarts
  sleep $delay
  delay=$((delay < 30 ? delay * 2 : 60))
done
)sh";

constexpr const char* add_to_cron = R"sh(
if type crontab &>/dev/null; then
  line="@reboot bash $(printf %q "$PWD/run")"
  { crontab -l 2>/dev/null | grep -vxF -e "$line"; echo "$line"; } >cron && crontab cron ||
    { rm -f cron; echo 'cron refuses, so a reboot will not start it again' >>log; }
fi
)sh";

constexpr const char* remove_from_cron = R"sh(
if [[ -e cron ]]; then
  crontab -l | grep -vxF -e "$(tail -n 1 cron)" >cron.rest
  crontab cron.rest && rm -f cron cron.rest
fi
)sh";

}  // namespace

Service::Service(Cluster& cluster, const Node& node, const std::string& name)
    : host_(cluster.reach(node).host),
      name_(name),
      dir_(cluster.node_dir(node) + "/services/" + name),
      shares_computer_(cluster.can().shares_computer) {}

std::string Service::run(const std::string& what, const std::string& script) {
  const Strings lines =
      split(host_->check(fmt::format("{} the {}", what, name_), functions + script), '\n');
  return lines.empty() ? "" : lines.back();
}

bool Service::start(const Bundle& bundle, const Options& options) {
  const bool at_boot = options.at_boot && !shares_computer_;
  Strings command{bundle.program()};
  command.insert(command.end(), options.arguments.begin(), options.arguments.end());
  // In braces, so that bash has read it all before the file can be replaced.
  const std::string file =
      fmt::format("# Written by clusterhost (version 1){}.\n{{\ncommand=({}){}{}}}",
                  at_boot ? ", and run at boot" : "", shell_join(command), functions, supervisor);
  return run("start", fmt::format(R"sh(mkdir -p {0} && cd {0} && lock || exit
file={1}
lives supervisor && [[ $(<run) == "$file" && $(<mark) == "$(ulimit -S -x)" ]] && exit
end && ln -sfn {2} bundle && ulimit -S -x >mark || exit
printf '%s\n' "$file" >run.new && mv -f run.new run || exit
{3}begin && echo && echo started)sh",
                                  dir_, shell_quote(file), shell_join({bundle.dir}),
                                  at_boot ? add_to_cron : remove_from_cron)) == "started";
}

void Service::revive() {
  run("start", fmt::format("[[ ! -e {0}/run ]] || exec bash --norc {0}/run", dir_));
}

void Service::stop() {
  run("stop",
      fmt::format("[[ -d {0} ]] || exit 0\ncd {0} && lock && rm -f run bundle || exit{1}end", dir_,
                  remove_from_cron));
}

Service::Status Service::status() {
  const Strings words = split(run("look at", fmt::format(R"sh(cd {} 2>/dev/null || exit 0
echo; [[ -e run ]]; printf '%s ' $?; lives supervisor; echo "$? 0$(cat restarts 2>/dev/null)")sh",
                                                         dir_)),
                              ' ');
  if (words.size() != 3) return {};
  return {words[0] == "0", words[1] == "0", std::atoi(words[2].c_str())};
}

void Service::read_log(int lines, bool follow, const Sink& sink) {
  Output output;
  output.status = run_interruptibly(
      *host_, fmt::format("tail -n {} {} {}/log; exit", lines, follow ? "-F" : "", dir_),
      {.out = sink, .err = keep_tail(output.err, 4096)});
  if (output.status == 0) return;
  throw Error(fmt::format("cannot read the log of the {}: {}", name_, output.complaint()));
}

}  // namespace clusterhost
