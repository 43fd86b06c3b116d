#include "os/socket.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <memory>
#include <vector>

#include "base/error.h"
#include "os/wait.h"

namespace tq::os {
namespace {

// How long a silent address has before the next one is tried beside it.
constexpr Duration head_start = 250ms;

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

Fd connect_to_host(const Address& address, Duration timeout) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.host.c_str(), cat(address.port).c_str(), &hints, &found);
  if (error != 0) {
    throw Error(Fault::unreachable, "cannot connect to ", address.text(), ": ",
                gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  return connect_to_first(found, now() + timeout);
}

}  // namespace

std::string Address::text() const {
  if (port == 0) return host;
  return contains(host, ":") ? cat("[", host, "]:", port) : cat(host, ":", port);
}

Fd connect_to(const Address& address, Duration timeout) {
  Fd fd = address.port == 0 ? connect_to_path(address.host, timeout)
                            : connect_to_host(address, timeout);
  if (!fd) {
    throw Error(Fault::unreachable, "cannot connect to ", address.text(), ": ", last_error());
  }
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
  // Blocking, because a non-blocking Unix socket gives up at once when the backlog is full.
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit{timeout / 1s, timeout % 1s / 1us};
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  if (!fd || connect(fd.get(), reinterpret_cast<sockaddr*>(&to), sizeof to) != 0) return {};
  set_nonblocking(fd);
  return fd;
}

}  // namespace tq::os
