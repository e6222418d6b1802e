// Concurrency on one thread. A task is a fiber that runs until it waits, so code reads top to
// bottom, shares data without locks, and a thousand waiting nodes cost a thousand small stacks.
// Every wait throws Cancelled if its task was cancelled, or TimedOut past an enclosing Deadline.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "support/error.hpp"

namespace clusterhost {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;

/// Not an Error, so that ordinary handlers let it pass.
struct Cancelled {};

class TimedOut : public Error {
 public:
  using Error::Error;
};

struct Task;

/// From now on SIGINT, SIGTERM and SIGHUP cancel the main task. A second one ends the process.
void cancel_on_interrupt();
/// The signal that cancelled the main task, or 0.
int interrupting_signal();

void sleep_for(Duration duration);
void wait_readable(int fd);
/// False if `limit` passed first.
bool wait_readable(int fd, Duration limit);
void wait_writable(int fd);
/// Runs `work` on a thread, for calls that cannot wait our way. If the wait is cut short the
/// thread carries on, so `work` must own all that it uses.
void run_blocking(std::function<void()> work);

/// Limits every wait of the current task while it is in scope.
class Deadline {
 public:
  Deadline(Duration limit, std::string message, std::string hint = {});
  Deadline(const Deadline&) = delete;
  ~Deadline();
};

/// Lets clean-up code wait for up to `limit`, in spite of cancellation and of outer deadlines.
class Shield {
 public:
  explicit Shield(Duration limit);
  Shield(const Shield&) = delete;
  ~Shield();
};

/// Wakes the tasks that wait for some state to change.
class Signal {
 public:
  void notify();
  void wait();
  /// False if `limit` passed first.
  bool wait_for(Duration limit);
  void wait_until(const std::function<bool()>& condition);

 private:
  std::vector<Task*> waiters_;
};

/// Admits a limited number of tasks at a time.
class Semaphore {
 public:
  explicit Semaphore(std::size_t slots = 1) : free_(slots) {}

  class Slot {
   public:
    explicit Slot(Semaphore& semaphore);
    Slot(const Slot&) = delete;
    ~Slot();

   private:
    Semaphore& semaphore_;
  };

 private:
  std::size_t free_;
  Signal released_;
};

/// Owns tasks: none outlives it. The first to throw cancels the others.
class Tasks {
 public:
  Tasks();
  Tasks(const Tasks&) = delete;
  /// Cancels the tasks and waits for them.
  ~Tasks();

  void spawn(std::function<void()> body);
  bool running() const { return !tasks_.empty(); }
  void cancel();
  /// Waits for all, then throws what the first to fail threw.
  void join();

 private:
  friend class Scheduler;
  std::list<Task> tasks_;
  std::exception_ptr failure_;
  Signal finished_;
};

/// Calls `body(0)` to `body(count - 1)`, `width` at a time.
void run_concurrently(std::size_t count, std::size_t width,
                      const std::function<void(std::size_t)>& body);

/// How long to wait before retry number `retry` (from 1): doubling from `first`, with jitter.
Duration back_off(int retry, Duration first, Duration most);

}  // namespace clusterhost
