#include "transport/standing_shell.hpp"

#include "support/digest.hpp"
#include "support/on_exit.hpp"
#include "transport/scripts.hpp"

namespace clusterhost {

/// Passes on what a script prints on one of the shell's streams, up to the mark that follows it.
class Passage {
 public:
  Passage() = default;
  Passage(std::string mark, Sink sink) : mark_(std::move(mark)), sink_(std::move(sink)) {}

  void feed(std::string_view data) {
    held_ += data;
    if (is_over()) return;
    std::size_t end = held_.find(mark_);
    const bool has_mark = end != std::string::npos;
    if (!has_mark) {
      end = held_.rfind(mark_.front());  // The mark may come in two pieces.
      if (end != std::string::npos && !mark_.starts_with(held_.substr(end))) end = held_.size();
    }
    pass_on(end);
    if (has_mark) held_.erase(0, std::exchange(mark_, {}).size());
  }
  /// For when no mark will come.
  void flush() {
    if (!is_over()) pass_on(held_.size());
  }

  bool is_over() const { return mark_.empty(); }
  /// What follows the mark on its line, once that is whole.
  std::optional<std::string> last_line() const {
    const std::size_t end = is_over() ? held_.find('\n') : std::string::npos;
    return end == std::string::npos ? std::nullopt : std::optional(held_.substr(0, end));
  }

 private:
  void pass_on(std::size_t size) {
    const std::string text = held_.substr(0, size);
    held_.erase(0, size);
    if (sink_ && !text.empty()) sink_(text);
  }

  std::string mark_;
  Sink sink_;
  std::string held_;
};

/// Speaks with serve_scripts.sh.
class StandingShell::Session {
 public:
  explicit Session(Transport& node) {
    scripts_.write.set_nonblocking();
    task_.spawn([this, &node] {
      const auto feed = [this](Passage& passage) {
        return [this, &passage](std::string_view data) {
          passage.feed(data);
          if (passage.is_over()) changed_.notify();
        };
      };
      try {
        status_ = node.run_script(
            {scripts::serve_scripts},
            {.input_fd = scripts_.read.get(), .out = feed(out_), .err = feed(err_)});
      } catch (const Error&) {
        failure_ = std::current_exception();
      }
      has_ended_ = true;
      scripts_.read = {};
      changed_.notify();
    });
  }

  bool has_ended() const { return has_ended_; }
  int status() const { return status_; }

  /// Returns the script's status, or nothing if the shell ended first.
  std::optional<int> run(const std::string& script, const Streams& streams) {
    const std::string mark = "<" + random_token();
    const bool has_input = !streams.input.empty() || streams.input_fd >= 0;
    out_ = {mark, streams.out};
    err_ = {mark, streams.err};
    send(fmt::format("{}{} {} {}\n{}{}", std::exchange(end_of_input_, {}), script.size(), mark,
                     has_input ? "input" : "", script, streams.input));
    if (has_input) end_of_input_ = "\n" + mark + "\n";
    Tasks feeder;
    if (streams.input_fd >= 0) {
      feeder.spawn([&] { drain(streams.input_fd, [this](auto data) { send(data); }); });
    }

    changed_.wait_until([this] { return out_.last_line() || has_ended_; });
    const auto line = out_.last_line();
    // After a start-up file's `exec 2>&1`, both marks come on standard output.
    if (line && !line->starts_with(mark)) await_errors();
    err_.flush();
    err_ = {};
    if (line) return std::atoi(line->c_str() + line->rfind(' ') + 1);
    if (failure_) std::rethrow_exception(failure_);
    out_.flush();
    return std::nullopt;
  }

 private:
  void send(std::string_view data) { write_all(scripts_.write.get(), data); }

  /// A start-up file may have sent standard error elsewhere.
  void await_errors() {
    while (gets_errors_ != false && !has_ended_ && !err_.is_over()) {
      if (!changed_.wait_for(2s) && !gets_errors_) gets_errors_ = false;
    }
    if (err_.is_over()) gets_errors_ = true;
  }

  Pipe scripts_ = make_pipe();
  std::string end_of_input_;  ///< Of the last script. It goes with the next one.
  Passage out_;
  Passage err_;
  std::optional<bool> gets_errors_;
  bool has_ended_ = false;
  int status_ = 0;
  std::exception_ptr failure_;
  Signal changed_;
  Tasks task_;
};

StandingShell::StandingShell(Transport& node) : node_(node) {}
StandingShell::~StandingShell() = default;

Output StandingShell::capture(const std::string& script) {
  if (is_busy_) return node_.capture(run_input, sized(script));  // The other may take minutes.
  is_busy_ = true;
  const OnExit at_end([this] { is_busy_ = false; });
  Output output;
  // After a failure, its next answer might be to an earlier script, so it is not kept.
  auto session = std::move(session_);
  if (!session || session->has_ended()) session = std::make_unique<Session>(node_);
  const auto status = session->run(script, output.streams());
  output.status = status.value_or(session->status());
  if (!status) throw Error("the shell ended: " + output.complaint());
  session_.swap(session);
  return output;
}

bool StandingShell::is_idle() const { return session_ && !session_->has_ended(); }

int StandingShell::converse(const std::string& script, const Streams& streams) {
  auto session = std::move(session_);
  const auto status = session->run(script, streams);
  // A script that has failed may have left much input unread, or a process that reads it.
  if (status == 0) session_.swap(session);
  return status ? *status : std::max(session->status(), 1);
}

}  // namespace clusterhost
