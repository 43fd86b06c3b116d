// The process groups of running commands, each in a numbered slot. None outlives tq, and none
// leaves a zombie. Because each has a group of its own, tq does for them what a shell does for its
// jobs: it passes Ctrl-Z on, and lends the terminal to a command that asks a question there.
#pragma once

#include <termios.h>

#include <optional>
#include <span>
#include <vector>

#include "os/exit_status.h"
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

  // Returns false, with errno set, if the program cannot be started.
  bool start(std::size_t slot, Launch launch);

  // Returns false if no process is left in the slot's group.
  [[nodiscard]] bool signal_group(std::size_t slot, int number) const;

  // How the process that was started has ended, once it has.
  [[nodiscard]] std::optional<ExitStatus> status(std::size_t slot) const {
    return slots_[slot].status;
  }

  // True if the kernel has stopped the command because it used the terminal.
  [[nodiscard]] bool wants_terminal(std::size_t slot) const { return slots_[slot].wants_terminal; }

  // Gives the command the terminal as soon as no other has it. Returns false if tq cannot, because
  // it is in the background itself.
  bool lend_terminal(std::size_t slot);

  void release(std::size_t slot);

  void wait_on(Wait& wait) const { wait.on(signals_.fd()); }
  void advance(const Wait& wait);

 private:
  struct Slot {
    std::optional<ExitStatus> status;
    bool wants_terminal = false;
  };

  void note_change(std::size_t slot, int wait_status);
  void reclaim_terminal();
  void signal_all(int number) const;

  Signals signals_{SIGCHLD, SIGTSTP};
  std::span<pid_t> groups_;  // This memory is shared with the guard. 0 marks a free slot.
  std::vector<Slot> slots_;
  Fd lifeline_;  // The guard kills every group when this closes.
  pid_t guard_ = 0;

  Fd terminal_;
  std::optional<std::size_t> borrower_;
  termios terminal_modes_{};  // As they were before the terminal was lent.
};

}  // namespace tq::os
