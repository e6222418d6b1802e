#include "support/fd.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "support/tasks.hpp"

namespace clusterhost {

void Fd::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

void Fd::set_nonblocking() const { fcntl(fd_, F_SETFL, fcntl(fd_, F_GETFL) | O_NONBLOCK); }

Pipe make_pipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw system_failure("cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

std::pair<Fd, Fd> make_socket_pair(int type) {
  int ends[2];
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) {
    throw system_failure("cannot make a socket pair");
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

std::string read_some(int fd) {
  static std::array<char, 256 * 1024> buffer;  // Shared, to keep the tasks' stacks small.
  while (true) {
    wait_readable(fd);
    const ssize_t size = ::read(fd, buffer.data(), buffer.size());
    if (size >= 0) return {buffer.data(), static_cast<std::size_t>(size)};
    if (errno == ECONNRESET) return {};
    if (errno != EAGAIN && errno != EINTR) throw system_failure("cannot read");
  }
}

void drain(int fd, const Sink& sink) {
  for (std::string data; !(data = read_some(fd)).empty();) {
    if (sink) sink(data);
  }
}

bool write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t size = ::write(fd, data.data(), data.size());
    if (size >= 0) {
      data.remove_prefix(size);
    } else if (errno == EAGAIN) {
      wait_writable(fd);
    } else if (errno == EPIPE || errno == ECONNRESET) {
      return false;
    } else if (errno != EINTR) {
      throw system_failure("cannot write");
    }
  }
  return true;
}

void Lines::feed(std::string_view data) {
  for (std::size_t end = 0; (end = data.find(end_)) != std::string_view::npos;) {
    on_line_(std::exchange(partial_, {}).append(data.substr(0, end)));
    data.remove_prefix(end + 1);
  }
  partial_ += data;
  if (partial_.size() > 1024 * 1024) finish();
}

void Lines::finish() {
  if (!partial_.empty()) on_line_(std::exchange(partial_, {}));
}

Sink keep_tail(std::string& text, std::size_t limit) {
  return [&text, limit](std::string_view data) {
    text += data;
    if (text.size() > limit) text.erase(0, text.size() - limit);
  };
}

}  // namespace clusterhost
