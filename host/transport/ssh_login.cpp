#include "transport/ssh_login.hpp"

#include <unistd.h>

#include "support/log.hpp"
#include "support/on_exit.hpp"
#include "transport/login_shell.hpp"
#include "transport/multiplexer.hpp"
#include "transport/spare_session.hpp"
#include "transport/standing_shell.hpp"

namespace clusterhost {
namespace {

using Cause = ConnectionError::Cause;

constexpr std::size_t most_logins = 32;
/// With fewer sessions, the lock and other lasting ones might be all that a command waits for.
constexpr std::size_t least_room_to_wait = 5;
constexpr std::size_t longest_command = 30'000;  // libssh2 sends it in one packet.

class LoginsTransport final : public SshSessions {
 public:
  LoginsTransport(SshTarget target, SshSettings settings, HostKeys& keys, bool with_openssh)
      : target_(std::move(target)),
        settings_(std::move(settings)),
        with_openssh_(with_openssh),
        logins_{log_in(keys)},
        keys_(keys) {
    target_.ask = nullptr;  // The command that could ask may not be there for a later login.
  }

  Output ask(const std::string& script) override {
    if (is_multiplexed() || (with_openssh_ && !target_.is_one_of_few)) {
      return Transport::ask(script);
    }
    // Where sessions take turns, the standing shell is free again much sooner than one of them.
    while (with_openssh_ && shell_.is_busy()) {
      try {
        Output output;
        output.status = run_anew(run_input, output.streams(sized(script)), Turn::refuse);
        return output;
      } catch (const SessionRefused&) {
        freed_.wait_until([this] { return !is_full() || !shell_.is_busy(); });
      }
    }
    const OnExit at_end([this] { freed_.notify(); });
    return shell_.capture(script);
  }

  int converse(const std::string& script, Streams streams) override {
    if (!shell_.is_idle()) return Transport::converse(script, std::move(streams));
    const OnExit at_end([this] { freed_.notify(); });
    return shell_.converse(script, streams);
  }

  int run(const std::string& script, const Streams& streams) override {
    if (is_multiplexed()) return multiplexer_.run(script, streams);
    if (script != run_input) return run_anew(script, streams);
    const auto spare = std::move(spare_);
    // It must not cost a further login, which may need the user.
    if (target_.is_one_of_few && !with_openssh_ && logins_.size() == 1) {
      spare_ = std::make_unique<SpareSession>(
          [this](const Streams& later) { return run_anew(run_input, later); });
    }
    return spare && !spare->has_ended() ? spare->run(streams) : run_anew(script, streams);
  }

  int run_on(const std::string& script, const Terminal& terminal) override {
    return on_free_login([&](SshLogin& login) {
      Greeting greeting(Greeting::Stream::out, terminal.output);
      Terminal filtered = terminal;
      filtered.output = [&](std::string_view data) { greeting.feed(data); };
      Tasks patience;
      patience.spawn([&] {
        sleep_for(3s);
        greeting.show();  // It may be a question, which the user can answer.
      });
      const int status = login.run_on(login_command(script, true), filtered);
      if (!greeting.is_over()) throw_not_started(status, greeting.text());
      return status;
    });
  }

  void forward(int socket, const std::string& host, int port) override {
    logins_.front()->ssh->forward(socket, host, port);
  }

  bool alive() override { return logins_.front()->ssh->alive(); }
  void rest() override { multiplexer_.rest(); }

 private:
  struct Login {
    SshLoginPtr ssh;
    std::size_t asked = 0;    ///< For a session, ever.
    std::size_t running = 0;  ///< Sessions.
    std::size_t room = SIZE_MAX;
  };

  /// What to do if sessions take turns and none is free: wait, or throw SessionRefused.
  enum class Turn { await, refuse };

  bool is_multiplexed() { return target_.is_hop && multiplexer_.start(); }

  int run_anew(const std::string& script, const Streams& streams, Turn turn = Turn::await) {
    std::string command = login_command(script);
    Streams session = streams;
    if (command.size() > longest_command) {
      // Its start stays in process lists, where a script may be found by a marker.
      command =
          login_command(fmt::format(": {}; {}", shell_quote(script.substr(0, 1000)), run_input));
      session.input.insert(0, sized(script));
    }
    session.input.insert(0, login_preamble());
    return on_free_login(
        [&](SshLogin& login) { return run_past_start_up(login, command, session); }, turn);
  }

  std::shared_ptr<Login> log_in(HostKeys& keys) {
    const auto start = Clock::now();
    for (int retry = 1;; ++retry) {
      try {
        const auto client = with_openssh_ ? openssh_login : libssh2_login;
        return std::make_shared<Login>(Login{client(target_, settings_, keys)});
      } catch (const SecondFactorWanted&) {
        with_openssh_ = true;
        continue;
      } catch (const ConnectionError& error) {
        // A busy sshd drops new connections at random (MaxStartups).
        if (error.cause() != Cause::dropped || retry > 3 || Clock::now() - start > 3s) throw;
      }
      sleep_for(back_off(retry, 100ms, 1s));
    }
  }

