#include "os/children.h"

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
  prctl(PR_SET_NAME, "task-guard");  // Out of the way of `pkill -KILL tq`.
  dup2(lifeline.get(), STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  wait_for(STDIN_FILENO, POLLIN, never);
  for (const pid_t group : groups) {
    if (group != 0) kill(-group, SIGKILL);
  }
  _exit(0);
}

}  // namespace

Children::Children(std::size_t slots) : statuses_(slots) {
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
  lifeline_ = Fd();
  waitpid(guard_, nullptr, 0);
  munmap(groups_.data(), groups_.size_bytes());
}

bool Children::start(std::size_t slot, Launch launch) {
  launch.tether = &groups_[slot];
  statuses_[slot].reset();
  if (spawn(launch)) return true;
  release(slot);
  return false;
}

bool Children::signal_group(std::size_t slot, int number) const {
  return groups_[slot] != 0 && kill(-groups_[slot], number) == 0;
}

void Children::reap(const Wait& wait) {
  if (!wait.ready(endings_.fd())) return;
  endings_.take();
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    const auto group = std::ranges::find(groups_, pid);
    if (group != groups_.end()) {
      statuses_[static_cast<std::size_t>(group - groups_.begin())] = status;
    }
  }
}

}  // namespace tq::os
