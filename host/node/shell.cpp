#include "node/shell.hpp"

#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

// Descriptor 5 is the real standard error, since an interactive bash without a terminal complains
// on its own. Descriptor 6 proves that no start-up file ended or replaced the shell, which would
// otherwise look like success. The command comes in the environment, which other users cannot read.
constexpr const char* login_shell = R"sh(
clusterhost_command=$CLUSTERHOST_COMMAND; unset CLUSTERHOST_COMMAND
{
  . /etc/profile
  for profile in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $profile ]]; then . "$profile"; break; fi
  done
  . ~/.bashrc
} </dev/null >/dev/null 5>&- 6>&-
export OMP_NUM_THREADS=1 PYTHONWARNINGS=ignore
echo started >&6
(exec 2>&5 5>&- 6>&-; eval "$clusterhost_command"))sh";

}  // namespace

Environment node_environment(const Node& node, const std::optional<Node>& head) {
  const std::string head_ip = head ? head->internal_ip : "";
  return {{"CLUSTERHOST_NODE_ID", node.id},
          {"CLUSTERHOST_NODE_IP", node.internal_ip},
          {"CLUSTERHOST_HEAD_IP", head_ip},
          {"RAY_HEAD_IP", head_ip}};
}

std::string user_shell(const std::string& command, const Environment& environment, bool login) {
  std::string text = "PATH=~/.clusterhost/bin:$PATH; ";  // Where a bundle puts this program.
  for (const auto& [name, value] : environment) {
    text += fmt::format("export {}={}; ", name, shell_quote(value));
  }
  text = shell_quote(text + command);
  if (!login) {
    return fmt::format(
        R"(CLUSTERHOST_COMMAND={} bash --norc -c 'eval "$CLUSTERHOST_COMMAND"'; exit)", text);
  }
  return fmt::format(R"sh({{
  started=$(CLUSTERHOST_COMMAND={} exec bash --login --noprofile --norc -i -c {} 6>&1 >&4 4>&- 5>&2 2>/dev/null)
}} 4>&1
status=$?
[[ $started ]] && exit "$status"
echo "the shell's start-up files (~/.profile, ~/.bashrc) ended it before the command ran" >&2
exit 126)sh",
                     text, shell_quote(login_shell));
}

std::string stop_marked_script(const std::string& marker) {
  // The marker is written in two halves, so that this script does not match itself. BusyBox's
  // grep -F stops at the first NUL, hence -E.
  return fmt::format(R"sh(groups=()
for file in $(grep -lsE -e {}''{} /proc/[0-9]*/cmdline); do
  read -r stat 2>/dev/null <"${{file%cmdline}}stat" && set -- ${{stat##*) }} && (($3 > 1)) && groups+=("-$3")
done
((${{#groups[@]}})) || exit 0
kill -TERM -- "${{groups[@]}}" 2>/dev/null
for _ in {{1..10}}; do kill -0 -- "${{groups[@]}}" 2>/dev/null || exit 0; sleep 0.05; done
kill -KILL -- "${{groups[@]}}" 2>/dev/null
exit 0)sh",
                     marker.substr(0, 1), marker.substr(1));
}

int run_interruptibly(Transport& node, const std::string& script, const Streams& streams) {
  const std::string marker = "clusterhost-command-" + random_token();
  int status = 0;
  Tasks command;
  command.spawn([&] { status = node.run(fmt::format(": {}; {}", marker, script), streams); });
  const auto stop = [&] {
    try {
      const Shield shield(1200ms);
      if (node.alive()) node.capture(stop_marked_script(marker));
    } catch (const Error& error) {
      log::warning("the command may still be running on the node: {}", error.what());
    }
  };
  try {
    command.join();
  } catch (...) {
    stop();
    throw;
  }
  return status;
}

}  // namespace clusterhost
