#include "transport/keeper_client.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/digest.hpp"
#include "support/local_socket.hpp"
#include "support/log.hpp"
#include "transport/keeper.hpp"

namespace clusterhost {
namespace {

fs::path sockets_of(const std::string& cluster) {
  return state_dir() / "connections" / slug(cluster);
}

/// A keeper serves one build of the program, on one network, of one computer that shares the home.
std::string socket_name() {
  std::string facts = read_file("/proc/sys/kernel/random/boot_id").value_or("");
  for (const char* path : {"/proc/self/exe", "/proc/self/ns/net", "/proc/self/ns/mnt"}) {
    struct stat status {};
    stat(path, &status);
    facts += fmt::format(" {}", status.st_ino);
    if (status.st_size > 0) facts += fmt::format(" {} {}", status.st_size, status.st_mtime);
  }
  return sha256(facts).substr(0, 16);
}

class KeptTransport final : public SshSessions {
 public:
  KeptTransport(fs::path socket, std::unique_ptr<KeeperLine> hold, std::string handle,
                const KeeperOrder& order)
      : socket_(std::move(socket)),
        hold_(std::move(hold)),
        name_{order.key, std::move(handle)},
        host_(order.target.host) {}

  int run(const std::string& script, const Streams& streams) override {
    std::vector<Part> parts{{"script", script}, {"input", streams.input}};
    if (streams.hold_input) parts.push_back({"hold", "yes"});
    return request("run", parts, streams);
  }

  Output ask(const std::string& script) override {
    Output output;
    output.status = request("ask", {{"script", script}}, output.streams());
    return output;
  }

  int converse(const std::string& script, Streams streams) override {
    return request("converse", {{"script", script}, {"input", streams.input}}, streams);
  }

  int run_on(const std::string& script, const Terminal& terminal) override {
    const auto text = [](TerminalSize size) {
      return pack({std::to_string(size.columns), std::to_string(size.rows)});
    };
    return request("terminal",
                   {{"script", script}, {"name", terminal.name}, {"size", text(terminal.size)}},
                   {.input_fd = terminal.input_fd, .out = terminal.output}, [&](KeeperLine& line) {
                     for (TerminalSize size = terminal.size;;) {
                       size = terminal.wait_for_resize(size);
                       line.send("size", text(size));
                     }
                   });
  }

  void forward(int socket, const std::string& host, int port) override {
    request("forward", {{"host", host}, {"port", std::to_string(port)}}, {.input_fd = socket});
  }

  bool alive() override {
    char any = 0;
    return is_alive_ && recv(hold_->fd(), &any, 1, MSG_PEEK) != 0;
  }

  void retire() override {
    hold_->send("retire");
    hold_->receive();
  }

  KeptName kept_name() const override { return name_; }

 private:
  struct Part {
    std::string name;
    std::string_view data;
  };

  /// Whatever fails, nothing is sent again: the command may have begun.
  int request(const char* verb, const std::vector<Part>& parts, const Streams& streams,
              const std::function<void(KeeperLine&)>& meanwhile = {}) {
    // The keeper never has the user's own input, which it would go on reading if we were stopped.
    Pipe relay = streams.input_fd == STDIN_FILENO ? make_pipe() : Pipe{};
    const int input = relay.read ? relay.read.get() : streams.input_fd;
    KeeperLine line(connect_to(socket_));
    if (!hand_over(line.fd(), "-", std::vector(input >= 0 ? 1 : 0, input))) throw_lost();
    relay.read.close();
    line.send(verb, name_.handle);
    for (const auto& [name, data] : parts) line.send_stream(name, data);
    line.send("go");

    int status = 0;
    Tasks tasks;
    tasks.spawn([&] {
      status = receive(line, streams);
      tasks.cancel();
    });
    if (meanwhile) tasks.spawn([&] { meanwhile(line); });
    if (relay.write) {
      relay.write.set_nonblocking();
      tasks.spawn([&] {
        for (std::string data; !(data = read_some(STDIN_FILENO)).empty();) {
          if (!write_all(relay.write.get(), data)) break;
        }
        relay.write.close();
      });
    }
    tasks.join();
    return status;
  }

  int receive(KeeperLine& line, const Streams& streams) {
    while (const auto frame = line.receive()) {
      if (frame->name == "done") return std::stoi(frame->body);
      if (frame->name == "failed") KeeperLine::rethrow(*frame, is_alive_);
      const Sink& sink = frame->name == "out" ? streams.out : streams.err;
      if (sink) sink(frame->body);
    }
    throw_lost();
  }

