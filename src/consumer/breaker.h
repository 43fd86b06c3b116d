// The circuit breaker of --breaker. After so many failures in a row it opens, and then lets one
// task run at a time, with growing pauses, until one succeeds.
#pragma once

#include "output/console.h"
#include "output/sink.h"

namespace tq::consumer {

class Breaker {
 public:
  // With a limit of 0, it never opens.
  Breaker(std::uint64_t limit, output::Console& console) : limit_(limit), console_(console) {}

  // `started` is when the task was started. One that was under way before the failures began says
  // nothing about their cause.
  void note_success(Time started) {
    if (failures_ > 0 && started < failing_since_) return;
    failures_ = 0;
    if (!opened_at_) return;
    console_.say(cat("a task has succeeded, so the breaker has closed after ",
                     format_duration(now() - *opened_at_)));
    opened_at_.reset();
    next_trial_ = Time{};
  }

  void note_failure(Time started) {
    if (failures_ == 0) failing_since_ = started;
    if (limit_ == 0 || (!opened_at_ && ++failures_ < limit_)) return;
    if (!opened_at_) {
      console_.say(cat("the breaker has opened after ", counted(failures_, "failure"),
                       " in a row; trying one task at a time until one succeeds"));
      opened_at_ = now();
      pause_ = first_pause;
    } else if (started >= *opened_at_) {
      pause_ = std::min(2 * pause_, longest_pause);
    }
    next_trial_ = now() + pause_;
  }

  [[nodiscard]] claims::Demand restrict(claims::Demand demand, bool has_tasks_in_hand) const {
    if (!opened_at_) return demand;
    if (has_tasks_in_hand || now() < next_trial_) return {};
    // Trying the same task again and again would use up its attempts.
    return {.batches = std::min<std::size_t>(demand.batches, 1), .retries_last = true};
  }

  void wait_on(os::Wait& wait) const {
    if (opened_at_ && now() < next_trial_) wait.until(next_trial_);
  }

 private:
  static constexpr Duration first_pause = 1s;
  static constexpr Duration longest_pause = 30s;

  std::uint64_t limit_;
  output::Console& console_;
  std::uint64_t failures_ = 0;
  Time failing_since_{};
  std::optional<Time> opened_at_;
  Duration pause_{};
  Time next_trial_{};
};

}  // namespace tq::consumer
