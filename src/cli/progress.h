// A running count on stderr, if that is a terminal and the work takes long enough to need one.
#pragma once

#include <unistd.h>

#include "base/duration.h"
#include "base/text.h"
#include "os/fd.h"

namespace tq::cli {

class Progress {
 public:
  explicit Progress(std::string_view verb) : verb_(verb) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (is_shown_) os::write_all(STDERR_FILENO, clear_line);
  }

  void show(std::uint64_t tasks) {
    if (now() < next_) return;
    is_shown_ = os::may_draw_on(STDERR_FILENO);
    next_ = is_shown_ ? now() + between_lines : never;
    if (!is_shown_) return;
    os::write_all(STDERR_FILENO,
                  cat(clear_line, "tq: ", verb_, " ", counted(tasks, "task"), " so far"));
  }

 private:
  static constexpr Duration before_first_line = 500ms;
  static constexpr Duration between_lines = 100ms;

  std::string_view verb_;
  Time next_ = now() + before_first_line;
  bool is_shown_ = false;
};

}  // namespace tq::cli
