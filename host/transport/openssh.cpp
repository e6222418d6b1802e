// SSH through the `ssh` program: a control master per node, and a client for each command.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "transport/questions.hpp"
#include "transport/ssh_login.hpp"

namespace clusterhost {
namespace {

using Cause = ConnectionError::Cause;

constexpr int ssh_failed = 255;

/// A client's try for a session. Until the node has answered, what is said may be the client's own.
struct Attempt {
  Sink out(const Sink& next) {
    return [this, next](std::string_view data) {
      if (!std::exchange(has_answered, true)) answered.notify();
      if (next) next(data);
    };
  }
  Sink err(const Sink& next) {
    return [this, next](std::string_view data) {
      if (!has_answered) keep_tail(said, 4096)(data);
      if (next) next(data);
    };
  }

  bool has_answered = false;
  Signal answered;
  std::string said;
  int status = 0;
};

class OpenSsh final : public SshLogin {
 public:
  OpenSsh(const SshTarget& target, const SshSettings& settings, HostKeys& keys)
      : host_(target.host), via_(target.via) {
    if (via_) tunnel_.emplace(via_, 0, settings.hostname, settings.port);
    Pipe out = make_pipe();
    Pipe err = make_pipe();
    std::optional<AskpassServer> askpass;
    if (target.ask) askpass.emplace(control_dir_.path() / "q", target.ask);
    master_.emplace(master_argv(askpass ? askpass->prefix() : Strings(), target, settings, keys),
                    Child::Options{.fds = {-1, out.write.get(), err.write.get()}});
    out.write.close();
    err.write.close();
    master_err_ = std::move(err.read);
    reader_.spawn([this] { drain(master_err_.get(), keep_tail(said_.err, 8192)); });

    try {
      // The user may take their time.
      while (!wait_readable(out.read.get(), 2 * target.timeout + 1s)) {
        if (!askpass || !askpass->was_busy()) throw TimedOut("timed out");
      }
      const Deadline deadline(target.timeout, "timed out");
      if (!read_some(out.read.get()).empty()) {
        keys.verify_pinned();
        said_.err.clear();  // What it said while logging in explains no later loss.
        return;
      }
      said_.status = master_->wait();
      reader_.join();
    } catch (const TimedOut& error) {
      said_.err += error.what();
    }
    explain_failure(target, settings, keys);
  }

  int run(const std::string& command, const Streams& streams) override {
    Attempt attempt;
    Streams session = streams;
    session.out = attempt.out(streams.out);
    session.err = attempt.err(streams.err);
    Pipe input;
    Tasks halves;
    if (streams.input_fd >= 0) {
      input = make_pipe();
      input.write.set_nonblocking();
      session.input_fd = input.read.get();
      halves.spawn([&] {
        // What a refused client had been given would be lost to the next.
        attempt.answered.wait_until([&] { return attempt.has_answered; });
        drain(streams.input_fd, [&](std::string_view data) { write_all(input.write.get(), data); });
        input.write.close();
      });
    }
    halves.spawn([&] {
      attempt.status = run_process(client({"-T"}, command), session);
      halves.cancel();
    });
    halves.join();
    return outcome(attempt);
  }

