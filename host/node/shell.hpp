// Running the user's commands on a node.
#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

struct Environment {
  std::map<std::string, std::string> variables;
  Strings files;  ///< Bash, from the node's home. Those that exist are read after the variables.
  /// The node's directory, from its home. The command gets the `envs` and `secrets` that are stored
  /// there, and secrets are masked in its output before that leaves the node.
  std::string node_dir;
  /// The `envs` that the file has now. They replace stored values, unless a flag gave those.
  std::map<std::string, std::string> from_file;
  std::string lent_file;  ///< See `with_lent_variables`.
  Strings required;       ///< The command is not run if one of these has no value.
  bool masks_output = true;
  bool is_for_ray = true;  ///< As under Ray, it gets one OpenMP thread and no warnings of Python's.
};

/// What every command on `node` gets.
Environment node_environment(const Cluster& cluster, const Node& node,
                             const std::optional<Node>& head);

/// Bash that runs `command`, unchanged, in a shell of its own. With `login` that shell has read the
/// user's start-up files as an interactive one, as under Ray, but whatever they print is hidden.
std::string user_shell(const std::string& command, const Environment& environment,
                       bool login = true);

/// Masks the node's secrets in all that `script` prints. It gets no variables.
std::string masked(const std::string& script, const std::string& node_dir);

/// Bash that ends the process groups whose command lines hold `marker`.
std::string stop_marked_script(const std::string& marker);

/// Runs a script, and stops it on the node if the task is cancelled.
int run_interruptibly(Transport& node, const std::string& script, const Streams& streams);
/// The same for one that only reads a log, which the autoscaler is not to take for use of the node.
int watch_interruptibly(Transport& node, const std::string& script, const Streams& streams);
/// Like `watch_interruptibly`, but through Transport::ask. For a command that is run again and
/// again.
Output ask_interruptibly(Transport& node, const std::string& script);

inline constexpr auto heartbeat_interval = 5s;
/// Runs a script that sources lease.sh. It ends soon after we do, or fall silent.
int run_leased(Transport& node, const ScriptCall& call, Streams streams);

/// What a script has said through say.sh, by key.
std::map<std::string, Strings> parse_answers(const std::string& output);

}  // namespace clusterhost
