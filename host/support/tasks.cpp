#include "support/tasks.hpp"

#include <cxxabi.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <csignal>
#include <cstring>
#include <deque>
#include <future>
#include <thread>

#include "support/abandon_note.hpp"
#include "support/fd.hpp"
#include "support/sanitizers.hpp"

namespace clusterhost {
namespace {

namespace context = boost::context;

constexpr auto never = Clock::time_point::max();
constexpr std::size_t stack_size = 512 * 1024;  // Address space: only pages in use take memory.

volatile std::sig_atomic_t interrupted_by = 0;
int interrupt_fd = -1;

std::atomic<Clock::time_point> interrupted_at = never;
char abandon_note[4096] =
    "`clusterhost status FILE` shows any nodes that are left, and `clusterhost down FILE` removes "
    "them";

/// Only if there is room, since nothing may hold up a second interrupt.
void say_at_once(const char* text) {
  pollfd errors{STDERR_FILENO, POLLOUT, 0};
  if (::poll(&errors, 1, 0) <= 0) return;
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text, std::strlen(text));
}

void on_interrupt(int number) {
  const auto now = Clock::now();
  if (auto first = never; interrupted_at.compare_exchange_strong(first, now)) {
    interrupted_by = number;
    eventfd_write(interrupt_fd, 1);
  } else if (now - first > 1s) {  // `timeout`, for one, signals both its child and its group.
    say_at_once("\nerror: interrupted again, so the clean-up is not finished\n  ");
    say_at_once(abandon_note);
    say_at_once("\n");
    _exit(128 + number);
  }
}

}  // namespace

void set_abandon_note(std::string_view note) {
  abandon_note[note.copy(abandon_note, sizeof abandon_note - 1)] = '\0';
}

/// Most tasks are short, and a stack that is used again needs no system calls or page faults.
class Stacks {
 public:
  context::stack_context take() {
    if (spare_.empty()) return allocator_.allocate();
    const context::stack_context stack = spare_.back();
    spare_.pop_back();
    return stack;
  }

  void give_back(context::stack_context stack) {
    constexpr std::size_t most_spare = 128;
    spare_.size() < most_spare ? spare_.push_back(stack) : allocator_.deallocate(stack);
  }

 private:
  context::protected_fixedsize_stack allocator_{stack_size};
  std::vector<context::stack_context> spare_;
};

struct Task {
  /// The C++ runtime's per-thread record of exceptions in flight (Itanium ABI). Each task needs its
  /// own, or waiting inside a handler would mix up two tasks' exceptions.
  struct ExceptionState {
    void* caught = nullptr;
    unsigned int uncaught = 0;
  };

  struct Limit {
    Clock::time_point at;
    TimedOut error;
    bool shield = false;
  };

  Tasks* owner = nullptr;
  std::list<Task>::iterator place;
  std::function<void()> body;
  context::stack_context stack;
  context::fiber fiber;  // The task while it is suspended; the scheduler while the task runs.
  ExceptionState exceptions;
  WITH_TSAN(void* tsan_fiber = __tsan_get_current_fiber();)

  std::vector<Limit> limits;
  bool cancelled = false;
  bool waiting = false;
  pollfd watched{-1, 0, 0};
  Clock::time_point wake_at = never;
};

/// Runs on the main task's stack whenever that task waits.
class Scheduler {
 public:
  static Scheduler& get() {
    static Scheduler scheduler;
    return scheduler;
  }

  Task& current() { return *current_; }

  void start(Task& task) {
    struct KeepStack {  // The scheduler frees the stack, once it has left it.
      static void deallocate(context::stack_context&) {}
    };
    task.stack = stacks_.take();
    WITH_TSAN(__tsan_switch_to_fiber(task.tsan_fiber = __tsan_create_fiber(0), 0));
    task.fiber = context::fiber(
        std::allocator_arg, context::preallocated(task.stack.sp, task.stack.size, task.stack),
        KeepStack{}, [this, &task](context::fiber&& scheduler) { return run(task, scheduler); });
    WITH_TSAN(__tsan_switch_to_fiber(current_->tsan_fiber, 0));
    ready_.push_back(&task);
  }

  void wake(Task& task) {
    if (std::exchange(task.waiting, false)) ready_.push_back(&task);
  }

