#include "machine.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "chance.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::simulation {

std::pair<std::string, Strings> parse_call(std::string_view text) {
  constexpr std::string_view start = "set --";
  if (!contains(text, start))
    throw std::logic_error("this is no named script: " + std::string(text));
  Strings words;
  for (std::size_t i = text.find(start) + start.size(); text.at(i) != '\n'; ++i) {
    if (text[i] == ' ') {
      words.emplace_back();
    } else if (text[i] == '\'') {
      const auto end = text.find('\'', i + 1);
      words.back() += text.substr(i + 1, end - i - 1);
      i = end;
    } else {
      words.back() += text[text[i] == '\\' ? ++i : i];
    }
  }
  return {words.back(), {words.begin(), words.end() - 2}};
}

State Machine::state() {
  if (node.queued && node.state == State::pending) {
    if (Clock::now() < queued_until) return node.state;
    node.queued = false;
    node.reason.clear();
    settles_at = queued_until + 3s;
    if (time_limit > 0s) node.expires_at = time(nullptr) + time_limit.count();
  }
  const bool is_due = node.expires_at > 0 && node.expires_at <= time(nullptr);
  if (is_due && (node.state == State::pending || node.state == State::running)) {
    node.state = State::terminated;
    has_expired = true;
    cut_power();
  }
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

/// One script's connection to its client.
class Machine::Session {
 public:
  Session(Machine& machine, const Streams& streams, const Client& client)
      : client(client), machine_(machine), streams_(streams) {}

  const Client& client;

  void print(const std::string& text) {
    unsent_ += text;
    if (is_awake() && !unsent_.empty()) streams_.out(std::exchange(unsent_, {}));
  }
  void say(const std::string& key, const std::string& value) {
    print(fmt::format("clusterhost {} {}\n", key, value));
  }

  /// Returns early if the machine changes. Throws if it loses power.
  void pause(Duration limit) {
    if (machine_.boots == boot_) machine_.changed_.wait_for(limit);
    if (machine_.boots != boot_) {
      throw ConnectionError(ConnectionError::Cause::dropped, "the connection is lost");
    }
  }

  /// Pauses, and answers the heartbeats that have come. False once there has been none for `lease`.
  bool listen(Duration lease, Duration limit = tick) {
    pause(std::min(limit, tick));
    // The scheduler watches no descriptors here.
    int size = 0;
    if (is_awake()) ioctl(streams_.input_fd, FIONREAD, &size);
    std::string beats(size, '\0');
    if (size > 0 && read(streams_.input_fd, beats.data(), size) > 0) heard_ = Clock::now();
    for (const auto& beat : split(beats, '\n')) unsent_ += "heard " + beat + "\n";
    print("");
    return Clock::now() - heard_ <= lease;
  }

  void await_client() {
    while (!is_awake()) sleep_for(tick);
    heard_ = Clock::now();
    print("");
  }

 private:
  static constexpr Duration tick = 500ms;

  bool is_awake() const { return !client.is_suspended(); }

  Machine& machine_;
  const Streams& streams_;
  int boot_ = machine_.boots;
  Clock::time_point heard_;
  std::string unsent_;
};

int Machine::run(const std::string& script, const Streams& streams, const Client& client) {
  const auto [name, arguments] = parse_call(script == run_input ? streams.input : script);
  Session session(*this, streams, client);
  session.await_client();
  session.pause(up_to(50ms));
  int status = 0;
  if (name == "login_shell") {
    session.print(client.demand());  // The user's other commands are steps.
  } else {
    status = dispatch(name, arguments, session);
  }
  session.await_client();
  return status;
}

int Machine::dispatch(const std::string& name, const Strings& arguments, Session& session) {
  static const std::set<std::string> without_effect{
      "end_ray_autoscaler", "equip_head",  "find_user",   "last_command", "mark_going",
      "note_failure",       "replace_kit", "stop_marked", "sweep_home",   "trust_key"};
  if (name == "lock") return hold_lock(arguments, session);
  if (name == "steps") return run_steps(arguments, session);
  if (name == "probe") {
    for (const auto& line : record) session.say("record", line);
    if (has_autoscaler) session.say("autoscaler", "exists");
    session.say("boot", std::to_string(boots));
    session.say("end", "end");
  } else if (name == "clear_node") {
    record.clear();
  } else if (name == "leave_journal") {
    for (std::size_t i = 1; i < arguments.size(); i += 2) {
      write_file(journal / arguments[i], arguments[i + 1]);
    }
  } else if (name == "write_autoscaler" || name == "read_autoscaler") {
    const bool writes = arguments.size() > 1;
    has_autoscaler = has_autoscaler || (writes && !arguments[1].empty());
    if (!has_autoscaler) return 0;
    if (writes) autoscaler_files_[arguments[2]] = arguments[3];
    if (writes && arguments[2] == "orders") leaving_since_boot_ = -1;
    session.say("exists", "yes");
    if (locks_[true].holder) session.say("occupied", "yes");
    for (const auto& [file, text] : autoscaler_files_) session.say(file, text);
  } else if (name == "mark_leaving") {
    if (arguments[1] == "resume" && leaving_since_boot_ == boots) {
      session.say("leaving", "yes");
    } else {
      leaving_since_boot_ = arguments[1] == "set" ? boots : -1;
    }
  } else if (name == "service") {
    if (arguments[1] == "stop") session.client.stop_autoscaler();
  } else if (!without_effect.contains(name)) {
    throw std::logic_error("the simulation does not know the script " + name);
  }
  return 0;
}

int Machine::hold_lock(const Strings& arguments, Session& session) {
  constexpr auto lease = 30s;
  const bool is_seat = arguments[0].ends_with("/autoscaler");
  const bool yields = arguments[1] == "yields";
  has_autoscaler = has_autoscaler || is_seat;
  Lock& lock = locks_[is_seat];
  {
    lock.queue += !yields;
    const OnExit leave_queue([&] {
      lock.queue -= !yields;
      changed_.notify();
    });
    changed_.notify();
    while (lock.holder || (yields && lock.queue > 0)) {
      session.print(lock.holder_yields ? "busy yields another\n" : "busy stays another\n");
      if (!session.listen(lease)) return 0;
    }
  }
  lock.holder = session.client.run;
  lock.since = Clock::now();
  lock.holder_yields = yields;
  const OnExit release([&] {
    lock.holder = 0;
    changed_.notify();
  });
  if (std::error_code none; !yields && !is_seat) {
    for (const auto& file : fs::directory_iterator(journal, none)) {
      session.print("launch " + read_file(file).value() + "\n");
      fs::remove(file);
      session.client.has_taken_journal = true;
    }
  }
  session.print("held\n");
  bool has_told = false;
  do {
    if (yields && lock.queue > 0 && !std::exchange(has_told, true)) session.print("wanted\n");
  } while (session.listen(lease));
  return 0;
}

int Machine::run_steps(const Strings& arguments, Session& session) {
  constexpr auto lease = 25s;
  const int run = ++step_runs_;
  if (!arguments[4].empty()) record = {arguments[4]};
  for (auto step = arguments.begin() + 5; step != arguments.end(); step += 3) {
    session.print("clusterhost-begins\n");
    for (const auto end = Clock::now() + up_to(slowest_step); Clock::now() < end;) {
      if (!session.listen(lease, std::chrono::ceil<Duration>(end - Clock::now()))) return 143;
      if (run == step_runs_) continue;
      session.print("clusterhost-fails 143\n");
      return 1;
    }
    if (parse_call(step[1]).first == "clear_node") record.clear();
    if (!step[2].empty()) record.push_back(step[2]);
  }
  session.print("clusterhost-ends\n");
  return 0;
}

}  // namespace clusterhost::simulation
