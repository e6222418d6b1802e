#include "transport/link.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>

namespace clusterhost {
namespace {

struct Lookup {
  ~Lookup() {
    if (addresses) freeaddrinfo(addresses);
  }
  void run(const std::string& host, int port, int flags) {
    const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
    error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &addresses);
  }
  addrinfo* addresses = nullptr;
  int error = 0;
};

void turn_on(int socket, int tcp_option) {
  const int yes = 1;
  setsockopt(socket, IPPROTO_TCP, tcp_option, &yes, sizeof yes);
}

Fd connect_tcp(const std::string& host, int port) {
  const auto lookup = std::make_shared<Lookup>();
  lookup->run(host, port, AI_NUMERICHOST);
  if (lookup->error != 0) run_blocking([=] { lookup->run(host, port, 0); });
  if (lookup->error != 0) throw Error(gai_strerror(lookup->error));

  int error = 0;
  for (const addrinfo* address = lookup->addresses; address; address = address->ai_next) {
    Fd tcp(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    error = tcp && connect(tcp.get(), address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      wait_writable(tcp.get());
      socklen_t size = sizeof error;
      getsockopt(tcp.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error != 0) continue;
    // Without this, every command waits 40 ms for a delayed acknowledgement.
    turn_on(tcp.get(), TCP_NODELAY);
    return tcp;
  }
  throw Error(std::strerror(error));
}

}  // namespace

Link::Link(const SshTarget& target, const SshSettings& settings) {
  if (!target.via && target.proxy_command.empty()) {
    try {
      const Deadline deadline(target.timeout, "timed out");
      socket_ = connect_tcp(settings.hostname, settings.port);
    } catch (const Error& error) {
      throw ConnectionError(ConnectionError::Cause::no_route,
                            fmt::format("cannot connect to {} port {}: {}", settings.hostname,
                                        settings.port, error.what()));
    }
  } else {
    auto ends = make_socket_pair(SOCK_STREAM);
    socket_ = std::move(ends.first);
    socket_.set_nonblocking();
    if (target.via) {
      tasks_.spawn([this, via = target.via, host = settings.hostname, port = settings.port,
                    far_end = std::make_shared<Fd>(std::move(ends.second))] {
        far_end->set_nonblocking();
        try {
          via->forward(far_end->get(), host, port);
        } catch (const Error& error) {
          far_end_said_ = error.what();
        }
      });
    } else {
      start_proxy(expand_proxy_command(target, settings), std::move(ends.second));
    }
  }
  tasks_.spawn([this] { read_forever(); });
  tasks_.spawn([this] { write_forever(); });
}

void Link::start_proxy(const std::string& command, Fd far_end) {
  Pipe err = make_pipe();
  proxy_.emplace(Strings{"sh", "-c", command},
                 Child::Options{.fds = {far_end.get(), far_end.get(), err.write.get()}});
  proxy_err_ = std::move(err.read);
  tasks_.spawn([this] { drain(proxy_err_.get(), keep_tail(far_end_said_, 1000)); });
}

void Link::send(std::string_view data) {
  if (!fault_.empty()) return;
  const bool was_idle = outbox_.empty();
  outbox_ += data;
  if (was_idle) flush();
  if (!outbox_.empty()) backlog_.notify();
}

std::size_t Link::receive(void* buffer, std::size_t size) {
  size = inbox_.copy(static_cast<char*>(buffer), size, taken_);
  taken_ += size;
  // What one task takes may be meant for another's channel.
  if (size > 0) note_activity();
  return size;
}

void Link::wait_for_activity(std::size_t since) {
  active_.wait_until([&] { return activity_ != since; });
}

void Link::fail(const std::string& reason) {
  if (fault_.empty()) fault_ = reason;
  outbox_.clear();
  note_activity();
}

void Link::read_forever() {
  try {
    for (int silences = 0; silences < 5;) {
      if (!wait_readable(fd(), 5s)) {
        if (on_silence) {
          on_silence();
          ++silences;
        }
        continue;
      }
      const std::string data = read_some(fd());
      if (data.empty()) {
        if (proxy_) sleep_for(20ms);  // For its last words.
        throw Error(far_end_said_.empty() ? "it closed the connection"
                                          : std::string(trim(far_end_said_)));
      }
      // sshd holds a small reply back until its last one is acknowledged, which would take 40 ms.
      turn_on(fd(), TCP_QUICKACK);
      silences = 0;
      inbox_.erase(0, std::exchange(taken_, 0));
      inbox_ += data;
      note_activity();
    }
    fail("it stopped answering");
  } catch (const Error& error) {
    fail(error.what());
  }
}

void Link::write_forever() {
  while (true) {
    backlog_.wait_until([&] { return !outbox_.empty(); });
    wait_writable(fd());
    flush();
    note_activity();
  }
}

void Link::flush() {
  const ssize_t sent = ::send(fd(), outbox_.data(), outbox_.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    outbox_.erase(0, sent);
  } else if (errno != EAGAIN && errno != EINTR) {
    outbox_.clear();  // The reader meets the same end, and knows more about why.
  }
}

void Link::note_activity() {
  ++activity_;
  active_.notify();
}

}  // namespace clusterhost
