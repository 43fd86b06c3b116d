#include "os/outlet.h"

#include <fcntl.h>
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

}  // namespace

Outlet::Outlet() {
  struct stat status {};
  fstat(out, &status);
  if (S_ISSOCK(status.st_mode)) kind_ = Kind::socket;
  if (S_ISFIFO(status.st_mode)) {
    kind_ = Kind::pipe;
    original_size_ = fcntl(out, F_GETPIPE_SZ);
  }
}

Outlet::~Outlet() {
  if (is_pipe()) resize_pipe(static_cast<std::size_t>(original_size_));
}

void Outlet::begin(std::string_view bytes) {
  bytes_ = bytes;
  written_ = read_ = 0;
  look_again_.reset();
}

Outlet::State Outlet::advance(const Wait& wait) {
  const bool gone = kind_ != Kind::other && wait.ready(out, POLLERR | POLLHUP);
  if (gone) return State::reader_gone;
  if (written_ == bytes_.size() && read_ == written_) return State::delivered;
  const auto room = static_cast<std::size_t>(original_size_);
  if (is_pipe() && (waits_for_reader_ || unread_bytes(out) + bytes_.size() - written_ > room))
    return advance_pipe();
  if (is_pipe()) resize_pipe(room);
  const State state = write_some(bytes_.size());
  read_ = written_;
  return state == State::sending && written_ == bytes_.size() ? State::delivered : state;
}

// Writes only into an empty pipe, under a lock that other tq processes honour. So the write cannot
// block, and whatever is unread afterwards is the end of it.
Outlet::State Outlet::advance_pipe() {
  locked_ = locked_ || lockf(out, F_TLOCK, 0) == 0 || (errno != EAGAIN && errno != EACCES);
  if (!locked_ || unread_bytes(out) > 0) return State::sending;
  read_ = written_;
  if (read_ == bytes_.size()) return State::delivered;
  look_again_.reset();
  const std::size_t wanted = std::min(bytes_.size() - written_, largest_pipe);
  if (wanted <= PIPE_BUF) return write_some(wanted);
  const int granted = resize_pipe(wanted);
  return write_some(granted > 0 ? static_cast<std::size_t>(granted) : PIPE_BUF);
}

Outlet::State Outlet::write_some(std::size_t most) {
  const std::string_view next = bytes_.substr(written_, most);
  const ssize_t bytes = kind_ == Kind::socket ? send(out, next.data(), next.size(), MSG_DONTWAIT)
                                              : write(out, next.data(), next.size());
  if (bytes >= 0) written_ += static_cast<std::size_t>(bytes);
  if (bytes >= 0 || errno == EAGAIN) return State::sending;
  return errno == EPIPE || errno == ECONNRESET ? State::reader_gone : State::failed;
}

std::size_t Outlet::end() {
  // Another program's bytes in the pipe count as ours: in doubt, a task is not delivered.
  if (read_ < written_) read_ = written_ - std::min(written_ - read_, unread_bytes(out));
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
  } else if (!is_pipe() || (locked_ && resize_pipe(1) > 0)) {
    wait.on(out, POLLOUT);
  } else {
    wait.on(out, 0);
    wait.until(now() + look_again_.next());
  }
}

}  // namespace tq::os
