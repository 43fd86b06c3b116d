#include "simulation/scheduler.h"

#include <cxxabi.h>

#include <utility>

namespace tq::simulation {
namespace {

// Each turn takes time, so that a process which never sleeps cannot stop the clock.
constexpr Duration time_to_wake = 5us;

thread_local Process* running = nullptr;

}  // namespace

std::function<void()> Scheduler::advance() {
  auto event = events_.extract(events_.begin());
  now_ = event.key();
  return std::move(event.mapped());
}

Process* Process::current() { return running; }

void Process::start(std::function<void()> body) {
  body_ = std::move(body);
  stack_ = std::make_unique_for_overwrite<Stack>();
  getcontext(&context_);
  context_.uc_stack = {stack_->data(), 0, stack_->size()};
  context_.uc_link = &caller_;
  makecontext(&context_, &Process::enter, 0);
  wake();
}

void Process::enter() {
  try {
    if (!running->is_killed_) running->body_();
  } catch (const Killed&) {  // NOLINT(bugprone-empty-catch)
    // The stack has been unwound, which is all that was wanted.
  }
  running->body_ = nullptr;
}

void Process::sleep_until(Time deadline) {
  if (!is_killed_) {
    if (deadline != never) resume_at(std::max(deadline, scheduler_.now() + time_to_wake));
    swapcontext(&context_, &caller_);
  }
  if (is_killed_) throw Killed();
}

void Process::wake() { resume_at(scheduler_.now() + time_to_wake); }

void Process::kill() {
  is_killed_ = true;
  if (running == this) throw Killed();
  if (stack_) resume();
}

void Process::resume_at(Time time) {
  scheduler_.at(time, [this, turn = turn_] {
    if (turn != turn_ || !stack_) return;
    scheduler_.now() < frozen_until_ ? resume_at(frozen_until_) : resume();
  });
}

// tq also waits inside catch blocks and destructors. The runtime keeps one record of exceptions for
// each thread, so each stack brings its own.
void Process::resume() {
  auto& exceptions = *reinterpret_cast<decltype(exceptions_)*>(abi::__cxa_get_globals());
  ++turn_;
  Process* outer = std::exchange(running, this);
  std::swap(exceptions, exceptions_);
  swapcontext(&caller_, &context_);
  std::swap(exceptions, exceptions_);
  running = outer;
  if (!body_) stack_.reset();
}

}  // namespace tq::simulation
