#pragma once

#include <clusterhost/provider.hpp>
#include <memory>

#include "support/process.hpp"

namespace clusterhost {

using sdk::ScriptCall;
using sdk::shell_quote;

/// The node could not be reached, or was lost. This says nothing about whether it is alive.
class ConnectionError : public Error {
 public:
  enum class Cause {
    no_route,  ///< Nothing answered at its address; another way in might work.
    dropped,   ///< It answered and then hung up or fell silent.
    login,     ///< It refused the key.
    host_key,  ///< It is not the machine that we met before. Never retried.
  };

  ConnectionError(Cause cause, std::string message, std::string hint = {})
      : Error(std::move(message), std::move(hint)), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// Whether the connection broke or was not answered, as opposed to being turned away.
bool is_cut_off(const Error& error);

/// How the keeper of connections knows one. Empty for one that it does not have.
struct KeptName {
  std::string key;
  std::string handle;
};

/// A way to run bash scripts on one node. Any number of tasks may use it at once.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Returns the script's status, or 128 plus the signal that killed it. If cancelled, it closes
  /// the script's streams, which does not stop a script that ignores them.
  virtual int run(const std::string& script, const Streams& streams) = 0;
  /// The same on a pseudo-terminal that is tied to the user's.
  virtual int run_on_terminal(const std::string& script) = 0;
  /// Joins a non-blocking `socket` to a TCP port as the node sees it, until both ends are done.
  virtual void forward(int socket, const std::string& host, int port);
  /// False once the connection is known to be lost.
  virtual bool alive() { return true; }
  /// Of the connection that `forward` uses.
  virtual KeptName kept_name() const { return {}; }
  /// No later command is to use this connection.
  virtual void retire() {}

  /// Runs a script of our own by the quickest way. It gets no input, must leave nothing behind
  /// that holds its output, and is neither limited in size nor shown in process lists.
  virtual Output ask(const std::string& script);
  /// Like `ask`, for a script that has input or takes long. It may run in a subshell, so it must
  /// not use $$, wait for the end of its input, or leave anything behind that reads it.
  virtual int converse(const std::string& script, Streams streams);

  /// `run` for a script from a file, which is not shown in process lists.
  virtual int run_script(const ScriptCall& call, Streams streams);

  Output capture(const std::string& script, std::string input = {});
  /// Returns the output of `ask`. Throws "cannot `what`" if it fails, or takes over two minutes.
  std::string check(const std::string& what, const std::string& script);
  std::string check(const std::string& what, const ScriptCall& call);
};

using TransportPtr = std::shared_ptr<Transport>;

/// Runs scripts as `argv bash -c SCRIPT` on this computer.
TransportPtr argv_transport(Strings argv);

/// Runs `wrap(script, on_terminal)` on `inner` in place of each script.
TransportPtr wrapped_transport(TransportPtr inner,
                               std::function<std::string(const std::string&, bool)> wrap);
/// Runs `prelude` before each script, in the same shell.
TransportPtr with_prelude(TransportPtr inner, const std::string& prelude);

/// Bash that runs a `sized` script from its input, with the rest of that input. Such a script is
/// neither limited in size nor shown in process lists. Given the size, bash reads it in one call.
inline const std::string run_input =
    R"(read -r script && LC_ALL=C read -r -N "$script" script && eval "$script")";
std::string sized(const std::string& script);

/// The words that run `script` in the home directory, after `prefix`.
Strings bash_argv(const std::string& script, Strings prefix = {});
/// `words` as a command for any POSIX shell.
std::string shell_join(const Strings& words);

/// Streams that read from `socket` and write to it, and keep the end of standard error in `err`.
Streams socket_streams(int socket, std::string& err);

/// Whether this computer has the address.
bool is_own_address(const std::string& address);

/// Runs `argv` on the user's own standard streams.
int run_on_our_terminal(const Strings& argv);

/// Listens on a loopback port, and joins each connection to a port as a node sees it.
class PortForward {
 public:
  /// With `local_port` 0, any free port is taken.
  PortForward(TransportPtr node, int local_port, std::string host, int port);
  int local_port() const { return local_port_; }

 private:
  Fd listener_;
  int local_port_;
  Tasks tasks_;
};

}  // namespace clusterhost
