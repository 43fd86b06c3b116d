#include "os/children.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace tq::os {
namespace {

// A death signal reaches only direct children. This process outlives a killed tq just long enough
// to end the rest of each group.
[[noreturn]] void guard(const Fd& lifeline, std::span<const pid_t> groups) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  prctl(PR_SET_NAME, "task-guard");  // `pkill -KILL tq` must not match this name.
  dup2(lifeline.get(), STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  wait_for(STDIN_FILENO, POLLIN, never);
  for (const pid_t group : groups) {
    if (group != 0) kill(-group, SIGKILL);
  }
  _exit(0);
}

}  // namespace

Children::Children(std::size_t slots) : slots_(slots) {
  // These tell that a command wants the terminal. Shells ignore them in $(...), as tmux does.
  for (const int number : {SIGTTIN, SIGTTOU}) static_cast<void>(std::signal(number, SIG_DFL));
  // Taking the terminal back would otherwise stop tq, which is then in the background.
  const Signals blocked{SIGTTOU};
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  void* shared = mmap(nullptr, slots * sizeof(pid_t), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  groups_ = {static_cast<pid_t*>(shared), slots};
  Pipe pipe = Pipe::open();
  guard_ = fork();
  if (guard_ < 0) throw Error(Fault::usage, "cannot start a process: ", last_error());
  if (guard_ == 0) guard(pipe.reader, groups_);
  lifeline_ = std::move(pipe.writer);
}

Children::~Children() {
  reclaim_terminal();
  lifeline_ = Fd();
  waitpid(guard_, nullptr, 0);
  munmap(groups_.data(), groups_.size_bytes());
}

bool Children::start(std::size_t slot, Launch launch) {
  launch.pid_slot = &groups_[slot];
  slots_[slot] = {};
  if (spawn(launch)) return true;
  release(slot);
  return false;
}

bool Children::signal_group(std::size_t slot, int number) const {
  return groups_[slot] != 0 && kill(-groups_[slot], number) == 0;
}

void Children::signal_all(int number) const {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    static_cast<void>(signal_group(slot, number));
  }
}

void Children::release(std::size_t slot) {
  if (borrower_ == slot) reclaim_terminal();
  groups_[slot] = 0;
}

void Children::advance(const Wait& wait) {
  if (!wait.ready(signals_.fd())) return;
  if (signals_.take() == SIGTSTP) {
    reclaim_terminal();
    signal_all(SIGTSTP);
    suspend();
    for (Slot& slot : slots_) slot.wants_terminal = false;
    signal_all(SIGCONT);
  }
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
    const auto group = std::ranges::find(groups_, pid);
    if (group != groups_.end()) {
      note_change(static_cast<std::size_t>(group - groups_.begin()), status);
    }
  }
}

void Children::note_change(std::size_t slot, int wait_status) {
  const int stopped_by = WIFSTOPPED(wait_status) ? WSTOPSIG(wait_status) : 0;
  Slot& state = slots_[slot];
  state.wants_terminal = stopped_by == SIGTTIN || stopped_by == SIGTTOU;
  if (stopped_by == 0) state.status = ExitStatus::from_wait_status(wait_status);
  if (borrower_ != slot) return;
  // Ctrl-C and Ctrl-Z have reached only the borrower, but were meant for tq's whole job.
  for (const int key_signal : {SIGINT, SIGQUIT, SIGTSTP}) {
    // Many programs catch SIGINT and then exit 130. Status 131 is more likely a plain failure.
    const bool has_ended_by_it =
        state.status &&
        (key_signal == SIGINT ? state.status->is_by(SIGINT) : state.status->signal == key_signal);
    if (stopped_by != key_signal && !has_ended_by_it) continue;
    reclaim_terminal();
    kill(0, key_signal);
  }
}

bool Children::lend_terminal(std::size_t slot) {
  if (borrower_ && borrower_ != slot) return true;
  if (!terminal_) terminal_ = Fd(open("/dev/tty", O_RDWR | O_CLOEXEC));
  if (tcgetpgrp(terminal_.get()) != getpgrp()) return false;
  tcgetattr(terminal_.get(), &terminal_modes_);
  tcsetpgrp(terminal_.get(), groups_[slot]);
  borrower_ = slot;
  slots_[slot].wants_terminal = false;
  return signal_group(slot, SIGCONT);
}

// A command that was stopped at a password prompt has left the echo turned off.
void Children::reclaim_terminal() {
  if (!std::exchange(borrower_, std::nullopt)) return;
  tcsetpgrp(terminal_.get(), getpgrp());
  tcsetattr(terminal_.get(), TCSANOW, &terminal_modes_);
}

}  // namespace tq::os
