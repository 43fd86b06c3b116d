// A file that is appended to by name, so that it can be rotated while tq runs.
#pragma once

#include <string>

namespace tq::os {

class LogFile {
 public:
  // Throws Fault::usage if the file cannot be opened.
  explicit LogFile(std::string path);

  // The number never changes. It is never closed, as a Writer's thread may outlive its owner.
  [[nodiscard]] int fd() const { return fd_; }

  // Opens the name again if the file has been renamed or removed. Returns false, with errno set, if
  // that fails and the old file is gone too, so that whatever is written would be lost.
  [[nodiscard]] bool follow_name() const;

 private:
  std::string path_;
  int fd_;
};

}  // namespace tq::os
