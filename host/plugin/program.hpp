#pragma once

#include "plugin/manifest.hpp"
#include "plugin/protocol.hpp"
#include "support/process.hpp"

namespace clusterhost {

/// The process cannot be started, or has ended.
class ProgramEnded : public Error {
 public:
  explicit ProgramEnded(std::string message, std::optional<int> status = {})
      : Error(std::move(message)), status_(status) {}

  /// Nothing if it was never started.
  std::optional<int> status() const { return status_; }
  bool is_crash() const { return status_ > 128; }

 private:
  std::optional<int> status_;
};

/// A plugin's process and the pipes to it. For a shared object, the program is our loader.
class PluginProgram {
 public:
  explicit PluginProgram(const Manifest& plugin);
  /// Closes its input, and ends it if that does not.
  ~PluginProgram();

  /// Throws if the program has said anything since its last message.
  void send(std::string message);
  protocol::Message receive();
  /// Whether a message was begun and not finished.
  bool is_midway() const { return messages_.has_more(); }
  /// Sends SIGTERM to its process group. False if that took SIGKILL, a second later.
  bool cancel();

 private:
  void await(bool room);
  bool take_messages();
  void expect_silence();
  void write(std::string_view data);
  void expect_alive();
  int reap();

  Pipe requests_ = make_pipe();
  Pipe replies_ = make_pipe();
  Pipe output_ = make_pipe();
  std::optional<Child> child_;
  protocol::Splitter messages_;
  bool hung_up_ = false;
  std::optional<int> status_;
  std::string printed_;
  Tasks output_reader_;
};

}  // namespace clusterhost