  // ssh takes the size and the modes from a terminal, so it is given one of its own.
  int run_on(const std::string& command, const Terminal& terminal) override {
    const Fd keys(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK));
    unlockpt(keys.get());
    const Fd tty(ioctl(keys.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    if (!tty) throw system_failure("cannot make a pseudo-terminal");
    const auto resize = [&](TerminalSize size) {
      const winsize window{static_cast<unsigned short>(size.rows),
                           static_cast<unsigned short>(size.columns)};
      ioctl(keys.get(), TIOCSWINSZ, &window);
    };
    resize(terminal.size);
    Pipe out = make_pipe();
    Pipe err = make_pipe();
    Strings argv = client({"-tt", "-enone"}, command);
    argv.insert(argv.begin(), {"env", "TERM=" + terminal.name});
    Child child(argv, {.fds = {tty.get(), out.write.get(), err.write.get()}});
    out.write.close();
    err.write.close();
    Attempt attempt;
    Tasks user;
    user.spawn([&] {
      attempt.answered.wait_until([&] { return attempt.has_answered; });
      drain(terminal.input_fd, [&](std::string_view data) { write_all(keys.get(), data); });
    });
    user.spawn([&] {
      for (TerminalSize size = terminal.size;; child.signal(SIGWINCH)) {
        resize(size = terminal.wait_for_resize(size));
      }
    });
    Tasks readers;
    readers.spawn([&] { drain(out.read.get(), attempt.out(terminal.output)); });
    readers.spawn([&] { drain(err.read.get(), attempt.err({})); });
    readers.join();
    attempt.status = child.wait();
    return outcome(attempt);
  }

  void forward(int socket, const std::string& host, int port) override {
    Output output;
    output.status = checked(run_process(client({fmt::format("-W[{}]:{}", host, port)}, ""),
                                        socket_streams(socket, output.err)));
    if (output.status != 0) throw Error(output.complaint());
  }

  bool alive() override { return !master_->exits_within(0ms); }

 private:
  std::string control_option() const {
    return "-S" + without_tokens((control_dir_.path() / "s").string());
  }

  Strings master_argv(Strings argv, const SshTarget& target, const SshSettings& settings,
                      const HostKeys& keys) const {
    keys.make_room_for_pin();
    Strings files;
    for (const auto& file : keys.files()) files.push_back('"' + without_tokens(file) + '"');
    Strings options{
        target.ask ? "BatchMode=no" : "BatchMode=yes", "PasswordAuthentication=no",
        "ControlPersist=no", "ClearAllForwardings=yes", "RemoteCommand=none",
        "ServerAliveInterval=5", "ServerAliveCountMax=4", "LogLevel=INFO",
        fmt::format("ConnectTimeout={}", std::max(target.timeout / 1s, 1L)),
        // Runs once the login is done and the control socket listens.
        "PermitLocalCommand=yes", "LocalCommand=echo ready", "HostKeyAlias=" + keys.name(),
        "UserKnownHostsFile=" + join(files, " "), "CheckHostIP=no", "HashKnownHosts=no",
        "UpdateHostKeys=no",
        keys.from_user() ? "StrictHostKeyChecking=yes" : "StrictHostKeyChecking=accept-new"};
    if (!target.identity.alias.empty()) {
      // A machine that is still installing its keys would ask for a password.
      options.push_back("KbdInteractiveAuthentication=no");
      // The same order as with libssh2, so that every client sees the key that the tag names.
      options.push_back("HostKeyAlgorithms=^ssh-ed25519,ecdsa-sha2-nistp256");
    }
    if (!target.private_key.empty()) {
      options.push_back("IdentityFile=\"" + without_tokens(target.private_key) + '"');
      if (!target.also_own_keys) options.push_back("IdentitiesOnly=yes");
    }
    if (target.private_key.empty() || target.also_own_keys) {
      for (const char* name : {"id_ed25519", "id_ecdsa", "id_rsa"}) {
        const fs::path key = home_dir() / ".ssh" / name;
        if (fs::exists(key))
          options.push_back("IdentityFile=\"" + without_tokens(key.string()) + '"');
      }
    }
    if (tunnel_) {
      options.insert(options.end(), {"HostName=127.0.0.1", "ProxyCommand=none",
                                     fmt::format("Port={}", tunnel_->local_port())});
    } else if (!target.proxy_command.empty()) {
      options.push_back("ProxyCommand=sh -c " +
                        without_tokens(shell_quote(expand_proxy_command(target, settings))));
    }
    options.push_back(fmt::format("Port={}", settings.port));  // The first value given counts.

    for (auto& word : ssh_program()) argv.push_back(std::move(word));
    for (const auto& option : options) argv.push_back("-o" + option);
    argv.insert(argv.end(), {"-l" + settings.user, control_option(), "-MN", "--", host_});
    return argv;
  }

  Strings client(Strings argv, const std::string& command) const {
    // Without its master, a client would connect by itself, unchecked. The proxy prevents that.
    argv.insert(argv.begin(), {"ssh", "-Fnone", "-A", "-oProxyCommand=false", control_option()});
    argv.insert(argv.end(), {"--", "node"});
    if (!command.empty()) argv.push_back(command);
    return argv;
  }

  int outcome(const Attempt& attempt) {
    if (!attempt.has_answered && contains(attempt.said, "Session open refused by peer")) {
      throw SessionRefused(attempt.said);
    }
    return checked(attempt.status);
  }

  int checked(int status) {
    if (status == ssh_failed && master_->exits_within(100ms)) {
      throw ConnectionError(Cause::dropped,
                            fmt::format("lost the connection to {}: {}", host_, said_.complaint()));
    }
    return status;
  }

  [[noreturn]] void explain_failure(const SshTarget& target, const SshSettings& settings,
                                    const HostKeys& keys) const {
    const auto says = [&](const char* words) { return contains(said_.err, words); };
    if (says("Host key verification failed")) keys.mismatch();
    if (says("UNPROTECTED PRIVATE KEY")) {
      throw Error(fmt::format("others can read the SSH key {}", target.private_key),
                  "run chmod 600 on it");
    }
    if (says("Permission denied (")) throw_login_refused(target, settings);
    throw ConnectionError(
        says("connect to host") || says("Could not resolve") ? Cause::no_route : Cause::dropped,
        fmt::format("cannot connect to {}: {}", host_, said_.complaint()));
  }

  std::string host_;
  TransportPtr via_;
  std::optional<PortForward> tunnel_;
  TempDir control_dir_{"/tmp"};  // Not $TMPDIR: a socket's path must be short.
  std::optional<Child> master_;
  Fd master_err_;
  Output said_;
  Tasks reader_;
};

}  // namespace

SshLoginPtr openssh_login(const SshTarget& target, const SshSettings& settings, HostKeys& keys) {
  return std::make_shared<OpenSsh>(target, settings, keys);
}

}  // namespace clusterhost
