#include "os/background.h"

#include <sys/eventfd.h>

#include <csignal>
#include <system_error>
#include <thread>

namespace tq::os {

bool start_thread(std::function<void()> work) {
  // A new thread inherits the signal mask.
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &original);
  bool started = true;
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  return started;
}

Event::Event() : fd_(opened(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "an event descriptor")) {}

void Event::set() const { eventfd_write(fd(), 1); }

void Event::clear() const {
  eventfd_t ignored = 0;
  eventfd_read(fd(), &ignored);
}

}  // namespace tq::os
