// Simulated time, and processes that take turns in it. Only one thing runs at once, and events that
// are due together run in the order in which they were added, so a run depends on nothing else.
#pragma once

#include <ucontext.h>

#include <array>
#include <functional>
#include <map>
#include <memory>

#include "base/duration.h"

namespace tq::simulation {

// Every clock of a run starts here, both the steady ones and the time of day.
inline constexpr Time dawn{1'800'000'000s};

class Scheduler {
 public:
  [[nodiscard]] Time now() const { return now_; }

  void at(Time time, std::function<void()> event) {
    events_.emplace(std::max(time, now_), std::move(event));
  }
  void after(Duration delay, std::function<void()> event) { at(now_ + delay, std::move(event)); }

  // Moves the clock to the next event, which must exist, and returns that event.
  std::function<void()> advance();

 private:
  Time now_ = dawn;
  std::multimap<Time, std::function<void()>> events_;
};

// Code that blocks, on a stack of its own.
class Process {
 public:
  explicit Process(Scheduler& scheduler) : scheduler_(scheduler) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // The process that is running, or null while the scheduler is.
  static Process* current();

  void start(std::function<void()> body);

  // The process calls this to wait until the deadline, or until it is woken.
  void sleep_until(Time deadline);

  void wake();
  void freeze_until(Time time) { frozen_until_ = std::max(frozen_until_, time); }

  // From now on each wait throws, so that the stack unwinds.
  void kill();

  [[nodiscard]] bool is_killed() const { return is_killed_; }
  [[nodiscard]] bool is_alive() const { return stack_ && !is_killed_; }

  // This is not an Error, so tq never takes it for something to try again.
  struct Killed : std::exception {};

 private:
  using Stack = std::array<char, std::size_t{512} << 10U>;

  static void enter();
  void resume_at(Time time);
  void resume();

  Scheduler& scheduler_;
  std::function<void()> body_;
  std::unique_ptr<Stack> stack_;
  ucontext_t context_{};
  ucontext_t caller_{};
  std::array<void*, 2> exceptions_{};  // The runtime's record of those that this stack is handling.
  std::uint64_t turn_ = 0;             // A wake-up that was meant for an earlier turn is ignored.
  Time frozen_until_{};
  bool is_killed_ = false;
};

}  // namespace tq::simulation
