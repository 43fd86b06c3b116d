#include "jobs/blame.h"

#include <csignal>

#include "base/text.h"

namespace tq::jobs {

bool was_terminated(const os::ExitStatus& status) {
  return status.is_by(SIGTERM) || status.is_by(SIGINT) || status.is_by(SIGHUP);
}

Blame blame(const CommandEnd& end) {
  using Outcome = Blame::Outcome;
  if (end.stopped == StopReason::timed_out) {
    return {Outcome::failed, cat("timed out after ", format_duration(end.task_timeout))};
  }
  if (end.stopped == StopReason::needs_terminal) {
    return {Outcome::failed, "it asked for input on the terminal, which tq could not give it"};
  }
  // This holds even on exit 0, because a command that tidies up when told to stop has not done its
  // task.
  if (end.stopped == StopReason::interrupted || end.is_output_lost) return {Outcome::put_back};
  if (end.status.code == 0) return {Outcome::done};
  // Programs report a closed pipe in many ways, so no failure counts once the reader has gone.
  if (end.is_reader_gone || (end.is_winding_down && was_terminated(end.status))) {
    return {Outcome::put_back};
  }
  return {Outcome::failed, end.status.summary(), end.status.code == bad_task_status};
}

void postpone_if_asked(claims::Failure& failure, std::string_view text) {
  constexpr std::string_view request = "retry after ";
  constexpr Duration shortest = 100ms;
  // The duration often comes from an HTTP header, with its carriage return.
  text = text.substr(0, text.find_last_not_of(" \t\r") + 1);
  if (!text.starts_with(request.substr(0, request.size() - 1))) return;
  const auto pause = parse_duration(text.substr(std::min(request.size(), text.size())));
  if (!pause) {
    failure.reason.insert(std::min(failure.reason.find('\n'), failure.reason.size()),
                          ", with no duration such as 30 or 2m to retry after");
    return;
  }
  failure.retry_in = std::max(*pause, shortest);
  failure.is_postponed = true;
}

std::string_view last_line(std::string_view stderr_tail) {
  stderr_tail = stderr_tail.substr(0, stderr_tail.find_last_not_of('\n') + 1);
  return stderr_tail.substr(stderr_tail.rfind('\n') + 1);
}

std::string failure_reason(std::string_view cause, std::string_view stderr_tail) {
  // The tail may have been cut inside a character, which has at most three continuation bytes.
  for (int i = 0; i < 3 && !stderr_tail.empty() &&
                  (static_cast<unsigned char>(stderr_tail[0]) & 0xC0U) == 0x80;
       ++i) {
    stderr_tail.remove_prefix(1);
  }
  while (stderr_tail.ends_with('\n')) stderr_tail.remove_suffix(1);
  return cat(cause, stderr_tail.empty() ? "" : "\n", stderr_tail);
}

}  // namespace tq::jobs
