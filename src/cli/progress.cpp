#include "cli/progress.h"

#include <unistd.h>

#include "base/text.h"
#include "os/fd.h"

namespace tq::cli {

Progress::~Progress() {
  if (shown_) os::write_all(STDERR_FILENO, clear_line);
}

void Progress::show(std::uint64_t tasks) {
  if (now() < next_) return;
  shown_ = os::may_draw_on(STDERR_FILENO);
  next_ = shown_ ? now() + 100ms : never;
  if (shown_) {
    os::write_all(STDERR_FILENO,
                  cat(clear_line, "tq: ", verb_, " ", counted(tasks, "task"), " so far"));
  }
}

}  // namespace tq::cli
