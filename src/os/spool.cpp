#include "os/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "base/error.h"

namespace tq::os {
namespace {

std::string temporary_folder() {
  return cat(environment("TMPDIR").empty() ? "/tmp" : environment("TMPDIR"));
}

[[noreturn]] void fail() {
  throw Error(Fault::data, "cannot use a temporary file in ", quote(temporary_folder()), ": ",
              last_error(), "; set $TMPDIR to a folder with room");
}

}  // namespace

Spool Spool::of(std::string bytes) {
  Spool spool;
  spool.memory_ = std::move(bytes);
  return spool;
}

void Spool::append(std::string_view bytes) {
  if (bytes.empty()) return;
  if (!memory_.empty() && memory_.size() + bytes.size() > memory_limit_) {
    if (!file_) {
      std::string path = temporary_folder() + "/tq-XXXXXX";
      file_ = Fd(mkostemp(path.data(), O_CLOEXEC));
      if (file_) unlink(path.c_str());
    }
    if (!file_ || !write_all(file_.get(), memory_)) fail();
    file_size_ += memory_.size();
    memory_.clear();
  }
  memory_ += bytes;
}

std::string Spool::read(std::uint64_t offset, std::size_t size) const {
  std::string bytes(offset < file_size_ ? static_cast<std::size_t>(
                                              std::min<std::uint64_t>(size, file_size_ - offset))
                                        : 0,
                    '\0');
  if (!bytes.empty() && pread(file_.get(), bytes.data(), bytes.size(),
                              static_cast<off_t>(offset)) != static_cast<ssize_t>(bytes.size())) {
    fail();
  }
  if (bytes.size() == size) return bytes;
  return bytes.append(memory_, static_cast<std::size_t>(offset + bytes.size() - file_size_),
                      size - bytes.size());
}

void Spool::truncate(std::uint64_t size) {
  if (size < file_size_) {
    file_size_ = size;
    const auto end = static_cast<off_t>(size);
    if (ftruncate(file_.get(), end) != 0 || lseek(file_.get(), end, SEEK_SET) != end) fail();
  }
  memory_.resize(static_cast<std::size_t>(size - file_size_));
}

bool Spool::write_to(int fd) const {
  std::vector<char> buffer(file_ ? default_limit : 0);
  std::uint64_t done = 0;
  while (done < file_size_) {
    const ssize_t bytes =
        pread(file_.get(), buffer.data(), buffer.size(), static_cast<off_t>(done));
    if (bytes <= 0 || !write_all(fd, {buffer.data(), static_cast<std::size_t>(bytes)})) break;
    done += static_cast<std::uint64_t>(bytes);
  }
  if (done == file_size_ && write_all(fd, memory_)) return true;
  take_back(fd, done);
  return false;
}

}  // namespace tq::os
