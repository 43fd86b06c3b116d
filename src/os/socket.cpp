#include "os/socket.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "os/background.h"

namespace tq::os {
namespace {

// How long a silent address has before the next one is tried beside it.
constexpr Duration head_start = 250ms;

Error cannot_connect(const Address& address, std::string_view cause) {
  return {
      Fault::unreachable, Code::cannot_connect, "cannot connect to ", address.text(), ": ", cause};
}

void set_option(const Fd& fd, int level, int name, int value) {
  setsockopt(fd.get(), level, name, &value, sizeof value);
}

Fd begin_connecting(const addrinfo& to) {
  Fd fd(socket(to.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd || (connect(fd.get(), to.ai_addr, to.ai_addrlen) != 0 && errno != EINPROGRESS)) return {};
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  // Keeps a quiet connection known to firewalls on the way.
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  return fd;
}

Fd connect_to_first(const addrinfo* next, Time deadline) {
  std::vector<Fd> attempts;
  Wait wait;
  int error = 0;
  while (next != nullptr || !attempts.empty()) {
    if (next != nullptr) {
      Fd fd = begin_connecting(*next);
      next = next->ai_next;
      if (!fd) {
        error = errno;
        continue;
      }
      attempts.push_back(std::move(fd));
    }
    for (const Fd& fd : attempts) wait.on(fd.get(), POLLOUT);
    wait.until(next != nullptr ? std::min(deadline, now() + head_start) : deadline);
    wait.block();
    for (Fd& fd : attempts) {
      if (!wait.ready(fd.get())) continue;
      socklen_t size = sizeof error;
      getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &error, &size);
      if (error == 0) return std::move(fd);
      fd = Fd();
    }
    std::erase_if(attempts, [](const Fd& fd) { return !fd; });
    if (now() >= deadline) {
      error = ETIMEDOUT;
      break;
    }
  }
  errno = error;
  return {};
}

using Addresses = std::shared_ptr<addrinfo>;

// What each name last led to. It is never destroyed, as a thread may use it during the exit.
struct KnownNames {
  std::mutex mutex;
  std::map<std::string, Addresses> addresses;
};
KnownNames& known_names() {
  static auto* const known = new KnownNames;
  return *known;
}

Addresses resolve(const Address& address) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.host.c_str(), cat(address.port).c_str(), &hints, &found);
  if (error != 0) throw cannot_connect(address, gai_strerror(error));
  const std::scoped_lock lock(known_names().mutex);
  return known_names().addresses[address.text()] = Addresses(found, freeaddrinfo);
}

// getaddrinfo has no timeout, so it runs on a thread that can be abandoned. If the name service is
// slow or down, the name's last addresses are used, so that tq keeps a server that it has reached.
Addresses look_up(const Address& address, Duration timeout) {
  if (is_ip_address(address.host)) return resolve(address);
  std::unique_lock lock(known_names().mutex);
  Addresses last = known_names().addresses[address.text()];
  lock.unlock();
  const Time deadline = now() + (last ? std::min(timeout / 2, head_start) : timeout);
  Background<Addresses> lookup([address] { return resolve(address); }, Blocking::forbidden);
  try {
    for (Wait wait; !lookup.is_done(); wait.block()) {
      if (now() >= deadline) throw cannot_connect(address, "the name lookup timed out");
      lookup.wait_on(wait);
      wait.until(deadline);
    }
    return lookup.take();
  } catch (const Error&) {
    if (!last) throw;
    return last;
  }
}

}  // namespace

std::string Address::text() const {
  if (port == 0) return host;
  return contains(host, ":") ? cat("[", host, "]:", port) : cat(host, ":", port);
}

bool is_ip_address(const std::string& host) {
  in6_addr ignored{};
  return inet_pton(AF_INET, host.c_str(), &ignored) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

Fd connect_to(const Address& address, Duration timeout) {
  const Time deadline = now() + timeout;
  Fd fd = address.port == 0 ? connect_to_path(address.host, timeout)
                            : connect_to_first(look_up(address, timeout).get(), deadline);
  if (!fd) throw cannot_connect(address, last_error());
  return fd;
}

Fd connect_to_path(const std::string& path, Duration timeout) {
  sockaddr_un to{AF_UNIX, {}};
  Fd file;
  if (path.size() >= sizeof to.sun_path) {
    file = Fd(open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!file) return {};
  }
  (file ? cat("/proc/self/fd/", file.get()) : path).copy(to.sun_path, sizeof to.sun_path - 1);
  // This blocks, because a non-blocking Unix socket gives up at once when the backlog is full.
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit{timeout / 1s, timeout % 1s / 1us};
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  if (!fd || connect(fd.get(), reinterpret_cast<sockaddr*>(&to), sizeof to) != 0) return {};
  set_nonblocking(fd);
  return fd;
}

}  // namespace tq::os
