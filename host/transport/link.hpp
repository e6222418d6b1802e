#pragma once

#include "transport/ssh.hpp"

namespace clusterhost {

/// The byte stream to an SSH server: a TCP connection, a proxy command, or a tunnel through
/// another machine. It is buffered both ways, so that sending never has to be resumed; libssh2
/// cannot start one channel's packet while another's is half sent.
class Link {
 public:
  Link(const SshTarget& target, const SshSettings& settings);

  int fd() const { return socket_.get(); }
  void send(std::string_view data);
  /// Moves up to `size` received bytes to `buffer`.
  std::size_t receive(void* buffer, std::size_t size);
  std::size_t unsent() const { return outbox_.size(); }

  /// Counts the times that bytes arrived, left or were taken, or the link broke.
  std::size_t activity() const { return activity_; }
  void wait_for_activity(std::size_t since);

  /// Why the link is broken, or nothing.
  const std::string& fault() const { return fault_; }
  void fail(const std::string& reason);

  /// Called after each five seconds of silence, to provoke an answer. The fifth breaks the link.
  std::function<void()> on_silence;

 private:
  void start_proxy(const std::string& command, Fd far_end);
  void read_forever();
  void write_forever();
  void flush();
  void note_activity();

  Fd socket_;
  std::optional<Child> proxy_;
  Fd proxy_err_;
  std::string far_end_said_;
  std::string inbox_;
  std::size_t taken_ = 0;
  std::string outbox_;
  std::string fault_;
  std::size_t activity_ = 0;
  Signal active_;
  Signal backlog_;
  Tasks tasks_;
};

}  // namespace clusterhost