  /// Returns when woken, when `watched` is ready, or at `until`.
  void wait(Clock::time_point until, pollfd watched = {-1, 0, 0}) {
    Task& task = current();
    task.wake_at = std::min(until, check(task));
    task.watched = watched;
    task.waiting = true;
    waiting_.push_back(&task);
    if (&task == &main_) {
      run_others();
    } else {
      [[maybe_unused]] void* frames = nullptr;
      WITH_ASAN(__sanitizer_start_switch_fiber(&frames, main_stack_, main_stack_size_));
      task.fiber = std::move(task.fiber).resume();
      WITH_ASAN(__sanitizer_finish_switch_fiber(frames, nullptr, nullptr));
    }
    check(task);
  }

 private:
  /// Throws if `task` may wait no longer, and otherwise says until when it may.
  static Clock::time_point check(const Task& task) {
    const auto& limits = task.limits;
    auto outermost =
        std::find_if(limits.rbegin(), limits.rend(), std::mem_fn(&Task::Limit::shield));
    if (outermost != limits.rend()) {
      ++outermost;
    } else if (task.cancelled) {
      throw Cancelled{};
    }
    auto nearest = never;
    for (auto limit = outermost.base(); limit != limits.end(); ++limit) {
      if (limit->at <= Clock::now()) throw TimedOut(limit->error);
      nearest = std::min(nearest, limit->at);
    }
    return nearest;
  }

  context::fiber run(Task& task, context::fiber& scheduler) {
    WITH_ASAN(__sanitizer_finish_switch_fiber(nullptr, &main_stack_, &main_stack_size_));
    task.fiber = std::move(scheduler);
    try {
      const auto body = std::move(task.body);
      if (!task.cancelled) body();
    } catch (const Cancelled&) {
      // The owner asked for this.
    } catch (...) {
      if (!task.owner->failure_) task.owner->failure_ = std::current_exception();
      task.owner->cancel();
    }
    WITH_ASAN(__sanitizer_start_switch_fiber(nullptr, main_stack_, main_stack_size_));
    return std::move(task.fiber);
  }

  void run_others() {
    while (true) {
      if (ready_.empty()) poll_once();
      while (!ready_.empty()) {
        Task* task = ready_.front();
        ready_.pop_front();
        std::erase(waiting_, task);
        if (task == &main_) return;
        resume(*task);
      }
    }
  }

  void resume(Task& task) {
    auto& exceptions = *reinterpret_cast<Task::ExceptionState*>(abi::__cxa_get_globals());
    [[maybe_unused]] char* bottom = static_cast<char*>(task.stack.sp) - task.stack.size;
    [[maybe_unused]] void* frames = nullptr;
    current_ = &task;
    std::swap(exceptions, task.exceptions);
    WITH_ASAN(__sanitizer_start_switch_fiber(&frames, bottom, task.stack.size));
    WITH_TSAN(__tsan_switch_to_fiber(task.tsan_fiber, 0));
    task.fiber = std::move(task.fiber).resume();
    WITH_TSAN(__tsan_switch_to_fiber(main_.tsan_fiber, 0));
    WITH_ASAN(__sanitizer_finish_switch_fiber(frames, nullptr, nullptr));
    std::swap(exceptions, task.exceptions);
    current_ = &main_;

    if (task.fiber) return;
    WITH_ASAN(__asan_unpoison_memory_region(bottom, task.stack.size));
    WITH_TSAN(__tsan_destroy_fiber(task.tsan_fiber));
    stacks_.give_back(task.stack);
    task.owner->finished_.notify();
    task.owner->tasks_.erase(task.place);
  }

  void poll_once() {
    std::vector<pollfd> fds{{main_.cancelled ? -1 : interrupt_fd, POLLIN, 0}};
    auto wake_at = Clock::now() + 1h;
    for (const Task* task : waiting_) {
      if (task->watched.fd >= 0) fds.push_back(task->watched);
      wake_at = std::min(wake_at, task->wake_at);
    }
    const auto timeout = std::max(std::chrono::ceil<Duration>(wake_at - Clock::now()), 0ms);
    if (::poll(fds.data(), fds.size(), static_cast<int>(timeout.count())) < 0 && errno != EINTR) {
      throw system_failure("poll");
    }
    if (fds.front().revents != 0) {
      main_.cancelled = true;
      wake(main_);
    }
    const auto now = Clock::now();
    auto fd = fds.begin();
    for (Task* task : waiting_) {
      if (task->watched.fd >= 0) task->watched = *++fd;
      if (task->watched.revents != 0 || task->wake_at <= now) wake(*task);
    }
  }

