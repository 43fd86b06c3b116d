#include "os/wait.h"

#include <algorithm>
#include <cerrno>
#include <span>

namespace tq::os {
namespace {

thread_local bool is_spinning = false;

// A spin that finds nothing may have kept the peer off this core, so the next waits do not spin.
bool spin(std::span<pollfd> fds, Time deadline) {
  constexpr int waits_after_a_miss = 32;
  thread_local int waits_to_skip = 0;
  if (!is_spinning) return false;
  const Time end = now() + spin_time / 2;
  if (deadline < end || --waits_to_skip > 0) return false;
  waits_to_skip = 0;
  while (now() < end) {
    if (poll(fds.data(), fds.size(), 0) > 0) return true;
  }
  waits_to_skip = waits_after_a_miss;
  return false;
}

bool poll_until(std::span<pollfd> fds, Time deadline) {
  if (spin(fds, deadline)) return true;
  int found = 0;
  do {
    // Linux lets a poll run over by 0.1%, so a long one stops short and then waits the rest.
    Duration left = std::clamp<Duration>(deadline - now(), 0s, 24h);
    if (left > 1s) left -= left / 100;
    const timespec timeout{left / 1s, static_cast<long>(left % 1s / 1ns)};
    found = ppoll(fds.data(), fds.size(), &timeout, nullptr);
  } while ((found < 0 && errno == EINTR) || (found == 0 && now() < deadline));
  return found > 0;
}

}  // namespace

void set_spinning(bool on) { is_spinning = on; }

void Wait::block() {
  poll_until(watched_, deadline_);
  std::erase_if(watched_, [](const pollfd& entry) { return entry.revents == 0; });
  found_.swap(watched_);
  watched_.clear();
  deadline_ = never;
}

bool Wait::ready(int fd, short events) const {
  return std::ranges::any_of(
      found_, [&](const pollfd& entry) { return entry.fd == fd && (entry.revents & events) != 0; });
}

bool wait_for(int fd, short events, Time deadline) {
  pollfd entry{fd, events, 0};
  return poll_until({&entry, 1}, deadline);
}

}  // namespace tq::os
