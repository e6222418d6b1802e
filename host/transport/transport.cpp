#include "transport/transport.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "support/log.hpp"

namespace clusterhost {
namespace {

class ArgvTransport final : public Transport {
 public:
  explicit ArgvTransport(Strings argv) : argv_(std::move(argv)) {}

  int run(const std::string& script, const Streams& streams) override {
    return run_process(bash_argv(script, argv_), streams);
  }
  int run_on_terminal(const std::string& script) override {
    return run_on_our_terminal(bash_argv(script, argv_));
  }

 private:
  Strings argv_;
};

class WrappedTransport : public Transport {
 public:
  WrappedTransport(TransportPtr inner, std::function<std::string(const std::string&, bool)> wrap)
      : inner_(std::move(inner)), wrap_(std::move(wrap)) {}

  int run(const std::string& script, const Streams& streams) override {
    return inner_->run(wrap_(script, false), streams);
  }
  int run_on_terminal(const std::string& script) override {
    return inner_->run_on_terminal(wrap_(script, true));
  }
  void forward(int socket, const std::string& host, int port) override {
    inner_->forward(socket, host, port);
  }
  bool alive() override { return inner_->alive(); }
  KeptName kept_name() const override { return inner_->kept_name(); }

 protected:
  TransportPtr inner_;
  std::function<std::string(const std::string&, bool)> wrap_;
};

class PreludeTransport final : public WrappedTransport {
 public:
  PreludeTransport(TransportPtr inner, const std::string& prelude)
      : WrappedTransport(std::move(inner),
                         [prelude](const auto& script, bool) { return prelude + "\n" + script; }) {}

  Output ask(const std::string& script) override { return inner_->ask(wrap_(script, false)); }
  int converse(const std::string& script, Streams streams) override {
    return inner_->converse(wrap_(script, false), std::move(streams));
  }
  int run_script(const ScriptCall& call, Streams streams) override {
    streams.input.insert(0, sized(wrap_(call.text(), false)));
    return inner_->run(run_input, streams);
  }
};

}  // namespace

bool is_cut_off(const Error& error) {
  using Cause = ConnectionError::Cause;
  const auto* lost = dynamic_cast<const ConnectionError*>(&error);
  return lost && (lost->cause() == Cause::dropped || lost->cause() == Cause::no_route);
}

void Transport::forward(int socket, const std::string& host, int port) {
  // Bash can open a TCP connection but not half close one, so the first side to end ends both.
  const std::string script = fmt::format(
      "exec 3<>{} || exit; cat <&0 >&3 & cat <&3 & wait -n; kill $(jobs -p) 2>/dev/null; exit 0",
      shell_quote(fmt::format("/dev/tcp/{}/{}", host, port)));
  Output output;
  output.status = run(script, socket_streams(socket, output.err));
  if (output.status != 0) throw Error(output.complaint());
}

Output Transport::capture(const std::string& script, std::string input) {
  Output output;
  output.status = run(script, output.streams(std::move(input)));
  return output;
}

Output Transport::ask(const std::string& script) { return capture(run_input, sized(script)); }

int Transport::converse(const std::string& script, Streams streams) {
  streams.input.insert(0, sized(script));
  return run(run_input, streams);
}

int Transport::run_script(const ScriptCall& call, Streams streams) {
  return Transport::converse(call.text(), std::move(streams));
}

std::string Transport::check(const std::string& what, const std::string& script) {
  const Deadline deadline(2min, fmt::format("cannot {}: no answer in two minutes", what));
  Output output = ask(script);
  if (output.status != 0) throw Error(fmt::format("cannot {}: {}", what, output.complaint()));
  return std::move(output.out);
}

std::string Transport::check(const std::string& what, const ScriptCall& call) {
  return check(what, call.text());
}

TransportPtr argv_transport(Strings argv) {
  return std::make_shared<ArgvTransport>(std::move(argv));
}

TransportPtr wrapped_transport(TransportPtr inner,
                               std::function<std::string(const std::string&, bool)> wrap) {
  return std::make_shared<WrappedTransport>(std::move(inner), std::move(wrap));
}

TransportPtr with_prelude(TransportPtr inner, const std::string& prelude) {
  return prelude.empty() ? inner : std::make_shared<PreludeTransport>(std::move(inner), prelude);
}

std::string sized(const std::string& script) {
  return fmt::format("{}\n{}", script.size(), script);
}

Strings bash_argv(const std::string& script, Strings prefix) {
  // An inherited TMOUT would limit every `read` of ours. It is read-only only where it was set. An
  // inherited function `exit` would hide a script's status.
  prefix.insert(prefix.end(),
                {"bash", "--norc", "-c", "unset TMOUT; unset -f exit; cd ~ || exit; " + script});
  return prefix;
}

std::string shell_join(const Strings& words) {
  Strings quoted;
  for (const auto& word : words) quoted.push_back(shell_quote(word));
  return join(quoted, " ");
}

Streams socket_streams(int socket, std::string& err) {
  return {.input_fd = socket,
          .out =
              [socket](std::string_view data) {
                if (!write_all(socket, data)) throw Error("the other end hung up");
              },
          .err = keep_tail(err, 4096)};
}

bool is_own_address(const std::string& address) {
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), nullptr, &wanted, &found) != 0) return false;
  const Fd probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const bool is_own = bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0;
  freeaddrinfo(found);
  return is_own;
}

int run_on_our_terminal(const Strings& argv) {
  return Child(argv, {.shares_terminal = true}).wait();
}

PortForward::PortForward(TransportPtr node, int local_port, std::string host, int port)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  static constexpr int yes = 1;
  setsockopt(listener_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(listener_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  sockaddr_in address{AF_INET, htons(local_port), {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), SOMAXCONN) != 0) {
    throw system_failure(fmt::format("cannot listen on local port {}", local_port));
  }
  getsockname(listener_.get(), generic, &size);
  local_port_ = ntohs(address.sin_port);

  tasks_.spawn([this, node = std::move(node), host = std::move(host), port] {
    Tasks connections;
    while (true) {
      wait_readable(listener_.get());
      const auto peer = std::make_shared<Fd>(
          accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!*peer) continue;
      connections.spawn([&, peer] {
        try {
          node->forward(peer->get(), host, port);
        } catch (const Error& error) {
          log::debug("forwarding to {}:{}: {}", host, port, error.what());
        }
      });
    }
  });
}

}  // namespace clusterhost