  Task main_;
  Task* current_ = &main_;
  std::deque<Task*> ready_;
  std::vector<Task*> waiting_;
  Stacks stacks_;
  [[maybe_unused]] const void* main_stack_ = nullptr;
  [[maybe_unused]] std::size_t main_stack_size_ = 0;
};

namespace {

Task& this_task() { return Scheduler::get().current(); }

bool wait_for_events(int fd, short events, Clock::time_point until) {
  do {
    Scheduler::get().wait(until, {fd, events, 0});
    if (this_task().watched.revents != 0) return true;
  } while (Clock::now() < until);
  return false;
}

}  // namespace

void cancel_on_interrupt() {
  interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup, a hang-up stays ignored.
    if (std::signal(number, on_interrupt) == SIG_IGN && number == SIGHUP) {
      std::signal(number, SIG_IGN);
    }
  }
}

int interrupting_signal() { return interrupted_by; }

void sleep_for(Duration duration) { wait_for_events(-1, 0, Clock::now() + duration); }
void wait_readable(int fd) { wait_for_events(fd, POLLIN, never); }
bool wait_readable(int fd, Duration limit) {
  return wait_for_events(fd, POLLIN, Clock::now() + limit);
}
void wait_writable(int fd) { wait_for_events(fd, POLLOUT, never); }

void run_blocking(std::function<void()> work) {
  Pipe done = make_pipe();
  std::packaged_task<void()> job(std::move(work));
  auto result = job.get_future();
  std::thread([job = std::move(job), closes = std::move(done.write)]() mutable { job(); }).detach();
  wait_readable(done.read.get());
  result.get();
}

Deadline::Deadline(Duration limit, std::string message, std::string hint) {
  this_task().limits.push_back(
      {Clock::now() + limit, TimedOut(std::move(message), std::move(hint))});
}
Deadline::~Deadline() { this_task().limits.pop_back(); }

Shield::Shield(Duration limit) {
  this_task().limits.push_back({Clock::now() + limit, TimedOut("clean-up timed out"), true});
}
Shield::~Shield() { this_task().limits.pop_back(); }

void Signal::notify() {
  for (Task* task : std::exchange(waiters_, {})) Scheduler::get().wake(*task);
}

void Signal::wait() { wait_for(24h); }

bool Signal::wait_for(Duration limit) {
  Task* task = &this_task();
  waiters_.push_back(task);
  try {
    Scheduler::get().wait(Clock::now() + limit);
  } catch (...) {
    std::erase(waiters_, task);
    throw;
  }
  return std::erase(waiters_, task) == 0;
}

void Signal::wait_until(const std::function<bool()>& condition) {
  while (!condition()) wait();
}

Semaphore::Slot::Slot(Semaphore& semaphore) : semaphore_(semaphore) {
  semaphore.released_.wait_until([&] { return semaphore.free_ > 0; });
  --semaphore.free_;
}

Semaphore::Slot::~Slot() {
  ++semaphore_.free_;
  semaphore_.released_.notify();
}

Tasks::Tasks() = default;

Tasks::~Tasks() {
  if (!running()) return;
  cancel();
  const Shield shield(24h);  // The tasks limit their own clean-up.
  finished_.wait_until([&] { return !running(); });
}

void Tasks::spawn(std::function<void()> body) {
  Task& task = tasks_.emplace_back();
  task.owner = this;
  task.place = std::prev(tasks_.end());
  task.body = std::move(body);
  Scheduler::get().start(task);
}

void Tasks::cancel() {
  for (Task& task : tasks_) {
    task.cancelled = true;
    Scheduler::get().wake(task);
  }
}

void Tasks::join() {
  finished_.wait_until([&] { return !running(); });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void run_concurrently(std::size_t count, std::size_t width,
                      const std::function<void(std::size_t)>& body) {
  std::size_t next = 0;
  Tasks tasks;
  for (std::size_t i = 0; i < std::min(count, width); ++i) {
    tasks.spawn([&] {
      while (next < count) body(next++);
    });
  }
  tasks.join();
}

Duration back_off(int retry, Duration first, Duration most) {
  std::uint16_t chance = 0;
  if (getentropy(&chance, sizeof chance) != 0) throw system_failure("getentropy");
  const Duration full = std::min(first * (1L << std::clamp(retry - 1, 0, 16)), most);
  return std::max(first, full) * (100 + chance % 26) / 100;
}

}  // namespace clusterhost
