#include "cli/confirmation.h"

#include <unistd.h>

#include "base/text.h"
#include "os/fd.h"

namespace tq::cli {

bool confirm(std::string_view question) {
  // A question that went to a redirected stderr would look like a hang.
  const int screen = isatty(STDERR_FILENO) == 1 ? STDERR_FILENO : STDOUT_FILENO;
  os::write_all(screen, cat(question, " [y/N] "));
  const os::Fd terminal(dup(STDIN_FILENO));
  const std::string_view answer = os::read_available(terminal);
  return answer == "y\n" || answer == "Y\n" || answer == "yes\n";
}

}  // namespace tq::cli
