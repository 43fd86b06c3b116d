#include "os/log_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "os/fd.h"

namespace tq::os {
namespace {

int open_to_append(const std::string& path) {
  return open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE);
}

}  // namespace

LogFile::LogFile(std::string path) : path_(std::move(path)), fd_(open_to_append(path_)) {
  if (fd_ < 0) throw Error(Fault::usage, "cannot open the log ", quote(path_), ": ", last_error());
  // With a position of its own, the log and that stream would overwrite each other in a file.
  for (const int stream : {STDERR_FILENO, STDOUT_FILENO}) {
    if (is_same_file(fd_, stream)) dup3(stream, fd_, O_CLOEXEC);
  }
}

bool LogFile::follow_name() const {
  struct stat held {};
  struct stat named {};
  if (fstat(fd_, &held) != 0 || !S_ISREG(held.st_mode)) return true;
  if (stat(path_.c_str(), &named) == 0 && named.st_dev == held.st_dev &&
      named.st_ino == held.st_ino) {
    return true;
  }
  // If only logrotate may create the new file, the renamed one serves until it has done so.
  const Fd fresh(open_to_append(path_));
  return (fresh && dup3(fresh.get(), fd_, O_CLOEXEC) >= 0) || held.st_nlink > 0;
}

}  // namespace tq::os
