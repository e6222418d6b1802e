#include "transport/keeper.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>

#include "support/digest.hpp"
#include "support/local_socket.hpp"
#include "support/on_exit.hpp"
#include "transport/keeper_line.hpp"
#include "transport/ssh_login.hpp"

namespace clusterhost {
namespace {

/// For a kept connection to show that it still works. A laptop's sleep ends one without a word.
constexpr auto time_to_answer = 2s;
/// A login node is often overloaded, and another login may cost the user a code.
constexpr auto hops_time_to_answer = 10s;

/// A client's request, and what it has said since.
struct Request {
  explicit Request(Fd socket) : line(std::move(socket)) {}

  Frame next() {
    arrived.wait_until([this] { return !frames.empty(); });
    Frame frame = std::move(frames.front());
    frames.pop_front();
    return frame;
  }
  Sink stream(const char* name) {
    return [this, name](std::string_view data) { line.send_stream(name, data); };
  }

  KeeperLine line;
  Fd input;
  std::deque<Frame> frames;
  Signal arrived;
};

struct Connection {
  std::shared_ptr<SshSessions> transport;
  std::string known;
  int holders = 0;
  /// By the wall clock, which runs on while this computer sleeps.
  std::chrono::system_clock::time_point kept_until{};
};
using ConnectionPtr = std::shared_ptr<Connection>;

bool answers(Transport& transport, const SshTarget& target) {
  try {
    const Deadline deadline(target.is_hop ? hops_time_to_answer : time_to_answer, "it is silent");
    transport.ask(":");
  } catch (const TimedOut&) {
    return false;
  } catch (const Error&) {
    return transport.alive();  // A jump host need not run commands.
  }
  return true;
}

ino_t inode_of(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

class Keeper {
 public:
  explicit Keeper(fs::path socket) : socket_(std::move(socket)), inode_(inode_of(socket_)) {}

  void run(int listener) {
    Tasks requests;
    Tasks reception;
    reception.spawn([&] {
      while (true) {
        const auto request = std::make_shared<Request>(accept_own(listener));
        ++clients_;
        requests.spawn([this, request] {
          const OnExit at_end([this] {
            if (--clients_ == 0) idle_.notify();
          });
          serve(*request);
        });
      }
    });
    do {
      idle_.wait_for(1s);
      drop_spent();
    } while (clients_ > 0 || (!kept_.empty() && inode_of(socket_) == inode_));
    if (inode_of(socket_) == inode_) unlink(socket_.c_str());
  }

 private:
  void drop_spent() {
    const auto now = std::chrono::system_clock::now();
    std::vector<ConnectionPtr> closing;  // That may wait, so not while we go through the map.
    for (auto entry = kept_.begin(); entry != kept_.end();) {
      const ConnectionPtr& connection = entry->second;
      const bool is_due = now > connection->kept_until || kept_.size() > 2 * concurrency_limit();
      if (connection.use_count() > 1 || (!is_due && connection->transport->alive())) {
        ++entry;
      } else {
        closing.push_back(connection);
        entry = kept_.erase(entry);
      }
    }
  }

  void serve(Request& request) {
    Handover first = take_over(request.line.fd(), 1);
    if (!first.fds.empty()) request.input = std::move(first.fds.front());
    Tasks halves;
    halves.spawn([&] {
      while (auto frame = request.line.receive()) {
        request.frames.push_back(std::move(*frame));
        request.arrived.notify();
      }
      halves.cancel();
    });
    halves.spawn([&] {
      ConnectionPtr connection;
      try {
        const Frame frame = request.next();
        if (frame.name == "connect") {
          request.line.send("heard");
          connect(request, KeeperOrder::unpacked(frame.body));
        } else {
          connection = held(frame.body);
          request.line.send("done",
                            std::to_string(use(*connection->transport, frame.name, request)));
        }
      } catch (const Error& error) {
        request.line.send_error(error, connection && connection->transport->alive());
      }
      halves.cancel();
    });
    try {
      halves.join();
    } catch (const std::exception&) {
      return;  // The client takes it for a lost connection, and the others are not concerned.
    }
  }

  ConnectionPtr held(const std::string& handle) const {
    const auto found = handles_.find(handle);
    if (found != handles_.end()) return found->second;
    throw ConnectionError(ConnectionError::Cause::dropped, "the connection has been lost");
  }

  /// The request lasts as long as the client holds the connection, and that works.
  void connect(Request& request, KeeperOrder order) {
    ConnectionPtr connection = kept_.contains(order.key) ? kept_.at(order.key) : nullptr;
    const bool is_checked = order.want == KeeperOrder::Want::any;
    const bool is_kept = connection && connection->known == order.known &&
                         connection->transport->alive() &&
                         (!is_checked || answers(*connection->transport, order.target));
    if (!is_kept) {
      retire(order.key, std::exchange(connection, {}));
      if (!is_checked) return request.line.send("absent");
      connection = dial(request, order);
      const ConnectionPtr rival = std::exchange(kept_[order.key], connection);
    }

    const std::string handle = random_token();
    handles_[handle] = connection;
    ++connection->holders;
    const OnExit at_end([&] {
      handles_.erase(handle);
      if (--connection->holders == 0) connection->transport->rest();
      connection->kept_until = std::chrono::system_clock::now() + order.keep;
    });
    request.line.send(is_kept ? "kept" : "new", handle);
    while (connection->transport->alive() && request.frames.empty()) request.arrived.wait_for(1s);
    if (request.frames.empty()) return;
    retire(order.key, connection);
    request.line.send("retired");
    while (connection->transport->alive()) sleep_for(1s);
  }

  /// Those who hold it keep it.
  void retire(const std::string& key, const ConnectionPtr& connection) {
    if (kept_.contains(key) && kept_.at(key) == connection) kept_.erase(key);
  }

  ConnectionPtr dial(Request& request, KeeperOrder& order) {
    // Proxy commands and ssh see the agent, the credentials and the directory of this client.
    if (std::exchange(environment_, order.environment) != order.environment) {
      clearenv();
      for (const auto& variable : split(environment_, '\0')) {
        const std::size_t end = variable.find('=');
        setenv(variable.substr(0, end).c_str(), variable.c_str() + end + 1, 1);
      }
    }
    std::error_code gone;
    if (!order.target.proxy_command.empty()) fs::current_path(order.directory, gone);
    ++dialling_;
    const OnExit at_end([&] {
      if (--dialling_ == 0) fs::current_path("/", gone);
    });

    if (!order.via.empty()) order.target.via = held(order.via)->transport;
    if (order.can_ask) {
      order.target.ask = [&request](const std::string& question) {
        request.line.send("question", question);
        return request.next().body;
      };
    }
    const SshSettings& settings = order.settings;
    HostKeys keys(order.target.identity, settings.known_hosts_name, settings.known_hosts_files);
    auto transport = connect_ssh(order.target, settings, keys, order.with_openssh);
    return std::make_shared<Connection>(Connection{std::move(transport), pack(keys.known())});
  }

  static int use(SshSessions& transport, const std::string& verb, Request& request) {
    std::map<std::string, std::string> given;
    for (Frame frame; (frame = request.next()).name != "go";) given[frame.name] += frame.body;
    const std::string& script = given["script"];
    if (verb == "ask") {
      const Output output = transport.ask(script);
      request.line.send_stream("out", output.out);
      request.line.send_stream("err", output.err);
      return output.status;
    }
    if (verb == "forward") {
      transport.forward(request.input.get(), given["host"], std::stoi(given["port"]));
      return 0;
    }
    if (verb == "terminal") {
      const auto size_in = [](const std::string& text) {
        const Strings fields = unpack(text);
        return TerminalSize{std::stoi(fields.at(0)), std::stoi(fields.at(1))};
      };
      return transport.run_on(script, {given["name"], size_in(given["size"]), request.input.get(),
                                       request.stream("out"),
                                       [&](TerminalSize) { return size_in(request.next().body); }});
    }
    const Streams streams{std::move(given["input"]), request.input.get(), given.contains("hold"),
                          request.stream("out"), request.stream("err")};
    return verb == "converse" ? transport.converse(script, streams)
                              : transport.run(script, streams);
  }

  fs::path socket_;
  ino_t inode_;
  std::map<std::string, ConnectionPtr> kept_;     ///< By key.
  std::map<std::string, ConnectionPtr> handles_;  ///< Those that clients hold.
  std::string environment_;
  int clients_ = 0;
  int dialling_ = 0;
  Signal idle_;
};

}  // namespace

int keep_connections(const char* socket) {
  constexpr int listener = 3;
  // Out of the client's reach, and without the pipes, locks and directory that it was given.
  if (const pid_t child = fork(); child != 0) _exit(child < 0 ? 1 : 0);
  setsid();
  closefrom(listener + 1);
  fcntl(listener, F_SETFD, FD_CLOEXEC);
  fs::current_path("/");
  cancel_on_interrupt();
  try {
    Keeper(socket).run(listener);
  } catch (const Cancelled&) {
    return 128 + interrupting_signal();
  }
  return 0;
}

}  // namespace clusterhost
