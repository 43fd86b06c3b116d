#include "jobs/process.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <cstring>

namespace tq::jobs {
namespace {

constexpr Duration time_to_die = 2s;
constexpr Duration time_to_flush = 1s;

// A filter behind a command, as after `exec > >(gzip)`, gets this long to end a reply.
constexpr Duration time_to_close_stdout = 1s;

// A service manager signals tq and its commands one after another, in any order. A command that
// got its signal first has not failed, so its end is judged only after this long.
constexpr Duration signal_spread = 250ms;

// Not every member of a process group is a child, whose end would be signalled.
constexpr Duration between_looks_at_group = 20ms;

// A deadline is checked this often. A gap of twice as long means that tq was paused.
constexpr Duration between_deadline_checks = 250ms;

bool needs_stdout_relay(const JobRules& rules) {
  if (rules.output || os::is_same_file(STDOUT_FILENO, os::null_device())) return false;
  return rules.jobs > 1 || rules.groups_output || rules.tags_output ||
         (rules.shows_progress && isatty(STDOUT_FILENO) == 1);
}

Error cannot_write(std::string_view file, int error) {
  return Error(Fault::data, "cannot write the output to ", quote(file), ": ", std::strerror(error),
               "; its tasks are still queued");
}

bool is_file_on_full_disk(int fd) {
  struct stat file {};
  struct statvfs disk {};
  if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || fstatvfs(fd, &disk) != 0) return false;
  // A file system with no fixed size reports no blocks at all. Only root may use the reserved ones.
  return disk.f_blocks > 0 && (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) == 0;
}

}  // namespace

JobContext::JobContext(JobRules job_rules, redis::Client& client, output::Console& job_console,
                       output::SinkEvents& sink_events)
    : rules(std::move(job_rules)),
      console(job_console),
      events(sink_events),
      children(rules.jobs),
      relays_stdout(needs_stdout_relay(rules)),
      replies(rules.replies ? &client : nullptr, console, events) {}

bool JobContext::check_reader() {
  // A consumer that was disowned outlives its terminal, so that counts only once tq is stopping.
  const bool may_be_gone = has_reader || (has_terminal && is_winding_down);
  if (may_be_gone && os::wait_for(STDOUT_FILENO, 0, Time{})) events.is_reader_gone = true;
  return events.is_reader_gone;
}

bool JobContext::check_disk() {
  if (relays_stdout || !is_file_on_full_disk(STDOUT_FILENO)) return false;
  events.error.emplace(Fault::data,
                       "cannot write the output: its disk is full; its tasks are still queued");
  return true;
}

void JobContext::note_failed_start(std::string_view unopened_file) {
  if (errno == EAGAIN || errno == ENOMEM || errno == EMFILE || errno == ENFILE) {
    shortage = os::last_error();
  } else if (!unopened_file.empty()) {
    events.error = cannot_write(unopened_file, errno);
  } else {
    events.error = rules.program.cannot_start();
  }
}

void Process::open_relays(const Purpose& purpose) {
  using output::Buffering;
  const JobRules& rules = context_.rules;
  Buffering buffering = rules.jobs > 1 || rules.tags_output || rules.shows_progress
                            ? Buffering::line
                            : Buffering::nothing;
  if (purpose.file) buffering = Buffering::nothing;
  if (rules.groups_output) buffering = Buffering::task;
  const auto tag = rules.tags_output ? std::optional(printable(purpose.task) + "\t") : std::nullopt;
  std::list<output::Relay> relays;
  if (purpose.keeps_stdout) {
    relays.emplace_back(context_.console, output::Stream::out, Buffering::task);
  } else if (context_.relays_stdout || purpose.file) {
    relays.emplace_back(context_.console, output::Stream::out, buffering, tag);
    if (purpose.file) relays.back().write_to(purpose.file);
  }
  relays.emplace_back(context_.console, output::Stream::err, buffering, tag);
  if (purpose.file) relays.back().write_to(purpose.file);
  relays_.swap(relays);
}

