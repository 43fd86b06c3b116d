// One wait for many things: each part of a loop adds its descriptors and its next deadline.
#pragma once

#include <poll.h>

#include <vector>

#include "base/duration.h"

namespace tq::os {

// Going to sleep and waking takes about this long, so a peer that is quicker is worth spinning for.
inline constexpr Duration spin_time = 200us;

// While this is on, each of this thread's waits first polls briefly without sleeping.
void set_spinning(bool on);

class Wait {
 public:
  // Errors and hang-ups end the wait whatever the events.
  void on(int fd, short events = POLLIN) { watched_.push_back({fd, events, 0}); }
  void until(Time deadline) { deadline_ = std::min(deadline_, deadline); }
  void skip() { deadline_ = Time{}; }

  // Waits, then forgets what was added.
  void block();

  // What the last wait found on this descriptor.
  [[nodiscard]] bool ready(int fd, short events = ~0) const;

 private:
  std::vector<pollfd> watched_;
  std::vector<pollfd> found_;
  Time deadline_ = never;
};

// False if the deadline came first.
bool wait_for(int fd, short events, Time deadline);

}  // namespace tq::os
