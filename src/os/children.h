// The process groups of running commands. None outlives tq, and none leaves a zombie.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "os/signals.h"
#include "os/spawn.h"
#include "os/wait.h"

namespace tq::os {

class Children {
 public:
  explicit Children(std::size_t slots);
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children();

  // False, with errno set, if the program cannot be started.
  bool start(std::size_t slot, Launch launch);

  // False if no process is left in the slot's group.
  [[nodiscard]] bool signal_group(std::size_t slot, int number) const;

  // The wait status of the process that was started, once it has ended.
  [[nodiscard]] std::optional<int> status(std::size_t slot) const { return statuses_[slot]; }

  void release(std::size_t slot) { groups_[slot] = 0; }

  void wait_on(Wait& wait) const { wait.on(endings_.fd()); }
  void reap(const Wait& wait);

 private:
  Signals endings_{SIGCHLD};
  std::span<pid_t> groups_;  // Memory shared with the guard; 0 marks a free slot.
  std::vector<std::optional<int>> statuses_;
  Fd lifeline_;  // The guard kills every group when this closes.
  pid_t guard_ = 0;
};

}  // namespace tq::os