bool Process::start(os::Launch launch, const Purpose& purpose) {
  keeps_stdout_ = purpose.keeps_stdout;
  has_relays_for_task_ =
      context_.rules.groups_output || context_.rules.tags_output || keeps_stdout_ || purpose.file;
  file_name_ = purpose.file_name;
  if (has_relays_for_task_) leave_output();
  try {
    if (relays_.empty()) open_relays(purpose);
  } catch (const Error&) {
    errno = EMFILE;
    return false;
  }
  launch.descriptors[STDOUT_FILENO] =
      relays_.size() > 1 ? relays_.front().command_end() : STDOUT_FILENO;
  launch.descriptors[STDERR_FILENO] = relays_.back().command_end();
  if (!context_.children.start(slot_, launch)) {
    const int error = errno;
    if (has_relays_for_task_) relays_.clear();
    errno = error;
    return false;
  }
  if (has_relays_for_task_) for_each_relay(&output::Relay::close_command_end);
  stdout_open_until_ = never;
  forget_stderr();
  stage_ = Stage::running;
  stop_reason_ = StopReason::none;
  has_lost_output_ = false;
  deadline_ = never;
  judge_at_ = Time{};
  return true;
}

void Process::stop(StopReason reason) {
  if (!is_running()) return;
  if (stop_reason_ == StopReason::none) stop_reason_ = reason;
  deadline_ = never;
  const Duration time_until_kill = reason == StopReason::timed_out
                                       ? context_.rules.grace_after_timeout.value_or(time_to_die)
                                       : time_to_die;
  if (stage_ == Stage::running) terminate_group(time_until_kill);
  // A long grace after a timeout must not hold up a shutdown or a cancellation.
  if (stage_ == Stage::terminated) kill_at_ = std::min(kill_at_, now() + time_until_kill);
  if (stage_ == Stage::flushing) flush_until_ = now();
}

void Process::terminate_group(Duration time_until_kill) {
  // A stopped process would not act on SIGTERM.
  if (context_.children.signal_group(slot_, SIGTERM)) {
    static_cast<void>(context_.children.signal_group(slot_, SIGCONT));
  }
  stage_ = Stage::terminated;
  kill_at_ = now() + time_until_kill;
}

void Process::set_deadline(Time deadline, StopReason reason) {
  deadline_ = deadline;
  deadline_reason_ = reason;
  if (deadline != never) checked_at_ = now();
}

void Process::wait_on(os::Wait& wait) const {
  for (const output::Relay& relay : relays_) relay.wait_on(wait);
  if (!is_running()) return;
  if (stage_ == Stage::flushing) {
    wait.until(flush_until_);
    return;
  }
  if (stage_ == Stage::terminated) wait.until(kill_at_);
  if (stage_ == Stage::killed) wait.until(give_up_at_);
  if (deadline_ != never) wait.until(std::min(deadline_, checked_at_ + between_deadline_checks));
  if (context_.children.status(slot_)) wait.until(now() + between_looks_at_group);
  if (context_.children.wants_terminal(slot_)) wait.until(now() + between_looks_at_group);
}

std::optional<CommandEnd> Process::advance(const os::Wait& wait) {
  for_each_relay([&](output::Relay& relay) { relay.advance(wait); });
  if (!is_running()) return std::nullopt;
  check_file();
  // Its task will be put back, so there is no use in letting it go on.
  if (stage_ == Stage::running && is_output_lost()) stop(StopReason::interrupted);
  if (stage_ != Stage::flushing) {
    if (!has_ended()) {
      check_clocks();
      return std::nullopt;
    }
    context_.children.release(slot_);
    finish_relays();
    stage_ = Stage::flushing;
    // A persistent command's answers count only with their output, even if it had to be stopped.
    flush_until_ = now() + (context_.rules.is_persistent ? time_to_flush : 0s);
    if (stop_reason_ == StopReason::none) flush_until_ = never;
  }
  if (!is_output_written() && now() < flush_until_) return std::nullopt;
  check_file();
  CommandEnd end{*context_.children.status(slot_), stop_reason_,
                 context_.rules.task_timeout.value_or(0s), context_.is_winding_down};
  const bool has_failed_by_itself = end.status.code != 0 && stop_reason_ == StopReason::none;
  end.is_output_lost =
      is_output_lost() || (has_failed_by_itself && relays_.size() == 1 && context_.check_disk());
  end.is_reader_gone = end.status.code != 0 && context_.check_reader();
  end.stderr_tail = relays_.back().take_tail();
  if (has_relays_for_task_) leave_output();
  stage_ = Stage::down;
  return end;
}

