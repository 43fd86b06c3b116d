#include "os/exit_status.h"

#include <sys/wait.h>

#include <cstring>

#include "base/text.h"
#include "os/signals.h"

namespace tq::os {
namespace {

std::string signal_name(int number) {
  const char* name = sigabbrev_np(number);
  return name != nullptr ? cat("SIG", name) : cat("signal ", number);
}

}  // namespace

ExitStatus ExitStatus::from_wait_status(int status) {
  return WIFEXITED(status) ? ExitStatus{.code = WEXITSTATUS(status)}
                           : ExitStatus{.signal = WTERMSIG(status)};
}

std::optional<ExitStatus> ExitStatus::parse(std::string_view reason) {
  reason = reason.substr(0, reason.find_first_of(",:\n"));
  for (const std::string_view start : {"exit status ", "exit "}) {
    if (!reason.starts_with(start)) continue;
    reason.remove_prefix(start.size());
    const auto code = parse_decimal(take_until(reason, ' '));
    return code && *code <= UINT8_MAX ? std::optional(ExitStatus{.code = static_cast<int>(*code)})
                                      : std::nullopt;
  }
  for (int number = 1; number < NSIG && reason.starts_with("killed by "); ++number) {
    if (const ExitStatus status{.signal = number}; reason == status.summary()) return status;
  }
  return std::nullopt;
}

std::string ExitStatus::summary() const {
  return code ? cat("exit status ", *code) : cat("killed by ", signal_name(signal.value_or(0)));
}

std::string ExitStatus::json_field() const {
  return code ? cat(R"(,"exit_status":)", *code)
              : cat(R"(,"signal":")", signal_name(signal.value_or(0)), "\"");
}

bool ExitStatus::is_by(int number) const {
  return signal == number || code == signal_status + number;
}

}  // namespace tq::os
