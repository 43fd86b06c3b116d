// A TCP proxy on loopback that adds a fixed round trip, half in each direction, and nothing else.
//   tq_link ROUND_TRIP_MS SERVER_PORT [LISTEN_PORT]
// It prints the port that it listens on. Each SIGUSR1 turns the delay off or on again and prints
// "off" or "on", so that a benchmark can prepare and check its runs at full speed.
// The kernel accepts a connection at once, so TCP's own handshake is not delayed.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <deque>
#include <iostream>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

std::atomic<nanoseconds> one_way_delay;

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

class Socket {
 public:
  Socket() : Socket(checked(socket(AF_INET, SOCK_STREAM, 0), "socket")) {}
  explicit Socket(int fd) : fd_(fd) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(fd_); }

  [[nodiscard]] int fd() const { return fd_; }

  void enable(int level, int option) const {
    const int on = 1;
    checked(setsockopt(fd_, level, option, &on, sizeof on), "setsockopt");
  }

 private:
  int fd_;
};

// Blocks are reused, because faulting in fresh pages costs more than copying the bytes.
class BlockPool {
 public:
  using Block = std::array<char, std::size_t{256} * 1024>;

  std::shared_ptr<Block> take() {
    const std::scoped_lock lock(mutex_);
    if (spare_.empty()) spare_.push_back(std::make_unique_for_overwrite<Block>());
    Block* const block = spare_.back().release();
    spare_.pop_back();
    return {block, [this](Block* used) { give_back(used); }};
  }

 private:
  void give_back(Block* block) {
    const std::scoped_lock lock(mutex_);
    spare_.emplace_back(block);
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> spare_;
};

BlockPool pool;

// Carries one direction of one connection. Each has a thread, so that none waits for another.
class Relay {
 public:
  Relay(const Socket& from, const Socket& to) : from_(from.fd()), to_(to.fd()) {}

  void run() {
    while (deliver()) {
      if (wait()) receive();
    }
  }

 private:
  // This only bounds memory when a reader stalls: at 20 ms it allows over 25 GB a second.
  static constexpr std::size_t max_in_flight = std::size_t{256} << 20;

  // The result of one read. An empty piece is the end of the stream, which is delayed too.
  struct Piece {
    Clock::time_point due;
    std::span<const char> bytes;
    std::shared_ptr<BlockPool::Block> block;
  };

  // Returns whether there is input.
  bool wait() {
    const bool reading = !ended_ && in_flight_ < max_in_flight;
    std::array<pollfd, 2> fds{{{reading ? from_ : -1, POLLIN, 0}, {full_ ? to_ : -1, POLLOUT, 0}}};
    const bool timed = !full_ && !pieces_.empty();
    timespec timeout{};
    if (timed) {
      const nanoseconds left = std::max<nanoseconds>(pieces_.front().due - Clock::now(), {});
      timeout = {left.count() / std::nano::den, left.count() % std::nano::den};
    }
    ppoll(fds.data(), fds.size(), timed ? &timeout : nullptr, nullptr);
    return fds[0].revents != 0;
  }

  void receive() {
    if (room_.empty()) {
      block_ = pool.take();
      room_ = *block_;
    }
    const Clock::time_point due = Clock::now() + one_way_delay.load();
    const ssize_t result = read(from_, room_.data(), room_.size());
    if (result < 0 && would_block()) return;
    ended_ = result <= 0;
    const std::size_t size = ended_ ? 0 : static_cast<std::size_t>(result);
    pieces_.push_back({due, room_.first(size), block_});
    room_ = room_.subspan(size);
    in_flight_ += size;
  }

