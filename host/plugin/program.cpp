#include "plugin/program.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "plugin/environment.hpp"
#include "plugin/loader.hpp"
#include "support/files.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

constexpr int usual_pipe_bytes = 64 * 1024;

Strings command_of(const Manifest& plugin) {
  if (plugin.program.empty()) return {this_program(), serve_plugin_command, plugin.path};
  Strings words = plugin.interpreter;
  words.push_back(plugin.program);
  return words;
}

std::string describe_exit(int status) {
  return status > 128 ? fmt::format("it crashed ({})", strsignal(status - 128))
                      : fmt::format("it exited with status {}", status);
}

bool is_ready(int fd, short events) {
  pollfd watched{fd, events, 0};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace

PluginProgram::PluginProgram(const Manifest& plugin) {
  const Strings variables = plugin_environment(plugin);
  const int output = output_.write.get();
  try {
    child_.emplace(
        command_of(plugin),
        Child::Options{.fds = {-1, output, output, requests_.read.get(), replies_.write.get()},
                       .keeps_session = true,
                       .environment = variables,
                       .directory = plugin.working_dir});
  } catch (const Error& error) {
    throw ProgramEnded(error.what());
  }
  requests_.read.close();
  replies_.write.close();
  output_.write.close();
  requests_.write.set_nonblocking();
  output_reader_.spawn([this, name = plugin.name] {
    drain(output_.read.get(), [&](std::string_view data) {
      log::debug("plugin {} printed: {}", name, trim(data));
      keep_tail(printed_, 2000)(data);
    });
  });
}

PluginProgram::~PluginProgram() {
  const Shield shield(1h);
  if (is_ready(child_->exit_fd(), POLLIN)) reap();  // It has ended unasked.
  requests_.write.close();
  child_->exits_within(500ms);
}

void PluginProgram::send(std::string message) {
  // Messages have no ids, so a late second reply could pass for the answer to this one. We send one
  // byte first. Once the program has read that, whatever it wrote before is there for us to see.
  // A pipe of the least size shows that moment: it has room only when it is empty.
  const int pipe = requests_.write.get();
  fcntl(pipe, F_SETPIPE_SZ, 1);
  write(message.substr(0, 1));
  while (!is_ready(pipe, POLLOUT)) {
    await(true);
    expect_silence();
  }
  expect_silence();
  fcntl(pipe, F_SETPIPE_SZ, usual_pipe_bytes);
  message += '\n';
  write(std::string_view(message).substr(1));
}

void PluginProgram::write(std::string_view data) {
  while (true) {
    const ssize_t size = ::write(requests_.write.get(), data.data(), data.size());
    if (size < 0 && errno == EPIPE) return;  // `receive` will say why.
    if (size < 0 && errno != EAGAIN) throw system_failure("cannot write to it");
    data.remove_prefix(std::max<ssize_t>(size, 0));
    if (data.empty()) return;
    await(true);
    if (data != "\n") {
      expect_silence();
    } else if (!take_messages()) {  // It may answer without waiting for the end of the line.
      expect_alive();
    }
  }
}

protocol::Message PluginProgram::receive() {
  while (true) {
    if (const auto text = messages_.next()) {
      protocol::Message message = protocol::parse_message(*text);
      int unread = 0;
      ioctl(requests_.write.get(), FIONREAD, &unread);
      if (unread > 1) throw Error("it did not read the host's last message before it replied");
      if (!messages_.has_more()) return message;
      throw Error(message.service ? "it did not wait for the host's reply to its request"
                                  : "its reply is malformed: more follows it");
    }
    await(false);
    if (!take_messages()) expect_alive();
  }
}

bool PluginProgram::cancel() {
  child_->signal(SIGTERM);
  requests_.write.close();
  const Shield shield(1h);
  // A program that is writing a long reply must not be held up by us.
  Tasks discarder;
  discarder.spawn([this] { drain(replies_.read.get(), {}); });
  const bool has_ended = wait_readable(child_->exit_fd(), 1s);
  has_ended ? void(reap()) : child_->signal(SIGKILL);
  return has_ended;
}

/// Until there is something to read or, with `room`, room to write. The program's children may hold
/// the pipes open, so its end is watched by itself.
void PluginProgram::await(bool room) {
  const Fd any(epoll_create1(EPOLL_CLOEXEC));
  const auto watch = [&](int fd, std::uint32_t events) {
    epoll_event event{events, {}};
    if (epoll_ctl(any.get(), EPOLL_CTL_ADD, fd, &event) != 0) throw system_failure("epoll");
  };
  watch(child_->exit_fd(), EPOLLIN);
  if (!hung_up_) watch(replies_.read.get(), EPOLLIN);
  if (room) watch(requests_.write.get(), EPOLLOUT);
  wait_readable(any.get());
}

/// False if there was nothing to read.
bool PluginProgram::take_messages() {
  if (hung_up_ || !is_ready(replies_.read.get(), POLLIN)) return false;
  const std::string data = read_some(replies_.read.get());
  messages_.feed(data);
  hung_up_ = data.empty();
  return !hung_up_;
}

void PluginProgram::expect_silence() {
  while (take_messages()) {
    const auto text = messages_.next();
    if (text) protocol::parse_message(*text);  // It may say why it cannot go on.
    if (text || messages_.has_more()) {
      throw Error("it sent a message that nothing asked for, such as a second reply to a call");
    }
  }
  expect_alive();
}

void PluginProgram::expect_alive() {
  if (hung_up_ && !wait_readable(child_->exit_fd(), 5s)) throw Error("it closed descriptor 4");
  if (!is_ready(child_->exit_fd(), POLLIN)) return;
  if (!hung_up_ && is_ready(replies_.read.get(), POLLIN)) return;  // Its last words come first.
  const int status = reap();
  sleep_for(0ms);  // The turn of `output_reader_`.
  throw ProgramEnded(std::string(trim(describe_exit(status) + "\n" + printed_)), status);
}

/// Ends what a dead program has left in its process group, and returns its status. The group's id
/// is ours only until the program is waited for, so the signals come first.
int PluginProgram::reap() {
  if (status_) return *status_;
  const Shield shield(1h);
  child_->signal(SIGTERM);
  // Its children have its output, so a hang-up shows that they have ended.
  const auto deadline = Clock::now() + 1s;
  while (!is_ready(output_.read.get(), POLLHUP) && Clock::now() < deadline) sleep_for(10ms);
  child_->signal(SIGKILL);
  return status_.emplace(child_->wait());
}

}  // namespace clusterhost
