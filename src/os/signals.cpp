#include "os/signals.h"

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

sigset_t mask(int how, std::initializer_list<int> numbers) {
  const sigset_t set = set_of(numbers);
  sigprocmask(how, &set, nullptr);
  return set;
}

bool is_ignored(int number) {
  struct sigaction action {};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void restore_default(int number) { static_cast<void>(std::signal(number, SIG_DFL)); }

}  // namespace

Signals::Signals(std::initializer_list<int> numbers) {
  const sigset_t set = mask(SIG_BLOCK, numbers);
  fd_ = opened(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "a signal descriptor");
}

Signals Signals::to_stop() {
  return is_ignored(SIGHUP) ? Signals{SIGTERM, SIGINT} : Signals{SIGTERM, SIGINT, SIGHUP};
}

std::optional<int> Signals::take() {
  signalfd_siginfo info{};
  if (read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

void sleep_for(Duration duration) {
  const sigset_t set = set_of({SIGTERM, SIGINT, SIGHUP});
  const timespec timeout{duration / 1s, duration % 1s / 1ns};
  const int number = sigtimedwait(&set, nullptr, &timeout);
  if (number < 0) return;
  static_cast<void>(raise(number));  // Pending again, for whoever catches this.
  throw Error(Fault::interrupted, "interrupted");
}

void block_write_signals() { mask(SIG_BLOCK, {SIGPIPE, SIGXFSZ}); }

void block_ignored_signals() {
  for (int number = 1; number < NSIG; ++number) {
    if (!is_ignored(number)) continue;
    mask(SIG_BLOCK, {number});
    restore_default(number);
  }
}

void yield_to(int number) {
  restore_default(number);
  static_cast<void>(raise(number));
  mask(SIG_UNBLOCK, {number});
  mask(SIG_BLOCK, {number});
}

}  // namespace tq::os
