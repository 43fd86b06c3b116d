#include "support/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <deque>

#include "base/error.h"
#include "os/socket.h"
#include "os/wait.h"

namespace tq::test {
namespace {

// What has arrived, which may be nothing; no value once the stream has ended.
std::optional<std::string_view> receive(const os::Fd& from) {
  static thread_local std::array<char, 65536> buffer;
  const ssize_t size = recv(from.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size > 0) return std::string_view(buffer.data(), static_cast<std::size_t>(size));
  if (size < 0 && errno == EAGAIN) return std::string_view();
  return std::nullopt;
}

}  // namespace

// The bytes that are on their way in one direction.
class Proxy::Channel {
 public:
  // `round_trip` is the place of these bytes in the longest chain of exchanges that led to them.
  void add(std::string_view bytes, std::size_t round_trip, Duration delay,
           std::size_t bytes_per_second) {
    // Small packets make a slow link trickle, so that it is not taken for a silent one.
    const std::size_t most = bytes_per_second > 0 ? bytes_per_second / 100 + 1 : bytes.size();
    while (!bytes.empty()) {
      const std::string_view packet = bytes.substr(0, most);
      bytes.remove_prefix(packet.size());
      busy_until_ = std::max(busy_until_, now());
      if (bytes_per_second > 0) {
        busy_until_ += Duration(std::uint64_t{1'000'000} * packet.size() / bytes_per_second);
      }
      packets_.push_back({std::string(packet), busy_until_ + delay, round_trip});
      size_ += packet.size();
    }
  }

  void end() { ended_ = true; }

  // Sends what is due, as far as the socket has room. Returns the last round trip that it sent.
  std::size_t deliver(const os::Fd& to) {
    std::size_t round_trip = 0;
    while (!packets_.empty() && packets_.front().due <= now()) {
      std::string& bytes = packets_.front().bytes;
      const ssize_t sent = send(to.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent < 0 && errno == EAGAIN) break;
      // Bytes for a peer that has gone are dropped, as its last words may still be on their way.
      const std::size_t gone = sent < 0 ? bytes.size() : static_cast<std::size_t>(sent);
      round_trip = packets_.front().round_trip;
      size_ -= gone;
      if (bytes.erase(0, gone).empty()) packets_.pop_front();
    }
    return round_trip;
  }

  void wait_on(os::Wait& wait, const os::Fd& from, const os::Fd& to) const {
    if (has_room()) wait.on(from.get());
    if (packets_.empty()) return;
    if (packets_.front().due <= now()) {
      wait.on(to.get(), POLLOUT);
    } else {
      wait.until(packets_.front().due);
    }
  }

  [[nodiscard]] bool has_room() const { return !ended_ && size_ < most_bytes; }
  [[nodiscard]] bool is_empty() const { return packets_.empty(); }
  [[nodiscard]] bool is_finished() const { return ended_ && packets_.empty(); }

 private:
  static constexpr std::size_t most_bytes = std::size_t{16} << 20U;

  struct Packet {
    std::string bytes;
    Time due;
    std::size_t round_trip;
  };

  std::deque<Packet> packets_;
  std::size_t size_ = 0;
  Time busy_until_;
  bool ended_ = false;
};

struct Proxy::Link {
  [[nodiscard]] bool is_silent() const { return is_dead || fault == Fault::stall; }

