// Signals as events on a descriptor. tq blocks the signals that it waits for and ignores
// none, so a command inherits no ignored signal but those that were ignored when tq started.
#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>

#include "base/duration.h"
#include "os/fd.h"

namespace tq::os {

// A shell reports a process that a signal ended as this plus the signal's number.
inline constexpr int signal_status = 128;

// timeout(1) signals a process and then its group. Signals this close together are one request.
inline constexpr Duration signal_echo = 2ms;

class Signals {
 public:
  // Blocks these signals for the rest of the process. A signal that is ignored, as SIGHUP is
  // under nohup, stays ignored and is never reported.
  explicit Signals(std::initializer_list<int> numbers);

  static Signals to_stop() { return Signals{SIGTERM, SIGINT, SIGHUP}; }

  [[nodiscard]] int fd() const { return fd_.get(); }
  std::optional<int> take();

 private:
  Fd fd_;
};

// Makes a closed pipe or a file size limit an error from write. For PID 1, to which the kernel
// delivers only signals that have a handler, it also makes the signals to stop end the process.
void set_up_signals();

// Sleeps, or throws Fault::interrupted if a signal to stop is or becomes pending.
void sleep_for(Duration duration);

// Lets SIGTERM, SIGINT and SIGHUP end the process again. If one is pending, it is taken and
// returned.
std::optional<int> unblock_stop_signals();

// True if Ctrl-C on this process's terminal would reach it, wherever its streams lead.
bool is_in_foreground();

// Stops this process as Ctrl-Z does, and returns once it is continued.
void suspend();

// Ends the process by this signal, so that a shell sees the usual status.
[[noreturn]] void die_of(int number);

}  // namespace tq::os
