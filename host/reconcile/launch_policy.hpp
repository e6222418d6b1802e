// When to ask for machines again, and when to give up. It only keeps books.
#pragma once

#include "reconcile/outcome.hpp"

namespace clusterhost {

inline bool may_pass(sdk::Code code) {
  return code == sdk::Code::capacity || code == sdk::Code::throttled ||
         code == sdk::Code::unavailable;
}

/// For the launches of one run, by node type.
class LaunchPolicy {
 public:
  /// Stands for the head, whose type workers may have too.
  static constexpr const char* head = "";

  /// A command gives a type up for good. With `on_rest`, which is told of it, a type only rests.
  explicit LaunchPolicy(bool has_tokens, std::function<void(const std::string&)> on_rest = {})
      : has_tokens_(has_tokens), on_rest_(std::move(on_rest)) {}

  struct Standing {
    std::optional<Error> error;     ///< Why no more are asked for.
    Clock::time_point rests_until;  ///< Without an error, a retry is due then.
    /// `no_capacity` or `launch_refused`, if the last launch met with that.
    Outcome::Kind obstacle = Outcome::Kind::reached;
  };
  const Standing& standing(const std::string& type) { return books_[type]; }
  Strings zones_to_avoid(const std::string& type) const;

  void note_launch(const std::string& type, int count, const sdk::Launched& launched);
  void note_failure(const std::string& type, const Error& error);
  /// A new node failed or vanished before it was ready.
  void note_loss(const std::string& type, const std::string& reason, int wanted);
  void note_failed_start(const std::string& type, const Error& error);
  /// A new node came up, and never took work.
  void note_dud(const std::string& type, const std::string& reason);
  void note_service(const std::string& type);
  /// Lets the types that have rested enough be launched again.
  void end_rests(Clock::time_point now);

 private:
  struct Book : Standing {
    int retries = 0;
    int losses = 0;
    int rests = 0;
    int duds = 0;
    bool has_served = false;
    std::map<std::string, Clock::time_point> empty_zones;
  };

  void give_up(const std::string& type, const Error& why);
  void rest(const std::string& type, const Error& why, std::optional<Duration> delay);

  bool has_tokens_;
  std::function<void(const std::string&)> on_rest_;
  std::map<std::string, Book> books_;
};

/// For a job, whose cluster is of use only when it is whole.
class RelaunchPolicy {
 public:
  enum class Verdict { give_up, resume, start_anew };

  /// `finds_loss` says whether one of the outcome's nodes has died. It is asked only if need be.
  Verdict judge(const Outcome& outcome, bool has_had_nodes,
                const std::function<bool()>& finds_loss);

 private:
  int plugin_faults_ = 0;
  int false_starts_ = 0;
  int cuts_ = 0;
  int refusals_ = 0;
  bool uses_spot_ = false;
};

}  // namespace clusterhost
