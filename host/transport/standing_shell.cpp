#include "transport/standing_shell.hpp"

#include "support/digest.hpp"
#include "support/on_exit.hpp"
#include "transport/scripts.hpp"

namespace clusterhost {

class StandingShell::Session {
 public:
  explicit Session(Transport& node) {
    scripts_.write.set_nonblocking();
    task_.spawn([this, &node] {
      const auto append_to = [this](std::string& text) {
        return [this, &text](std::string_view data) {
          text += data;
          changed_.notify();
        };
      };
      try {
        said_.status = node.run_script({scripts::serve_scripts}, {.input_fd = scripts_.read.get(),
                                                                  .out = append_to(said_.out),
                                                                  .err = append_to(said_.err)});
        throw Error("the shell ended: " + said_.complaint());
      } catch (const Error&) {
        ending_ = std::current_exception();
      }
      scripts_.read = {};
      changed_.notify();
    });
  }

  bool has_ended() const { return ending_ != nullptr; }

  Output capture(const std::string& script) {
    const std::string mark = random_token();
    write_all(scripts_.write.get(), sized(script) + mark + '\n');
    const auto is_done = [&] {
      return contains(said_.err, mark) &&
             said_.out.find('\n', said_.out.find(mark)) != std::string::npos;
    };
    changed_.wait_until([&] { return is_done() || ending_; });
    if (!is_done()) std::rethrow_exception(ending_);
    Output output = std::exchange(said_, {});
    const auto end = output.out.find(mark);
    output.status = std::atoi(&output.out[end + mark.size()]);
    output.out.resize(end);
    output.err.resize(output.err.find(mark));
    return output;
  }

 private:
  Pipe scripts_ = make_pipe();
  Output said_;
  std::exception_ptr ending_;
  Signal changed_;
  Tasks task_;
};

StandingShell::StandingShell(Transport& node) : node_(node) {}
StandingShell::~StandingShell() = default;

Output StandingShell::capture(const std::string& script) {
  if (is_busy_) return node_.capture(run_input, sized(script));  // The other may take minutes.
  is_busy_ = true;
  const OnExit at_end([this] { is_busy_ = false; });
  // After a failure, its next answer might be to an earlier script, so it is not kept.
  auto session = std::move(session_);
  if (!session || session->has_ended()) session = std::make_unique<Session>(node_);
  Output output = session->capture(script);
  session_ = std::move(session);
  return output;
}

}  // namespace clusterhost
