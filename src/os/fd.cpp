#include "os/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "os/wait.h"

namespace tq::os {

Fd::~Fd() {
  if (number_ >= 0) close(number_);
}

Fd opened(int result, std::string_view what) {
  if (result < 0) throw Error(Fault::usage, "cannot open ", what, ": ", last_error());
  return Fd(result);
}

Pipe Pipe::open() {
  std::array<int, 2> ends{-1, -1};
  static_cast<void>(pipe2(ends.data(), O_CLOEXEC) == 0);
  return {opened(ends[0], "a pipe"), Fd(ends[1])};
}

void set_nonblocking(const Fd& fd) { fcntl(fd.get(), F_SETFL, O_NONBLOCK); }

std::size_t unread_bytes(int pipe) {
  int bytes = 0;
  ioctl(pipe, FIONREAD, &bytes);
  return static_cast<std::size_t>(bytes);
}

std::string_view read_available(const Fd& fd) {
  thread_local std::array<char, 65536> buffer;  // A whole pipe of the default size.
  const ssize_t bytes = read(fd.get(), buffer.data(), buffer.size());
  return {buffer.data(), bytes > 0 ? static_cast<std::size_t>(bytes) : 0};
}

bool write_all(int fd, std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t written = write(fd, bytes.data() + done, bytes.size() - done);
    if (written >= 0) {
      done += static_cast<std::size_t>(written);
    } else if (errno == EAGAIN) {
      wait_for(fd, POLLOUT, never);
    } else {
      take_back(fd, done);
      return false;
    }
  }
  return true;
}

void take_back(int fd, std::uint64_t bytes) {
  const int error = errno;
  struct stat status {};
  if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
      lseek(fd, 0, SEEK_CUR) == status.st_size) {
    const off_t end = status.st_size - static_cast<off_t>(bytes);
    if (ftruncate(fd, end) == 0) lseek(fd, end, SEEK_SET);
  }
  errno = error;
}

bool print(std::string_view bytes) {
  if (write_all(STDOUT_FILENO, bytes)) return true;
  if (errno == EPIPE) return false;
  throw Error(Fault::data, "cannot write the output: ", last_error());
}

void occupy_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

bool is_same_file(int first, int second) {
  struct stat one {};
  struct stat other {};
  if (fstat(first, &one) != 0 || fstat(second, &other) != 0) return false;
  if (S_ISCHR(one.st_mode) && S_ISCHR(other.st_mode)) return one.st_rdev == other.st_rdev;
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool is_pipe_or_socket(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

bool may_draw_on(int fd) {
  const pid_t foreground = tcgetpgrp(fd);
  return isatty(fd) == 1 && (foreground <= 0 || foreground == getpgrp());
}

std::pair<std::size_t, std::size_t> terminal_size(int fd) {
  winsize size{};
  ioctl(fd, TIOCGWINSZ, &size);
  return {size.ws_col > 0 ? size.ws_col : 80, size.ws_row > 0 ? size.ws_row : 24};
}

int null_device() {
  static const Fd device = opened(open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null");
  return device.get();
}

std::string last_error() { return std::strerror(errno); }

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace tq::os
