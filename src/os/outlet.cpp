#include "os/outlet.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "os/fd.h"

namespace tq::os {
namespace {

constexpr int out = STDOUT_FILENO;
constexpr std::size_t largest_pipe = std::size_t{1} << 20U;  // Linux's default limit.

// Returns the size granted, or -1 while the pipe holds more than would fit.
int resize_pipe(std::size_t bytes) { return fcntl(out, F_SETPIPE_SZ, static_cast<int>(bytes)); }

// On Linux, a pipe of one page is writable exactly when it is empty. Under gVisor it is writable
// whenever it has any room, so a wait for that would end at once, again and again.
bool arrange_event_when_empty() {
  return resize_pipe(1) > 0 && !(wait_for(out, POLLOUT, Time{}) && unread_bytes(out) > 0);
}

Fd reopen(int access) { return Fd(open("/proc/self/fd/1", access | O_NONBLOCK | O_CLOEXEC)); }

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
    pipe_ = reopen(O_WRONLY);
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
  if (kind_ != Kind::file) return;
  written_ = bytes.size();
  ticket_ = file_.write(bytes);
}

Outlet::State Outlet::advance(const Wait& wait) {
  if (kind_ == Kind::file) return advance_file(wait);
  if (wait.ready(out, POLLERR | POLLHUP)) return State::reader_gone;
  if (read_ == bytes_.size()) return State::delivered;
  if (kind_ == Kind::pipe) return advance_pipe();
  const State state = written_ < bytes_.size() ? write_some(bytes_.size()) : State::sending;
  if (kind_ != Kind::local_socket) read_ = written_;
  if (state != State::sending) return state;
  if (kind_ == Kind::local_socket && !confirm_socket()) return State::reader_gone;
  return read_ == bytes_.size() ? State::delivered : State::sending;
}

Outlet::State Outlet::advance_file(const Wait& wait) {
  file_.advance(wait);
  if (!file_.is_done(ticket_)) return State::sending;
  errno = file_.error(ticket_);
  if (errno != 0) written_ = 0;
  read_ = written_;
  return errno == 0 ? State::delivered : State::failed;
}

// This writes only into an empty pipe, under a lock that other tq processes honour. So whatever is
// unread afterwards is the end of what it wrote.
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
  const ssize_t bytes = kind_ == Kind::pipe
                            ? write(pipe_ ? pipe_.get() : out, next.data(), next.size())
                            : send(out, next.data(), next.size(), MSG_DONTWAIT);
  if (bytes >= 0) written_ += static_cast<std::size_t>(bytes);
  if (bytes >= 0 || errno == EAGAIN) return State::sending;
  was_reset_ = true;
  return errno == EPIPE || errno == ECONNRESET ? State::reader_gone : State::failed;
}

std::size_t Outlet::withdraw() {
  const Fd reader = kind_ == Kind::pipe && read_ < written_ ? reopen(O_RDONLY) : Fd();
  if (!reader) return written_;
  std::string unread(largest_pipe, '\0');
  unread.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, read(reader.get(), unread.data(), unread.size()))));
  if (bytes_.substr(0, written_).ends_with(unread)) return read_ = written_ -= unread.size();
  write_all(out, unread);  // Another program has written to the pipe too.
  return written_;
}

std::size_t Outlet::end() {
  // Another program's bytes in the pipe count as ours: in doubt, a task is not delivered.
  if (read_ < written_ && kind_ == Kind::pipe) {
    read_ = written_ - std::min(written_ - read_, unread_bytes(out));
  }
  if (read_ < written_ && kind_ == Kind::local_socket) confirm_socket();
  const std::size_t delivered = read_;
  if (locked_) locked_ = lockf(out, F_ULOCK, 0) != 0;
  bytes_ = {};
  written_ = read_ = 0;
  return delivered;
}

// While the pipe gives no event when it empties, or another writer has the lock, a timer has to
// tell of progress.
void Outlet::wait_on(Wait& wait) {
  if (kind_ == Kind::file) {
    file_.wait_on(wait);
    return;
  }
  if (bytes_.empty()) {
    wait.on(out, 0);
    return;
  }
  const bool signalled = kind_ == Kind::pipe ? locked_ && !hurried_ && arrange_event_when_empty()
                                             : written_ < bytes_.size();
  wait.on(out, signalled ? POLLOUT : 0);
  if (!signalled) wait.until(now() + look_again_.next());
}

}  // namespace tq::os
