#include "simulation/system.h"

#include <netinet/in.h>
#include <sys/utsname.h>

#include <csignal>

#include "os/background.h"

namespace tq::simulation {
namespace {

thread_local World* the_world = nullptr;
thread_local Network* the_network = nullptr;

Actor* current_actor() { return static_cast<Actor*>(Process::current()); }

bool is_simulated(int fd) { return the_network != nullptr && the_network->has(fd); }

Time end_of(const timespec& timeout) {
  return the_world->now() + std::chrono::seconds(timeout.tv_sec) + Duration(timeout.tv_nsec / 1000);
}

int fail_with(int number) {
  errno = number;
  return -1;
}

int count_ready(std::span<pollfd> fds) {
  int ready = 0;
  for (pollfd& entry : fds) {
    const bool is_readable = is_simulated(entry.fd) && the_network->is_readable(entry.fd);
    entry.revents = static_cast<short>((is_readable ? POLLIN : 0) | (entry.events & POLLOUT));
    if (entry.revents != 0) ++ready;
  }
  return ready;
}

}  // namespace

System::System(World& world, Network& network) {
  the_world = &world;
  the_network = &network;
}

System::~System() {
  the_world = nullptr;
  the_network = nullptr;
}

// The linker gives these their names, and `real_` ones lead to the functions that they replace.
// NOLINTBEGIN(misc-use-internal-linkage): the linker must see them.
#define TQ_REPLACE(symbol, result, name, ...)                 \
  result real_##name(__VA_ARGS__) __asm__("__real_" #symbol); \
  result fake_##name(__VA_ARGS__) __asm__("__wrap_" #symbol); \
  result fake_##name(__VA_ARGS__)
// NOLINTEND(misc-use-internal-linkage)

TQ_REPLACE(connect, int, connect, int fd, const sockaddr* address, socklen_t size) {
  if (current_actor() == nullptr) return real_connect(fd, address, size);
  const std::uint16_t port = ntohs(reinterpret_cast<const sockaddr_in*>(address)->sin_port);
  return the_network->connect(*current_actor(), fd, port) ? 0 : fail_with(ECONNREFUSED);
}

TQ_REPLACE(send, ssize_t, send, int fd, const char* bytes, std::size_t size, int flags) {
  if (!is_simulated(fd)) return real_send(fd, bytes, size, flags);
  the_network->send(fd, {bytes, size});
  return static_cast<ssize_t>(size);
}

TQ_REPLACE(read, ssize_t, read, int fd, char* buffer, std::size_t size) {
  if (!is_simulated(fd)) return real_read(fd, buffer, size);
  const std::optional<std::size_t> bytes = the_network->read(fd, {buffer, size});
  return bytes ? static_cast<ssize_t>(*bytes) : fail_with(EAGAIN);
}

TQ_REPLACE(shutdown, int, shutdown, int fd, int how) {
  if (!is_simulated(fd)) return real_shutdown(fd, how);
  the_network->shutdown(fd);
  return 0;
}

TQ_REPLACE(close, int, close, int fd) {
  if (is_simulated(fd)) the_network->close(fd);
  return real_close(fd);
}

// A signal ends the wait, as the descriptor for signals would in the real loop.
TQ_REPLACE(ppoll, int, ppoll, pollfd* fds, nfds_t count, const timespec* timeout,
           const sigset_t* mask) {
  Actor* actor = current_actor();
  if (actor == nullptr) return real_ppoll(fds, count, timeout, mask);
  const std::span entries(fds, count);
  if (count == 1 && fds->events == POLLOUT) return count_ready(entries);  // It is connecting.
  const Time deadline = end_of(*timeout);
  const bool was_signalled = actor->is_signalled;
  int ready = count_ready(entries);
  do {
    actor->sleep_until(ready > 0 ? Time{} : deadline);
    ready = count_ready(entries) + (actor->is_signalled == was_signalled ? 0 : 1);
  } while (ready == 0 && the_world->now() < deadline);
  return ready;
}

// This is how os::sleep_for sleeps. It would raise a signal that was returned, so the error that it
// throws afterwards is thrown here.
TQ_REPLACE(sigtimedwait, int, sigtimedwait, const sigset_t* set, siginfo_t* info,
           const timespec* timeout) {
  Actor* actor = current_actor();
  if (actor == nullptr) return real_sigtimedwait(set, info, timeout);
  const Time deadline = end_of(*timeout);
  do {
    if (actor->is_signalled) throw Error(Fault::interrupted, "interrupted");
    actor->sleep_until(deadline);
  } while (the_world->now() < deadline);
  return fail_with(EAGAIN);
}

TQ_REPLACE(getentropy, int, getentropy, unsigned char* buffer, std::size_t size) {
  if (current_actor() == nullptr) return real_getentropy(buffer, size);
  std::generate_n(buffer, size,
                  [] { return static_cast<unsigned char>(the_world->dice.below(256)); });
  return 0;
}

TQ_REPLACE(getpid, pid_t, getpid) {
  return current_actor() == nullptr ? real_getpid() : current_actor()->id;
}

TQ_REPLACE(uname, int, uname, utsname* system) {
  if (current_actor() == nullptr) return real_uname(system);
  *system = {};
  system->nodename[0] = 'h';
  return 0;
}

TQ_REPLACE(_ZNSt6chrono3_V212steady_clock3nowEv, std::chrono::nanoseconds, steady_now) {
  return current_actor() == nullptr ? real_steady_now() : the_world->now().time_since_epoch();
}

TQ_REPLACE(_ZNSt6chrono3_V212system_clock3nowEv, std::chrono::nanoseconds, system_now) {
  return current_actor() == nullptr ? real_system_now() : the_world->now().time_since_epoch();
}

}  // namespace tq::simulation

// These take the place of os/background.cpp. With no thread to be had, tq connects on its own one.
namespace tq::os {

// NOLINTBEGIN(performance-unnecessary-value-param,readability-convert-member-functions-to-static)
bool start_thread(std::function<void()> /*work*/) { return false; }
Event::Event() = default;
void Event::set() const {}
void Event::clear() const {}
// NOLINTEND(performance-unnecessary-value-param,readability-convert-member-functions-to-static)

}  // namespace tq::os
