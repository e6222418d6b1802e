#include "machine.hpp"

#include "chance.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::simulation {
namespace {

/// The words of each command in bash that uses only single quotes and backslashes.
std::vector<Strings> commands_in(std::string_view script) {
  std::vector<Strings> commands{{""}};
  for (std::size_t i = 0; i < script.size(); ++i) {
    std::string& word = commands.back().back();
    if (script[i] == '\'') {
      const auto end = script.find('\'', i + 1);
      word += script.substr(i + 1, end - i - 1);
      i = end;
    } else if (script[i] == '\n') {
      commands.push_back({""});
    } else if (script[i] == ' ') {
      commands.back().emplace_back();
    } else {
      word += script[script[i] == '\\' ? ++i : i];
    }
  }
  return commands;
}

}  // namespace

State Machine::state() {
  if (Clock::now() < settles_at) return node.state;
  if (node.state == State::pending) node.state = State::running;
  if (node.state == State::stopping) node.state = State::stopped;
  if (node.state == State::terminating) node.state = State::terminated;
  return node.state;
}

void Machine::cut_power() {
  ++boots;
  changed_.notify();
}

void Machine::pause(Duration duration, int boot) {
  if (boots == boot) changed_.wait_for(duration);
  if (boots != boot)
    throw ConnectionError(ConnectionError::Cause::dropped, "the connection is lost");
}

int Machine::run(const std::string& script, const Streams& streams,
                 const std::function<std::string()>& demand) {
  const std::string text =
      script == run_input ? streams.input.substr(streams.input.find('\n') + 1) : script;
  pause(up_to(50ms), boots);
  if (contains(text, "sim-demand")) {
    streams.out(demand());
  } else if (contains(text, "$dir/queue")) {
    hold_lock(text, streams);
  } else if (contains(text, "steps.lock")) {
    run_steps(text, streams);
  } else if (contains(text, "show() {")) {
    attend_desk(text, streams);
  } else if (contains(text, "leave() {")) {
    for (const Strings& words : commands_in(text.substr(text.find("\nleave ")))) {
      if (words[0] == "leave") write_file(journal / words[1], words[2]);
    }
  } else if (contains(text, "say boot")) {
    for (const auto& line : record) streams.out("clusterhost record " + line + "\n");
    streams.out(fmt::format("clusterhost boot {}\nclusterhost end end\n", boots));
  } else if (!contains(text, "ray_bootstrap_config") && !text.starts_with("groups=()")) {
    throw std::logic_error("the simulation does not know this script: " + text);
  }
  return 0;
}

void Machine::hold_lock(const std::string& script, const Streams& streams) {
  const int boot = boots;
  const bool is_seat = contains(script, "/autoscaler me=");
  const bool yields = contains(script, " yields=yields");
  Lock& lock = locks_[is_seat];
  {
    lock.queue += !yields;
    const OnExit leave_queue([&] {
      lock.queue -= !yields;
      changed_.notify();
    });
    changed_.notify();
    while (lock.held || (yields && lock.queue > 0)) {
      streams.out(lock.holder_yields ? "busy yields another\n" : "busy stays another\n");
      pause(1h, boot);
    }
  }
  lock.held = true;
  lock.holder_yields = yields;
  const OnExit release([&] {
    lock.held = false;
    changed_.notify();
  });
  if (std::error_code none; !yields && !is_seat) {
    for (const auto& file : fs::directory_iterator(journal, none)) {
      streams.out("launch " + read_file(file).value() + "\n");
      fs::remove(file);
    }
  }
  streams.out("held\n");
  while (!yields || lock.queue == 0) pause(1h, boot);
  streams.out("wanted\n");
  while (true) pause(1h, boot);
}

void Machine::run_steps(const std::string& script, const Streams& streams) {
  const int boot = boots;
  for (const Strings& words : commands_in(script.substr(script.rfind("|| exit\n}\n")))) {
    if (words[0] == "save") record = {words[1]};
    if (words[0] != "step") continue;
    streams.out("clusterhost-begins\n");
    pause(up_to(2s), boot);
    if (!words[3].empty()) record.push_back(words[3]);
  }
  streams.out("clusterhost-ends\n");
}

void Machine::attend_desk(const std::string& script, const Streams& streams) {
  if (const auto put = script.find("\nput orders "); put != std::string::npos) {
    autoscaler_["orders"] = commands_in(script.substr(put + 1))[0][2];
  }
  for (const auto& [name, text] : autoscaler_)
    streams.out(fmt::format("clusterhost {} {}\n", name, text));
}

}  // namespace clusterhost::simulation
