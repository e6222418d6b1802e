#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace clusterhost {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() { close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close();
  void set_nonblocking() const;

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};
Pipe make_pipe();
/// Two connected Unix sockets.
std::pair<Fd, Fd> make_socket_pair(int type);

/// Takes the pieces of a stream. It may wait, which holds the stream back.
using Sink = std::function<void(std::string_view)>;

/// Waits for some bytes. Empty at the end of the stream.
std::string read_some(int fd);
/// Gives `sink` all that `fd` has to say.
void drain(int fd, const Sink& sink);
/// False if the reader has gone. Other tasks run meanwhile only if `fd` is non-blocking.
bool write_all(int fd, std::string_view data);

/// Cuts a stream into lines, without their ends. Very long lines are broken.
class Lines {
 public:
  explicit Lines(Sink on_line, char end = '\n') : on_line_(std::move(on_line)), end_(end) {}
  void feed(std::string_view data);
  /// Passes on a last line that has no end.
  void finish();
  Sink sink() {
    return [this](std::string_view data) { feed(data); };
  }

 private:
  Sink on_line_;
  char end_;
  std::string partial_;
};

/// Appends to `text`, and keeps only its last `limit` bytes.
Sink keep_tail(std::string& text, std::size_t limit);

}  // namespace clusterhost
