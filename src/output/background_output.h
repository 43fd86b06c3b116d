// The output of processes that finished commands have left in the background. Such a process may be
// a filter that has yet to write, as after `exec > >(tee log)`. It may also be a daemon that never
// closes its output. So at the end tq waits for this output, but only while more keeps coming.
#pragma once

#include <list>

#include "output/relay.h"

namespace tq::output {

class BackgroundOutput {
 public:
  explicit BackgroundOutput(Console& console) : console_(console) {}

  // Takes these relays over, and leaves the list empty.
  void adopt(std::list<Relay>& relays);

  // The last command has ended, so from now on silence ends the wait.
  void begin_last_wait();

  // Passes on what has been written, and waits for nothing more.
  void abandon();

  [[nodiscard]] bool is_over() const { return relays_.empty(); }

  void wait_on(os::Wait& wait);
  void advance(const os::Wait& wait, bool is_reader_gone);

 private:
  void finish_if(const std::function<bool(Relay&)>& is_over);

  Console& console_;
  std::list<Relay> relays_;
  std::optional<Time> silent_since_;  // It is set only during the last wait.
  bool is_reader_behind_ = false;
  bool has_late_output_ = false;
  bool is_abandoned_ = false;
};

}  // namespace tq::output
