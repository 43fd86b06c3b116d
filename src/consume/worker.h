// One persistent command: it reads tasks on stdin and answers each with a line on descriptor 3.
// An answer counts only for a task that the command has begun to read.
#pragma once

#include "base/backoff.h"
#include "base/framing.h"
#include "consume/process.h"
#include "consume/program.h"
#include "consume/sink.h"

namespace tq::consume {

struct WorkerRules {
  Program program;
  Format format;
  std::size_t batch = 1;
  std::optional<Duration> task_timeout;
};

class Worker {
 public:
  Worker(const WorkerRules& rules, Process process, Report& report)
      : rules_(rules), process_(std::move(process)), report_(report) {}

  [[nodiscard]] bool is_free() const { return input_ && answers_ && !work_ && !stopped_; }
  [[nodiscard]] bool is_running() const { return process_.is_running(); }

  void start(Batch batch);
  void wait_on(os::Wait& wait) const;
  void advance(const os::Wait& wait);
  void wind_down();
  void interrupt(std::optional<std::string_view> hold);

 private:
  enum class Stopped { timed_out, mute, interrupted };

  void launch();
  void feed();
  void read_answers();
  void accept(std::string_view answer);
  void pass_over_unwritable();
  void refuse_extra_answer();
  void expect_answer();
  void check_clocks();
  void stop(Stopped why);
  void bury(const Ending& ending);
  void hand_back();
  [[nodiscard]] std::size_t unanswered(std::size_t unread) const;

  const WorkerRules& rules_;
  Process process_;
  Report& report_;
  os::Fd input_;
  os::Fd answers_;
  std::string partial_answer_;

  std::optional<Settlement> work_;  // `handled` counts the answers so far.
  std::string bytes_;
  std::vector<std::size_t> starts_;  // Of each task in bytes_, and then the end.
  std::size_t written_ = 0;

  std::optional<Stopped> stopped_;
  bool winding_down_ = false;
  bool has_answered_ = false;  // Since it was last started.
  bool was_reminded_ = false;
  int false_starts_ = 0;
  Backoff restarts_{50ms, 1s};
  Time given_;
  Time launched_;
  Time launch_at_{};
  Time remind_at_ = never;
  Time deadline_ = never;
};

}  // namespace tq::consume
