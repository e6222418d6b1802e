#include "reconcile/head_hold.hpp"

#include "node/login.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost {

HeadHold::HeadHold(Cluster& cluster, bool has_lock, HeadLock::Options options)
    : cluster_(cluster), has_lock_(has_lock), options_(std::move(options)) {
  options_.on_wait = [this] { state_ = State::contended; };
}

HeadHold::State HeadHold::state() const {
  if (!lock_ || state_ < State::equipping) return state_;
  if (!lock_->lost().empty()) return State::lost;
  return lock_->wanted() ? State::wanted : state_;
}

HeadHold::State HeadHold::confirm(Duration within) {
  const auto asked = Clock::now();
  if (asked - confirmed_at_ < within) return state();
  // Until it is taken, that task may fail and destroy the lock while we wait on it.
  if (!is_taking() && is_locked() && lock_->confirm()) confirmed_at_ = asked;
  return state();
}

ConnectionError HeadHold::loss() const {
  const std::string why = lock_ ? std::string(lock_->lost()) : "";
  return {ConnectionError::Cause::dropped,
          "lost the lock on the head" + (why.empty() ? "" : ": " + why), "run the command again"};
}

void HeadHold::take(const Node& head, Clock::time_point deadline,
                    std::function<bool(const Error&)> is_bearable, std::function<void()> equip) {
  state_ = State::taking;
  instance_ = instance_of(head);
  taking_.spawn([=, this, is_bearable = std::move(is_bearable), equip = std::move(equip)] {
    const OnExit at_end([this] {
      if (state_ < State::fresh) release();
      options_.on_change();
    });
    const auto asked = Clock::now();
    try {
      if (has_lock_) lock(head, deadline);
      state_ = State::equipping;
      if (equip) equip();
      state_ = State::fresh;
    } catch (const ClusterBusy&) {
      throw;
    } catch (Error& error) {
      error.add_context("on " + label_of(head));
      if (!is_bearable(error)) throw;
      log::warning("{}", error.describe());
      state_ = state_ == State::equipping ? State::fresh : State::out_of_reach;
      if (state_ == State::out_of_reach && is_cut_off(error)) {
        silent_head_ = head;
        silent_at_ = asked;  // We may have been suspended while we waited.
      }
    }
  });
}

bool HeadHold::retry_silent_head() {
  const auto asked = Clock::now();
  if (state_ != State::out_of_reach || !silent_head_ || asked - silent_at_ < 2s) return false;
  const Node head = *silent_head_;
  try {
    lock(head, asked);
    release();  // The next round takes it, and looks again.
  } catch (const ClusterBusy&) {
    release();
    throw;
  } catch (const Error& error) {
    log::debug("{}", error.what());
    state_ = State::out_of_reach;
    // A time-out must not call for the next try at once, unless it took longer than any can.
    silent_at_ = std::min(Clock::now(), asked + 3 * cluster_.spec().auth.connect_timeout + 5s);
  }
  return true;
}

// A connection that happens to break is no proof that nobody else can hold the head.
void HeadHold::lock(const Node& head, Clock::time_point deadline) {
  constexpr int most_tries = 3;
  for (int tries = 1;; ++tries) {
    try {
      await_login(cluster_, head, deadline);
      const auto asked = Clock::now();
      lock_.emplace(cluster_, head, options_);
      confirmed_at_ = asked;
      return;
    } catch (const ClusterBusy&) {
      throw;
    } catch (const Error& error) {
      const auto* lost = dynamic_cast<const ConnectionError*>(&error);
      if (tries == most_tries || (lost && lost->cause() != ConnectionError::Cause::dropped)) throw;
      log::debug("{}", error.what());
    }
  }
}

bool HeadHold::settle() {
  if (state_ != State::fresh) return false;
  state_ = State::held;
  return true;
}

void HeadHold::release(State to) {
  state_ = to;
  lock_.reset();
  silent_head_.reset();
}

}  // namespace clusterhost