void Process::check_file() {
  for (const output::Relay& relay : relays_) {
    if (!relay.has_file() || relay.error() == 0) continue;
    has_lost_output_ = true;
    context_.events.error = cannot_write(file_name_, relay.error());
  }
}

void Process::finish_relays() {
  for_each_relay([this](output::Relay& relay) {
    if (keeps_stdout_ && &relay == &relays_.front()) {
      kept_stdout_ = {relay.take_kept(), {}, now() >= stdout_open_until_ && !relay.is_closed()};
      kept_stdout_.end(0);
    }
    relay.finish();
  });
}

bool Process::has_ended() {
  const std::optional<os::ExitStatus> status = context_.children.status(slot_);
  if (!status) return false;
  if (stage_ == Stage::running && was_terminated(*status)) {
    judge_at_ = now() + signal_spread;
    deadline_ = never;
    terminate_group(time_to_die);
  }
  if (stage_ == Stage::running) {
    if (!keeps_stdout_ || relays_.front().is_closed()) return true;
    deadline_ = never;
    stdout_open_until_ = std::min(stdout_open_until_, now() + time_to_close_stdout);
    return now() >= stdout_open_until_;
  }
  if (now() < judge_at_ && !context_.is_winding_down) return false;
  return stage_ == Stage::given_up || !context_.children.signal_group(slot_, 0);
}

void Process::offer_terminal() {
  // Another thread ends the progress line, and must not do so in the middle of the prompt.
  context_.console.leave_status();
  if (!context_.console.has_left_status()) return;
  // A persistent command never ends, so it could not pass the terminal on to the next.
  const bool may_borrow = !context_.rules.is_persistent || context_.rules.jobs == 1;
  if (!may_borrow || !context_.children.lend_terminal(slot_)) stop(StopReason::needs_terminal);
}

void Process::check_clocks() {
  if (stage_ == Stage::running && context_.children.wants_terminal(slot_)) offer_terminal();
  if (deadline_ != never) {
    const Duration gap = now() - std::exchange(checked_at_, now());
    if (gap > 2 * between_deadline_checks) deadline_ += gap - between_deadline_checks;
    if (now() >= deadline_) stop(deadline_reason_);
  }
  if (stage_ == Stage::terminated && now() >= kill_at_) {
    static_cast<void>(context_.children.signal_group(slot_, SIGKILL));
    stage_ = Stage::killed;
    give_up_at_ = now() + time_to_die;
  }
  if (stage_ == Stage::killed && now() >= give_up_at_) stage_ = Stage::given_up;
}

void Process::drain_output() { for_each_relay(&output::Relay::drain); }

bool Process::is_output_written() const {
  return std::ranges::all_of(relays_,
                             [](const output::Relay& relay) { return relay.is_written(); });
}

// A log that cannot be written is no reason to run a task again, but lost stdout is.
bool Process::is_output_lost() const {
  return has_lost_output_ || (relays_.size() > 1 && relays_.front().error() != 0);
}

void Process::for_each_relay(const std::function<void(output::Relay&)>& action) {
  for (output::Relay& relay : relays_) {
    try {
      action(relay);
    } catch (const Error& error) {
      has_lost_output_ = true;
      context_.events.error = error;
    }
  }
}

}  // namespace tq::jobs