  [[noreturn]] void throw_lost() {
    is_alive_ = false;
    throw ConnectionError(
        ConnectionError::Cause::dropped,
        fmt::format("lost the connection to {}: the process that kept it has ended", host_));
  }

  fs::path socket_;
  std::unique_ptr<KeeperLine> hold_;
  KeptName name_;
  std::string host_;
  bool is_alive_ = true;
};

}  // namespace

KeeperClient::KeeperClient(const std::string& cluster, Duration keep)
    : socket_(sockets_of(cluster) / socket_name()), keep_(keep) {}

void KeeperClient::end_all(const std::string& cluster) {
  std::error_code absent;
  fs::remove_all(sockets_of(cluster), absent);
}

// We make the socket, so that it takes our request before the keeper has started.
Fd KeeperClient::start_keeper() {
  try {
    make_private_dir(socket_.parent_path());
    const Fd turn(open(socket_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    if (flock(turn.get(), LOCK_EX | LOCK_NB) != 0) sleep_for(100ms);
    if (Fd socket = connect_to(socket_)) return socket;
    const Fd listener = listen_at(socket_);
    starters_.emplace_back(Strings{this_program(), keep_command, socket_},
                           Child::Options{.fds = {-1, -1, -1, listener.get()}});
    return connect_to(socket_);
  } catch (const std::exception& error) {
    log::debug("connections are not kept: {}", error.what());
    return {};
  }
}

// A keeper that has answered once may be busy, but has not been suspended.
bool KeeperClient::is_heard(KeeperLine& line, const KeeperOrder& order) {
  constexpr auto patience = 5s;
  const auto begun = Clock::now();
  try {
    std::optional<Deadline> deadline;
    if (!has_answered_) deadline.emplace(patience, "it is silent");
    line.send("connect", order.packed());
    if (line.receive()) has_answered_ = true;
    return true;
  } catch (const TimedOut&) {
    if (Clock::now() - begun < patience) throw;  // It was the caller's deadline.
    if (!std::exchange(is_hopeless_, true)) {
      log::warning(
          "the process that keeps connections does not answer, so this command logs in\n"
          "resume or end `clusterhost {}`",
          keep_command);
    }
    return false;
  }
}

std::shared_ptr<SshSessions> KeeperClient::connect(KeeperOrder order, const HostKeys& keys) {
  const SshTarget& target = order.target;
  const SshSettings& settings = order.settings;
  const KeptName via = target.via ? target.via->kept_name() : KeptName{};
  if (is_hopeless_ || (target.via && !handles_.contains(via.handle))) return nullptr;
  order.key = sha256(
      pack({target.identity.alias, target.host, target.private_key,
            read_file(target.private_key).value_or(""), target.proxy_command,
            target.proxy_command.empty() ? "" : target.identity.node, via.key, settings.hostname,
            std::to_string(settings.port), settings.user, settings.text,
            order.with_openssh ? "openssh" : "",
            contains(settings.text, "forwardagent yes") ? environment("SSH_AUTH_SOCK") : ""}));
  order.known = pack(keys.known());
  order.keep = keep_;
  order.via = via.handle;
  order.can_ask = target.ask != nullptr;
  std::error_code gone;
  order.directory = fs::current_path(gone);
  for (char** variable = environ; *variable; ++variable)
    order.environment.append(*variable) += '\0';

  // The keeper that we find may be just ending.
  for (int tries = 0; tries < 2; ++tries) {
    Fd socket = connect_to(socket_);
    if (!socket && order.want != KeeperOrder::Want::any) return nullptr;
    auto line = std::make_unique<KeeperLine>(socket ? std::move(socket) : start_keeper());
    if (!hand_over(line->fd(), "-", {})) continue;
    if (!is_heard(*line, order)) break;
    while (const auto frame = line->receive()) {
      if (bool is_alive = false; frame->name == "failed") KeeperLine::rethrow(*frame, is_alive);
      if (frame->name == "absent") return nullptr;
      if (frame->name == "question") {
        line->send("answer", target.ask(frame->body));
        continue;
      }
      if (frame->name == "kept") log::debug("{}: the connection was kept", target.identity.node);
      handles_.insert(frame->body);
      return std::make_shared<KeptTransport>(socket_, std::move(line), frame->body, order);
    }
  }
  is_hopeless_ = true;
  return nullptr;
}

}  // namespace clusterhost
