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
  static std::array<char, 65536> buffer;  // A whole pipe of the default size.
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

void take_back(int fd, std::size_t bytes) {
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

std::string last_error() { return std::strerror(errno); }

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace tq::os
