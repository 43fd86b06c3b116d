// Tells the user what a consumer does: messages about tasks, the --log file, the --progress line
// and the summary. It also keeps the totals.
#pragma once

#include "output/console.h"
#include "output/sink.h"

namespace tq::output {

struct JournalRules {
  bool is_verbose = false;
  bool shows_progress = false;
  bool shows_summary = false;
  std::string log_path{};
};

class Journal {
 public:
  // Throws Fault::usage if the log cannot be opened.
  Journal(const JournalRules& rules, Console& console);

  // The result's retries must have been decided.
  void note(const BatchResult& result);
  void note_failed_in_recovery(std::uint64_t tasks) { failed_ += tasks; }

  // `left` is about how many tasks are still to do.
  void show_progress(std::optional<std::uint64_t> left, os::Wait& wait);
  void finish();

  [[nodiscard]] std::uint64_t done() const { return done_; }
  [[nodiscard]] std::uint64_t failed() const { return failed_; }

  [[nodiscard]] bool is_congested() const {
    return console_.is_congested() || (log_ && log_->unwritten_bytes() > most_unwritten_bytes);
  }
  [[nodiscard]] bool is_idle() const { return console_.is_idle() && (!log_ || log_->is_idle()); }
  [[nodiscard]] std::optional<Error> error() const;

  void wait_on(os::Wait& wait) const;
  void advance(const os::Wait& wait);

 private:
  void say_failed(const claims::Batch& batch, const Failure& failure);
  void log(const BatchResult& result);

  JournalRules rules_;
  Console& console_;
  std::optional<os::Writer> log_;
  std::string consumer_;  // HOST:PID
  std::uint64_t done_ = 0;
  std::uint64_t failed_ = 0;
  Time started_ = now();

  Time next_progress_{};
  Time sampled_at_ = now();
  std::uint64_t sampled_ended_ = 0;
  double rate_ = 0;  // Tasks a second, smoothed.
};

}  // namespace tq::output
