#include "output/journal.h"

#include <cstring>

#include "base/json_record.h"
#include "os/log_file.h"

namespace tq::output {
namespace {

constexpr Duration between_progress_lines = 200ms;

// The rate is smoothed over about this long.
constexpr std::chrono::duration<double> rate_window = 10s;

std::string_view outcome_of(const claims::Batch& batch, const Failure* failure, bool is_handled) {
  if (!is_handled) return batch.is_cancelled ? "cancelled" : "put_back";
  if (failure == nullptr) return "done";
  if (failure->is_postponed) return "postponed";
  return failure->retry_in ? "retry" : "failed";
}

}  // namespace

Journal::Journal(const JournalRules& rules, Console& console) : rules_(rules), console_(console) {
  if (rules.log_path.empty()) return;
  consumer_ = queue::Identity().name();
  const os::LogFile file(rules.log_path);
  log_.emplace(file.fd(), [file] { return file.follow_name(); });
}

void Journal::note(const BatchResult& result) {
  const claims::Settlement& settlement = result.settlement;
  const claims::Batch& batch = *settlement.batch;
  done_ += settlement.handled - settlement.failures.size();
  auto failure = settlement.failures.begin();
  for (std::size_t i = 0;
       i < settlement.handled && (rules_.is_verbose || failure != settlement.failures.end()); ++i) {
    if (failure != settlement.failures.end() && failure->index == i) {
      say_failed(batch, *failure++);
    } else if (rules_.is_verbose) {
      console_.say(cat(batch.queue->name(), ": done ", quote(batch.tasks[i])));
    }
  }
  const std::size_t rest = batch.tasks.size() - settlement.handled;
  if (rules_.is_verbose && rest > 0) {
    console_.say(cat(batch.queue->name(), ": put back ", counted(rest, "task")));
  }
  if (log_) log(result);
}

void Journal::say_failed(const claims::Batch& batch, const Failure& failure) {
  if (failure.is_postponed) {
    if (!rules_.is_verbose) return;
    console_.say(cat(batch.queue->name(), ": postponed ", quote(batch.tasks[failure.index]), " by ",
                     format_duration(failure.retry_in.value_or(0s))));
    return;
  }
  if (!failure.retry_in) ++failed_;
  const std::string_view cause =
      std::string_view(failure.reason).substr(0, failure.reason.find('\n'));
  const std::string_view fate = batch.hold.empty() ? "dropped" : "kept as failed";
  console_.say(cat(batch.queue->name(), ": attempt ", batch.history(failure.index).attempts() + 1,
                   " at ", quote(batch.tasks[failure.index]), " failed: ", cause, "; ",
                   failure.retry_in ? cat("retry in ", format_duration(*failure.retry_in)) : fate));
}

void Journal::log(const BatchResult& result) {
  const claims::Settlement& settlement = result.settlement;
  const claims::Batch& batch = *settlement.batch;
  const Time time = now();
  const WallTime wall_time = wall_now();
  std::string lines;
  auto next_failure = settlement.failures.begin();
  for (std::size_t i = 0; i < settlement.handled + result.begun; ++i) {
    const Failure* failure = next_failure != settlement.failures.end() && next_failure->index == i
                                 ? &*next_failure++
                                 : nullptr;
    const bool was_answered = i < result.answered.size();
    // A persistent command starts a task when it has answered the one before.
    const Time started =
        i > 0 && i <= result.answered.size() ? result.answered[i - 1] : result.started;
    const Duration took = (was_answered ? result.answered[i] : time) - started;
    std::optional<os::ExitStatus> status = i == result.answered.size() ? result.exit : std::nullopt;
    if (was_answered) {
      status =
          failure != nullptr ? os::ExitStatus::parse(failure->reason) : os::ExitStatus{.code = 0};
    }

    lines += '{';
    append_json_field(lines, "queue", batch.queue->name());
    append_json_field(lines += ',', "task", batch.tasks[i]);
    lines += cat(R"(,"attempt":)", batch.history(i).attempts() + 1, R"(,"started_at":")",
                 format_time(wall_time - (time - started)), R"(","seconds":)", format_seconds(took),
                 R"(,"outcome":")", outcome_of(batch, failure, i < settlement.handled), "\"",
                 status ? status->json_field() : "");
    if (failure != nullptr) append_json_field(lines += ',', "reason", failure->reason);
    append_json_field(lines += ',', "consumer", consumer_);
    if (result.slot) lines += cat(R"(,"slot":)", *result.slot);
    lines += "}\n";
  }
  log_->write(lines);
}

void Journal::show_progress(std::optional<std::uint64_t> left, os::Wait& wait) {
  if (!rules_.shows_progress || next_progress_ == never) return;
  if (now() >= next_progress_) {
    next_progress_ = now() + between_progress_lines;
    const std::chrono::duration<double> step =
        std::max<Duration>(now() - std::exchange(sampled_at_, now()), 1us);
    const double latest =
        static_cast<double>(done_ + failed_ - std::exchange(sampled_ended_, done_ + failed_)) /
        step.count();
    rate_ += (latest - rate_) * std::min(1.0, step / std::min<std::chrono::duration<double>>(
                                                         rate_window, now() - started_ + 1us));
    const std::optional<Duration> to_go = left > 0U ? time_at_rate(*left, rate_) : std::nullopt;
    const std::string line =
        cat(done_, " done, ", failed_, " failed, ", left ? cat(*left, " left, ") : "",
            format_rate(rate_), "/s", to_go ? cat(", ", format_age(*to_go), " to go") : "");
    if (!os::may_draw_on(STDERR_FILENO)) {
      console_.leave_status();
    } else if (console_.is_idle()) {
      // A line that wrapped could not be erased.
      console_.show_status(line.substr(0, os::terminal_size(STDERR_FILENO).first - 1));
    }
  }
  wait.until(next_progress_);
}

void Journal::finish() {
  if (std::exchange(next_progress_, never) == never) return;
  console_.show_status({});
  if (rules_.shows_summary) {
    console_.say(
        cat(done_, " done and ", failed_, " failed in ", format_duration(now() - started_)));
  }
}

std::optional<Error> Journal::error() const {
  if (!log_ || log_->error() == 0) return std::nullopt;
  return Error(Fault::data, "cannot write the log ", quote(rules_.log_path), ": ",
               std::strerror(log_->error()));
}

void Journal::wait_on(os::Wait& wait) const {
  console_.wait_on(wait);
  if (log_) log_->wait_on(wait);
}

void Journal::advance(const os::Wait& wait) {
  console_.advance(wait);
  if (log_) log_->advance(wait);
}

}  // namespace tq::output
