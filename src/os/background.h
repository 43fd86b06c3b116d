// Moves a call that can block, such as a name lookup, off the thread that runs the loop.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <optional>

#include "os/fd.h"
#include "os/wait.h"

namespace tq::os {

// Runs `work` on a detached thread that receives no signals. Returns false if the system has no
// thread to spare. The work must own all that it uses, as nothing waits for it to end.
bool start_thread(std::function<void()> work);

// A descriptor that one thread makes readable to wake another.
class Event {
 public:
  Event();
  void set() const;
  void clear() const;
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

enum class Blocking { allowed, forbidden };

// The result of a call. Destroying this object abandons the call.
template <typename T>
class Background {
 public:
  // The call is made at once, on this thread, if blocking is allowed or no thread can be started.
  Background(std::function<T()> call, Blocking blocking) {
    const auto work = [state = state_, call = std::move(call)] {
      try {
        state->result = call();
      } catch (...) {
        state->error = std::current_exception();
      }
      state->is_done = true;
      if (state->event) state->event->set();
    };
    if (blocking == Blocking::forbidden) state_->event.emplace();
    if (blocking == Blocking::allowed || !start_thread(work)) work();
  }

  void wait_on(Wait& wait) const { is_done() ? wait.skip() : wait.on(state_->event->fd()); }
  [[nodiscard]] bool is_done() const { return state_->is_done; }

  // Returns what the call returned, or throws what it threw. The call must be done.
  T take() {
    if (state_->error) std::rethrow_exception(state_->error);
    return std::move(*state_->result);
  }

 private:
  struct State {
    std::optional<Event> event;
    std::optional<T> result;
    std::exception_ptr error;
    std::atomic<bool> is_done = false;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace tq::os
