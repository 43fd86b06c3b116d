// Runs a command for each task.
#pragma once

#include <deque>

#include "consume/process.h"
#include "consume/program.h"
#include "consume/sink.h"

namespace tq::consume {

class CommandSink final : public Sink {
 public:
  CommandSink(Program program, std::size_t jobs, std::optional<Duration> task_timeout);

  [[nodiscard]] Demand demand() const override;
  void start(Batch batch) override;
  void wait_on(os::Wait& wait) override;
  void advance(const os::Wait& wait) override;
  void wind_down() override { winding_down_ = true; }
  void interrupt(std::optional<std::string_view> hold) override;
  [[nodiscard]] bool is_idle() const override;

 private:
  struct Job {
    enum class Stopped { no, timed_out, interrupted };

    Process process;
    Batch batch{};
    Time deadline = never;
    Stopped stopped = Stopped::no;
  };

  // Returns why the task cannot be given to the command, if it cannot.
  std::optional<std::string_view> launch(Job& job, const Batch& batch);
  [[nodiscard]] Settlement judge(Job& job, const Ending& ending) const;

  Program program_;
  std::optional<Duration> task_timeout_;
  os::Children children_;
  std::deque<Job> jobs_;
  bool winding_down_ = false;
};

}  // namespace tq::consume
