#include "support/proxy.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "base/error.h"
#include "os/socket.h"
#include "os/wait.h"

namespace tq::test {
namespace {

bool send_all(const os::Fd& to, std::string_view bytes) {
  return send(to.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) ==
         static_cast<ssize_t>(bytes.size());
}

}  // namespace

Proxy::Proxy(const Port& server) : server_port_(server.number()) {
  listen(port_.fd(), SOMAXCONN);
  thread_ = std::jthread([this](const std::stop_token& token) {
    while (!token.stop_requested()) step();
  });
}

void Proxy::inject(Fault fault) {
  const std::scoped_lock lock(mutex_);
  for (Link& link : links_) link.fault = fault;
}

void Proxy::heal() {
  const std::scoped_lock lock(mutex_);
  for (Link& link : links_) {
    if (link.fault != Fault::stall) continue;
    link.fault.reset();
    send_all(link.server, std::exchange(link.withheld, {}));
  }
}

void Proxy::inject_at(std::string text, Fault fault) {
  const std::scoped_lock lock(mutex_);
  trap_.emplace(std::move(text), fault);
}

bool Proxy::is_armed() {
  const std::scoped_lock lock(mutex_);
  return trap_.has_value();
}

void Proxy::step() {
  os::Wait wait;
  std::unique_lock lock(mutex_);
  for (const Link& link : links_) {
    if (link.fault == Fault::stall) continue;
    wait.on(link.client.get());
    wait.on(link.server.get());
  }
  lock.unlock();
  wait.on(port_.fd());
  wait.until(now() + 5ms);
  wait.block();
  lock.lock();
  links_.remove_if([&](Link& link) {
    if (link.fault == Fault::stall) return false;
    return link.fault == Fault::cut || (wait.ready(link.client.get()) && !forward(link, true)) ||
           (wait.ready(link.server.get()) && !forward(link, false));
  });
  if (!wait.ready(port_.fd())) return;
  os::Fd client(accept4(port_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  const int on = 1;
  setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  try {
    links_.push_back({{}, os::connect_to({"127.0.0.1", server_port_}, 1s)});
  } catch (const Error&) {
    return;  // The server is down, and the client sees its connection closed.
  }
  links_.back().client = std::move(client);
  fcntl(links_.back().server.get(), F_SETFL, 0);
}

bool Proxy::forward(Link& link, bool from_client) {
  static thread_local std::array<char, 65536> buffer;
  const ssize_t size =
      recv((from_client ? link.client : link.server).get(), buffer.data(), buffer.size(), 0);
  if (size <= 0) return false;
  const std::string_view bytes(buffer.data(), static_cast<std::size_t>(size));
  if (!from_client) return link.fault != Fault::drop_replies && send_all(link.client, bytes);
  if (trap_ && contains(bytes, trap_->first)) {
    link.fault = trap_->second;
    trap_.reset();
  }
  if (link.fault == Fault::stall) link.withheld = bytes;
  return link.fault == Fault::stall || (link.fault != Fault::cut && send_all(link.server, bytes));
}

}  // namespace tq::test
