#include "os/signals.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"

namespace tq::os {
namespace {

sigset_t set_of(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

sigset_t stop_signals() { return set_of({SIGTERM, SIGINT, SIGHUP}); }

void mask(int how, std::initializer_list<int> numbers) {
  const sigset_t set = set_of(numbers);
  sigprocmask(how, &set, nullptr);
}

bool is_ignored(int number) {
  struct sigaction action {};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void raise_unblocked(int number) {
  static_cast<void>(raise(number));
  mask(SIG_UNBLOCK, {number});
}

}  // namespace

Signals::Signals(std::initializer_list<int> numbers) {
  sigset_t set = set_of(numbers);
  for (const int number : numbers) {
    if (is_ignored(number)) sigdelset(&set, number);
  }
  sigprocmask(SIG_BLOCK, &set, nullptr);
  fd_ = opened(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "a signal descriptor");
}

std::optional<int> Signals::take() {
  signalfd_siginfo info{};
  if (read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

void sleep_for(Duration duration) {
  const sigset_t set = stop_signals();
  const timespec timeout{duration / 1s, static_cast<long>(duration % 1s / 1ns)};
  const int number = sigtimedwait(&set, nullptr, &timeout);
  if (number < 0) return;
  static_cast<void>(raise(number));  // This makes it pending again, for the caller.
  throw Error(Fault::interrupted, "interrupted");
}

void set_up_signals() {
  mask(SIG_BLOCK, {SIGPIPE, SIGXFSZ});
  // The kernel would otherwise discard the exit status of each child.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  if (getpid() != 1) return;
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGQUIT}) {
    if (is_ignored(number)) continue;
    static_cast<void>(std::signal(number, [](int received) { _exit(signal_status + received); }));
  }
}

std::optional<int> unblock_stop_signals() {
  const sigset_t set = stop_signals();
  const timespec no_wait{};
  std::optional<int> pending;
  for (int number = 0; (number = sigtimedwait(&set, nullptr, &no_wait)) > 0;) pending = number;
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  return pending;
}

bool is_in_foreground() {
  const Fd terminal(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return terminal && tcgetpgrp(terminal.get()) == getpgrp();
}

void suspend() {
  raise_unblocked(SIGTSTP);
  mask(SIG_BLOCK, {SIGTSTP});
}

void die_of(int number) {
  raise_unblocked(number);
  _exit(signal_status + number);
}

}  // namespace tq::os
