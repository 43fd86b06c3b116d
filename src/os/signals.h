// Signals as events on a descriptor. tq has no handlers and ignores nothing: it blocks, so a child
// needs only an empty mask to start with the defaults.
#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>

#include "base/duration.h"
#include "os/fd.h"

namespace tq::os {

class Signals {
 public:
  // They stay blocked for the rest of the process.
  explicit Signals(std::initializer_list<int> numbers);

  // SIGTERM, SIGINT, and SIGHUP unless it is ignored, as under nohup.
  static Signals to_stop();

  [[nodiscard]] int fd() const { return fd_.get(); }
  std::optional<int> take();

 private:
  Fd fd_;
};

// Sleeps, or throws Fault::interrupted if a signal to stop is or becomes pending.
void sleep_for(Duration duration);

// Makes a closed pipe or a file size limit an error from write.
void block_write_signals();

// Turns each signal that the caller left ignored into a blocked one with the default action.
void block_ignored_signals();

// Lets a blocked signal do what it does by default, so that a shell sees the usual status.
void yield_to(int number);

}  // namespace tq::os
