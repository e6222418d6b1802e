#include "node/shell.hpp"

#include "node/own_ray.hpp"
#include "node/scripts.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

/// Bash that loads what is stored on the node, and then runs `command`. See load_variables.sh.
std::string with_variables(const std::string& command, const std::string& node_dir,
                           const char* does, const std::string& lent_file = {}) {
  return fmt::format(
      "clusterhost_run={0} clusterhost_given=; [[ ! -e ~/{1}/load ]] || . ~/{1}/load ~/{1} {2} "
      "{3}; "
      "unset clusterhost_is_masked; eval \"$clusterhost_run\"",
      shell_quote(command), node_dir + "/variables", does, shell_quote(lent_file));
}

}  // namespace

std::string masked(const std::string& script, const std::string& node_dir) {
  return with_variables(script, node_dir, "mask");
}

Environment node_environment(const Cluster& cluster, const Node& node,
                             const std::optional<Node>& head) {
  const std::string head_ip = head ? head->internal_ip : "";
  Environment environment{{{"CLUSTERHOST_NODE_ID", node.id},
                           {"CLUSTERHOST_NODE_IP", node.internal_ip},
                           {"CLUSTERHOST_HEAD_IP", head_ip},
                           {"RAY_HEAD_IP", head_ip}}};
  environment.node_dir = cluster.relative_node_dir(node);
  // See prepare_ray.sh.
  if (has_own_ray(cluster))
    environment.files = {cluster.relative_node_dir(node) + "/ray/variables"};
  return environment;
}

std::string user_shell(const std::string& command, const Environment& environment, bool login) {
  std::string text;
  for (const auto& [name, value] : environment.from_file) {
    text += fmt::format("[[ $clusterhost_given == *' {0} '* ]] || export {0}={1}; ", name,
                        shell_quote(value));
  }
  for (const auto& name : environment.required) {
    const std::string complaint = fmt::format(
        "error: {0} is required, and has no value; give --env {0} or --secret {0}", name);
    // Unlike a test of its value, this shows nothing under `set -x`.
    text +=
        fmt::format("[[ -v {} ]] || {{ echo {} >&2; exit 2; }}; ", name, shell_quote(complaint));
  }
  text += "PATH=~/.clusterhost/bin:$PATH; ";  // Where a bundle puts this program.
  for (const auto& [name, value] : environment.variables) {
    text += fmt::format("export {}={}; ", name, shell_quote(value));
  }
  for (const auto& file : environment.files) {
    text += fmt::format("[[ ! -e ~/{0} ]] || . ~/{0}; ", file);
  }
  text += command;
  if (!environment.node_dir.empty()) {
    text = with_variables(text, environment.node_dir, environment.masks_output ? "both" : "export",
                          environment.lent_file);
  }
  if (login) {
    const std::string first = environment.is_for_ray ? "" : "clusterhost_without_ray=yes; ";
    return ScriptCall{scripts::login_shell, {text, first + std::string(scripts::after_login.text)}}
        .text();
  }
  return fmt::format(R"(CLUSTERHOST_COMMAND={} bash --norc -c 'eval "$CLUSTERHOST_COMMAND"'; exit)",
                     shell_quote(text));
}

std::string stop_marked_script(const std::string& marker) {
  return ScriptCall{scripts::stop_marked, {marker.substr(0, 1), marker.substr(1)}}.text();
}

namespace {

/// Calls `start` with the script, marked so that it can be found and ended if the call fails.
void interruptibly(Transport& node, const char* kind, const std::string& script,
                   const std::function<void(const std::string&)>& start) {
  const std::string marker = fmt::format("clusterhost-{}-{}", kind, random_token());
  Tasks command;
  command.spawn([&] { start(fmt::format(": {}; {}", marker, script)); });
  const auto stop = [&] {
    try {
      const Shield shield(1200ms);
      if (node.alive()) node.ask(stop_marked_script(marker));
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
}

}  // namespace

int run_interruptibly(Transport& node, const std::string& script, const Streams& streams) {
  int status = 0;
  interruptibly(node, "command", script,
                [&](const auto& marked) { status = node.run(marked, streams); });
  return status;
}

int watch_interruptibly(Transport& node, const std::string& script, const Streams& streams) {
  int status = 0;
  interruptibly(node, "watch", script,
                [&](const auto& marked) { status = node.run(marked, streams); });
  return status;
}

Output ask_interruptibly(Transport& node, const std::string& script) {
  Output output;
  interruptibly(node, "watch", script, [&](const auto& marked) {
    output = node.ask("exec " + shell_join(bash_argv(marked)));
  });
  return output;
}

int run_leased(Transport& node, const ScriptCall& call, Streams streams) {
  const Pipe heartbeats = make_pipe();
  heartbeats.write.set_nonblocking();
  Tasks beating;
  beating.spawn([&] {
    do sleep_for(heartbeat_interval);
    while (write_all(heartbeats.write.get(), "\n"));
  });
  streams.input_fd = heartbeats.read.get();
  return node.converse(call.text(), std::move(streams));
}

std::map<std::string, Strings> parse_answers(const std::string& output) {
  constexpr std::string_view prefix = "clusterhost ";
  std::map<std::string, Strings> said;
  for (const auto& line : split(output, '\n')) {
    if (!line.starts_with(prefix)) continue;
    const auto space = line.find(' ', prefix.size());
    said[line.substr(prefix.size(), space - prefix.size())].push_back(line.substr(space + 1));
  }
  return said;
}

}  // namespace clusterhost
