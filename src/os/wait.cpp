#include "os/wait.h"

#include <algorithm>
#include <cerrno>
#include <span>

namespace tq::os {
namespace {

bool looks_first = false;

// Looking in vain may mean that the peer needs this very core, so it is then left off for a while.
bool look(std::span<pollfd> fds, Time deadline) {
  static int waits_to_skip = 0;
  const Time end = now() + moment / 2;
  if (!looks_first || deadline < end || --waits_to_skip > 0) return false;
  waits_to_skip = 0;
  while (now() < end) {
    if (poll(fds.data(), fds.size(), 0) > 0) return true;
  }
  waits_to_skip = 32;
  return false;
}

bool poll_until(std::span<pollfd> fds, Time deadline) {
  if (look(fds, deadline)) return true;
  int found = 0;
  do {
    // Linux lets a poll run over by 0.1%, so a long one stops short and then waits the rest.
    Duration left = std::clamp<Duration>(deadline - now(), 0s, 24h);
    if (left > 1s) left -= left / 100;
    const timespec timeout{left / 1s, left % 1s / 1ns};
    found = ppoll(fds.data(), fds.size(), &timeout, nullptr);
  } while ((found < 0 && errno == EINTR) || (found == 0 && now() < deadline));
  return found > 0;
}

}  // namespace

void expect_quick_events(bool quick) { looks_first = quick; }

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