  // Writes what is due, and returns false once this direction is finished.
  bool deliver() {
    const Clock::time_point now = Clock::now();
    full_ = false;
    while (!full_ && !pieces_.empty() && pieces_.front().due <= now) {
      std::span<const char>& bytes = pieces_.front().bytes;
      if (bytes.empty()) {
        shutdown(to_, SHUT_WR);
        return false;
      }
      const ssize_t result = send(to_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (result < 0 && !would_block()) return false;
      const std::size_t size = result < 0 ? 0 : static_cast<std::size_t>(result);
      bytes = bytes.subspan(size);
      in_flight_ -= size;
      full_ = !bytes.empty();
      if (!full_) pieces_.pop_front();
    }
    return true;
  }

  int from_;
  int to_;
  std::deque<Piece> pieces_;
  std::shared_ptr<BlockPool::Block> block_;
  std::span<char> room_;  // The part of block_ that no read has filled yet.
  std::size_t in_flight_ = 0;
  bool ended_ = false;
  bool full_ = false;  // The receiver has not taken all that is due.
};

struct Loopback {
  explicit Loopback(std::uint16_t port) {
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address); }

  sockaddr_in address{};
  socklen_t size = sizeof address;
};

void serve(int accepted, std::uint16_t server_port) {
  const Socket client(accepted);
  try {
    const Socket server;
    Loopback address(server_port);
    checked(connect(server.fd(), address.get(), address.size), "connect");
    for (const Socket* side : {&client, &server}) {
      side->enable(IPPROTO_TCP, TCP_NODELAY);
      checked(fcntl(side->fd(), F_SETFL, O_NONBLOCK), "fcntl");
    }
    const std::jthread replies([&] { Relay(server, client).run(); });
    Relay(client, server).run();
  } catch (const std::system_error& error) {
    std::cerr << "tq_link: " << error.what() << '\n';
  }
}

// This must precede all other threads, so that they inherit the blocked signal.
void toggle_delay_on_signal(nanoseconds delay) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, delay] {
    int received = 0;
    for (bool on = false; sigwait(&signals, &received) == 0; on = !on) {
      one_way_delay = on ? delay : nanoseconds{};
      std::cout << (on ? "on" : "off") << '\n' << std::flush;
    }
  }).detach();
}

[[noreturn]] void run(nanoseconds round_trip, std::uint16_t server_port, std::uint16_t port) {
#ifdef __linux__
  prctl(PR_SET_TIMERSLACK, 1UL);  // By default every timer may be 50 microseconds late.
#endif
  one_way_delay = round_trip / 2;
  toggle_delay_on_signal(round_trip / 2);
  const Socket listener;
  listener.enable(SOL_SOCKET, SO_REUSEADDR);
  Loopback address(port);
  checked(bind(listener.fd(), address.get(), address.size), "bind");
  checked(listen(listener.fd(), SOMAXCONN), "listen");
  checked(getsockname(listener.fd(), address.get(), &address.size), "getsockname");
  std::cout << ntohs(address.address.sin_port) << '\n' << std::flush;
  while (true) {
    const int accepted = accept(listener.fd(), nullptr, nullptr);
    if (accepted < 0 && errno == ECONNABORTED) continue;
    std::thread(serve, checked(accepted, "accept"), server_port).detach();
  }
}

template <typename Number>
bool parse(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

int main(int argc, char** argv) {
  double milliseconds = 0;
  std::uint16_t server_port = 0;
  std::uint16_t port = 0;
  const bool valid = (argc == 3 || (argc == 4 && parse(argv[3], port))) &&
                     parse(argv[1], milliseconds) && milliseconds >= 0 && milliseconds < 1e9 &&
                     parse(argv[2], server_port) && server_port != port && server_port != 0;
  if (!valid) {
    std::cerr << "Usage: tq_link ROUND_TRIP_MS SERVER_PORT [LISTEN_PORT]\n";
    return 2;
  }
  try {
    run(nanoseconds(static_cast<std::int64_t>(milliseconds * 1e6)), server_port, port);
  } catch (const std::exception& error) {
    std::cerr << "tq_link: " << error.what() << '\n' << std::flush;
    _exit(1);  // Destructors must not run while other threads use the pool.
  }
}
