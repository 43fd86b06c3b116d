#include "os/outlet.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "os/fd.h"

namespace tq::os {
namespace {

constexpr int out = STDOUT_FILENO;
constexpr std::size_t largest_pipe = std::size_t{1} << 20U;  // Linux's default limit.

// Returns the size granted, or -1 while the pipe holds more than would fit.
int resize_pipe(std::size_t bytes) { return fcntl(out, F_SETPIPE_SZ, static_cast<int>(bytes)); }

int socket_option(int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(out, SOL_SOCKET, name, &value, &size);
  return value;
}

}  // namespace

Outlet::Outlet() {
  struct stat status {};
  fstat(out, &status);
  if (S_ISSOCK(status.st_mode)) {
    kind_ = socket_option(SO_DOMAIN) == AF_UNIX ? Kind::local_socket : Kind::socket;
  }
  if (S_ISFIFO(status.st_mode)) {
    kind_ = Kind::pipe;
    original_size_ = static_cast<std::size_t>(fcntl(out, F_GETPIPE_SZ));
  }
}

Outlet::~Outlet() {
  if (kind_ == Kind::pipe) resize_pipe(original_size_);
}

void Outlet::begin(std::string_view bytes) {
  bytes_ = bytes;
  written_ = read_ = 0;
  look_again_.reset();
}

Outlet::State Outlet::advance(const Wait& wait) {
  if (kind_ != Kind::other && wait.ready(out, POLLERR | POLLHUP)) return State::reader_gone;
  if (read_ == bytes_.size()) return State::delivered;
  if (kind_ == Kind::pipe) return advance_pipe();
  const State state = written_ < bytes_.size() ? write_some(bytes_.size()) : State::sending;
  if (kind_ != Kind::local_socket) read_ = written_;
  if (state != State::sending) return state;
  if (kind_ == Kind::local_socket && !confirm_socket()) return State::reader_gone;
  return read_ == bytes_.size() ? State::delivered : State::sending;
}

// Writes only into an empty pipe, under a lock that other tq processes honour. So the write cannot
// block, and whatever is unread afterwards is the end of it.
Outlet::State Outlet::advance_pipe() {
  const std::size_t unread = unread_bytes(out);
  const std::size_t unwritten = bytes_.size() - written_;
  if (hurried_) resize_pipe(original_size_);
  if (hurried_ && unwritten > 0 && unread + unwritten + PIPE_BUF <= original_size_) {
    return write_some(unwritten);
  }
  if (unread > 0) return State::sending;
  read_ = written_;
  if (unwritten == 0) return State::delivered;
  if (!locked_) {
    locked_ = lockf(out, F_TLOCK, 0) == 0 || (errno != EAGAIN && errno != EACCES);
    if (!locked_ || unread_bytes(out) > 0) return State::sending;
  }
  look_again_.reset();
  const std::size_t wanted = std::min(unwritten, largest_pipe);
  if (wanted <= PIPE_BUF) return write_some(wanted);
  const int granted = resize_pipe(wanted);
  return write_some(granted > 0 ? static_cast<std::size_t>(granted) : PIPE_BUF);
}

// A reader that closes with bytes unread also empties the queue, but leaves an error first.
bool Outlet::confirm_socket() {
  int queued = 0;
  if (was_reset_ || ioctl(out, TIOCOUTQ, &queued) != 0 || queued > 0) return !was_reset_;
  was_reset_ = socket_option(SO_ERROR) != 0;
  if (!was_reset_) read_ = written_;
  return !was_reset_;
}

Outlet::State Outlet::write_some(std::size_t most) {
  const std::string_view next = bytes_.substr(written_, most);
  const ssize_t bytes = kind_ == Kind::pipe || kind_ == Kind::other
                            ? write(out, next.data(), next.size())
                            : send(out, next.data(), next.size(), MSG_DONTWAIT);
  if (bytes >= 0) written_ += static_cast<std::size_t>(bytes);
  if (bytes >= 0 || errno == EAGAIN) return State::sending;
  was_reset_ = true;
  return errno == EPIPE || errno == ECONNRESET ? State::reader_gone : State::failed;
}

std::size_t Outlet::end() {
  // Another program's bytes in the pipe count as ours: in doubt, a task is not delivered.
  if (read_ < written_ && kind_ == Kind::pipe) {
    read_ = written_ - std::min(written_ - read_, unread_bytes(out));
  }
  if (read_ < written_ && kind_ == Kind::local_socket) confirm_socket();
  const std::size_t delivered = read_;
  if (locked_) locked_ = lockf(out, F_ULOCK, 0) != 0;
  begin({});
  return delivered;
}

// A pipe of one page is writable exactly when it is empty. While it cannot shrink to that, or
// another writer has the lock, no event tells of progress and a timer has to.
void Outlet::wait_on(Wait& wait) {
  if (bytes_.empty()) {
    if (kind_ != Kind::other) wait.on(out, 0);
    return;
  }
  const bool signalled =
      kind_ == Kind::pipe ? locked_ && !hurried_ && resize_pipe(1) > 0 : written_ < bytes_.size();
  wait.on(out, signalled ? POLLOUT : 0);
  if (!signalled) wait.until(now() + look_again_.next());
}

}  // namespace tq::os