  /// The first login stands for the connection, so only the others are replaced when lost. Null if
  /// the machine allows no further login, as when that needs a code from the user.
  std::shared_ptr<Login> login_at(std::size_t index) {
    const auto is_usable = [&] {
      return index == 0 || (index < logins_.size() && logins_[index]->ssh->alive());
    };
    if (is_usable()) return logins_[index];
    const Semaphore::Slot turn(logging_in_);
    if (is_usable()) return logins_[index];
    if (turned_away_) return nullptr;
    log::debug("{}: logging in again, as sshd allows no more sessions", target_.identity.node);
    std::shared_ptr<Login> login;
    try {
      login = log_in(keys_);
    } catch (Error& error) {
      const auto* refusal = dynamic_cast<const ConnectionError*>(&error);
      error.add_context("while logging in again, as sshd's MaxSessions allows no more at once");
      if (!refusal || refusal->cause() != Cause::login) throw;
      turned_away_ = std::current_exception();
      return nullptr;
    }
    if (index == logins_.size()) logins_.emplace_back();
    const auto lost = std::exchange(logins_[index], login);
    return login;
  }

  bool is_full() const { return takes_turns_ && logins_.front()->running >= logins_.front()->room; }

  /// Sessions take turns if the first login has room enough. It may seem to have less than it does
  /// while sshd counts sessions that we have left, so it is measured several times.
  void weigh_turns(int tries) {
    std::size_t& room = logins_.front()->room;
    takes_turns_ = takes_turns_ || (room >= least_room_to_wait && room != SIZE_MAX);
    if (takes_turns_) return;
    if (tries == 10) std::rethrow_exception(std::exchange(turned_away_, nullptr));
    room = SIZE_MAX;
  }

  int on_free_login(const std::function<int(SshLogin&)>& session, Turn turn = Turn::await) {
    int tries = 0;
    for (std::size_t index = 0; index < most_logins; ++index) {
      auto login = login_at(index);
      if (!login) {
        weigh_turns(++tries);
        if (!is_full()) sleep_for(200ms);  // sshd counts sessions that we have left.
        if (turn == Turn::refuse) throw SessionRefused("no session is free");
        freed_.wait_until([this] { return !is_full(); });
        login = logins_[index = 0];
      }
      if (login->running >= login->room) continue;
      ++login->asked;
      ++login->running;
      const OnExit at_end([&] {
        --login->running;
        freed_.notify();
      });
      try {
        return session(*login->ssh);
      } catch (const SessionRefused&) {
        if (login->asked == 1) break;
        // sshd may still count a session that we have left, so an idle login is always asked.
        login->room = std::max(login->running - 1, takes_turns_ ? least_room_to_wait : 1);
      }
    }
    throw Error(fmt::format("{} lets {} log in, but refuses to run a command", target_.host,
                            settings_.user),
                "raise MaxSessions in its sshd_config");
  }

  int run_past_start_up(SshLogin& login, const std::string& command, Streams streams) const {
    Greeting out(Greeting::Stream::out, streams.out);
    Greeting err(Greeting::Stream::err, streams.err);
    streams.out = [&](std::string_view data) { out.feed(data); };
    streams.err = [&](std::string_view data) { err.feed(data); };
    int status = 0;
    Tasks tasks;
    tasks.spawn([&] {
      status = login.run(command, streams);
      tasks.cancel();
    });
    tasks.spawn([&] {
      const Duration limit = 30s + 3 * target_.timeout;
      sleep_for(limit);
      if (out.is_over()) return;
      throw start_up_error(fmt::format("has not started bash after {} s", limit / 1s),
                           out.text() + err.text());
    });
    tasks.join();
    if (!out.is_over()) throw_not_started(status, out.text() + err.text());
    return status;
  }

  [[noreturn]] void throw_not_started(int status, const std::string& said) const {
    if (status > 128 && said.empty()) {
      throw ConnectionError(Cause::dropped, fmt::format("{} ended the session", target_.host));
    }
    throw start_up_error(fmt::format("ended with status {} before bash began", status), said);
  }

  Error start_up_error(const std::string& what, const std::string& said) const {
    Error error(fmt::format("the login shell of {} on {} {}", settings_.user, target_.host, what),
                "see that `ssh HOST bash -c true` works: start-up files such as ~/.bashrc must "
                "wait for input, or start another shell, only on a terminal");
    if (!trim(said).empty()) error.add_context("it said: " + Output{.err = said}.complaint());
    return error;
  }

  SshTarget target_;
  SshSettings settings_;
  bool with_openssh_;
  std::vector<std::shared_ptr<Login>> logins_;
  HostKeys keys_;  ///< As the first login left them, so that the others meet the same machine.
  Semaphore logging_in_;
  std::exception_ptr turned_away_;  ///< The refusal of a further login.
  bool takes_turns_ = false;
  Signal freed_;  ///< A session, or the standing shell.
  std::unique_ptr<SpareSession> spare_;
  StandingShell shell_{*this};
  Multiplexer multiplexer_{target_.host, [this](const std::string& script, const Streams& streams) {
                             return run_anew(script, streams);
                           }};
};

}  // namespace

int SshSessions::run_on_terminal(const std::string& script) {
  const RawTerminal raw;
  return run_on(
      script,
      {environment("TERM").empty() ? "xterm" : environment("TERM"), terminal_size(), STDIN_FILENO,
       [](std::string_view data) { write_all(STDOUT_FILENO, data); }, wait_for_resize});
}

std::shared_ptr<SshSessions> connect_ssh(const SshTarget& target, const SshSettings& settings,
                                         HostKeys& keys, bool with_openssh) {
  return std::make_shared<LoginsTransport>(target, settings, keys, with_openssh);
}

}  // namespace clusterhost