  os::Fd client;
  os::Fd server;
  Channel requests;
  Channel replies;
  std::optional<ImitatedConnection> imitation;
  std::optional<Fault> fault;
  std::size_t round_trip = 0;  // Of the last request that reached the server.
  Time last_used = now();
  bool is_dead = false;
};

Proxy::Proxy(const Port& server) : server_port_(server.number()) {
  listen(port_.fd(), SOMAXCONN);
  thread_ = std::jthread([this](const std::stop_token& token) {
    while (!token.stop_requested()) step();
  });
}

Proxy::~Proxy() = default;

void Proxy::inject(Fault fault) {
  const std::scoped_lock lock(mutex_);
  for (Link& link : links_) link.fault = fault;
}

void Proxy::heal() {
  const std::scoped_lock lock(mutex_);
  for (Link& link : links_) {
    if (link.fault == Fault::stall) link.fault.reset();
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

void Proxy::set_speed(Duration round_trip, std::size_t bytes_per_second) {
  const std::scoped_lock lock(mutex_);
  one_way_delay_ = round_trip / 2;
  bytes_per_second_ = bytes_per_second;
}

void Proxy::set_idle_limit(Duration limit) {
  const std::scoped_lock lock(mutex_);
  idle_limit_ = limit;
}

void Proxy::imitate(Quirks quirks) {
  const std::scoped_lock lock(mutex_);
  imitated_ = std::make_shared<ImitatedServer>(ImitatedServer{std::move(quirks)});
}

Proxy::Counts Proxy::counts() {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

void Proxy::reset_counts() {
  const std::scoped_lock lock(mutex_);
  counts_ = {};
  for (Link& link : links_) link.round_trip = 0;
}

void Proxy::step() {
  os::Wait wait;
  std::unique_lock lock(mutex_);
  for (const Link& link : links_) {
    if (link.is_silent()) continue;
    link.requests.wait_on(wait, link.client, link.server);
    link.replies.wait_on(wait, link.server, link.client);
  }
  lock.unlock();
  wait.on(port_.fd());
  wait.until(now() + 5ms);
  wait.block();
  lock.lock();
  links_.remove_if([&](Link& link) {
    return !serve(link, wait.ready(link.client.get()), wait.ready(link.server.get()));
  });
  if (wait.ready(port_.fd())) accept_link();
}

void Proxy::accept_link() {
  Link link;
  link.client = os::Fd(accept4(port_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!link.client) return;
  ++counts_.connections;
  const int on = 1;
  setsockopt(link.client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  try {
    link.server = os::connect_to({"127.0.0.1", server_port_}, 1s);
  } catch (const Error&) {
    return;  // The server is down, and the client sees its connection closed.
  }
  if (imitated_) link.imitation.emplace(imitated_);
  links_.push_back(std::move(link));
}

bool Proxy::serve(Link& link, bool client_is_ready, bool server_is_ready) {
  if (!link.is_silent() && client_is_ready && link.requests.has_room()) read_requests(link);
  if (!link.is_silent() && server_is_ready && link.replies.has_room()) read_replies(link);
  if (link.fault == Fault::cut) return false;
  if (link.is_silent()) return true;

  if (!link.requests.is_empty() || !link.replies.is_empty()) link.last_used = now();
  link.round_trip = std::max(link.round_trip, link.requests.deliver(link.server));
  counts_.round_trips = std::max(counts_.round_trips, link.replies.deliver(link.client));
  if (link.requests.is_finished()) shutdown(link.server.get(), SHUT_WR);

  if (idle_limit_ && now() - link.last_used > *idle_limit_) {
    link.is_dead = true;
    ++counts_.idle_deaths;
  }
  return !link.replies.is_finished();
}

void Proxy::read_requests(Link& link) {
  const auto bytes = receive(link.client);
  if (!bytes) {
    link.requests.end();
    return;
  }
  if (trap_ && contains(*bytes, trap_->first)) {
    link.fault = trap_->second;
    trap_.reset();
  }
  link.requests.add(link.imitation ? link.imitation->to_server(*bytes) : *bytes,
                    counts_.round_trips + 1, one_way_delay_, bytes_per_second_);
}

void Proxy::read_replies(Link& link) const {
  const auto bytes = receive(link.server);
  if (!bytes) {
    link.replies.end();
    return;
  }
  if (link.fault == Fault::drop_replies && !bytes->empty()) link.fault = Fault::cut;
  link.replies.add(link.imitation ? link.imitation->to_client(*bytes) : *bytes, link.round_trip,
                   one_way_delay_, bytes_per_second_);
}

}  // namespace tq::test
