#include "cli/progress.h"

#include <unistd.h>

#include "base/text.h"
#include "os/fd.h"

namespace tq::cli {
namespace {

constexpr std::string_view clear_line = "\r\x1b[K";

}  // namespace

Progress::~Progress() {
  if (shown_) os::write_all(STDERR_FILENO, clear_line);
}

void Progress::show(std::uint64_t tasks) {
  if (now() < next_) return;
  // A job in the background must not draw over the shell's prompt.
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  shown_ = isatty(STDERR_FILENO) == 1 && (foreground <= 0 || foreground == getpgrp());
  next_ = shown_ ? now() + 100ms : never;
  if (shown_) {
    os::write_all(STDERR_FILENO,
                  cat(clear_line, "tq: ", verb_, " ", counted(tasks, "task"), " so far"));
  }
}

}  // namespace tq::cli
