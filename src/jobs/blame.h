// Decides what the end of a command means for the task that it was running.
#pragma once

#include <optional>
#include <string>

#include "base/duration.h"
#include "claims/source.h"
#include "os/exit_status.h"

namespace tq::jobs {

// The exit status with which a command says that the task itself is wrong, and a retry is useless.
inline constexpr int bad_task_status = 65;

// With this exit status, a command may ask for its task to be run later.
inline constexpr int try_later_status = 75;

// Why tq stopped a command.
enum class StopReason { none, timed_out, interrupted, needs_terminal, closed_answers };

struct CommandEnd {
  os::ExitStatus status;
  StopReason stopped = StopReason::none;
  Duration task_timeout{};
  bool is_winding_down = false;  // tq itself has been told to stop.
  bool is_reader_gone = false;   // Nobody reads stdout any more.
  bool is_output_lost = false;   // tq could not write the command's output.
  std::string stderr_tail{};
};

struct Blame {
  enum class Outcome { done, failed, put_back };

  Outcome outcome;
  std::string cause{};  // For a failure, such as "exit status 3".
  bool is_permanent = false;
};

Blame blame(const CommandEnd& end);

// Postpones the failure's task if this text is "retry after DURATION".
void postpone_if_asked(claims::Failure& failure, std::string_view text);

// The last line of a command's stderr that is not empty.
std::string_view last_line(std::string_view stderr_tail);

// True if the command looks to have been told to stop, by anyone.
bool was_terminated(const os::ExitStatus& status);

// The reason to keep with a failed task: its cause, and then the end of the command's stderr.
std::string failure_reason(std::string_view cause, std::string_view stderr_tail);

}  // namespace tq::jobs
