// A job is one of the -j places in which a command runs.
#pragma once

#include "jobs/process.h"

namespace tq::jobs {

// After the system has refused a process, no more jobs run than it allowed, for this long.
inline constexpr Duration shortage_time = 1s;

// Each job has up to three pipes, two temporary files and a file for --output.
inline constexpr std::uint64_t files_per_job = 6;

class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  [[nodiscard]] virtual bool is_free() const = 0;
  [[nodiscard]] virtual bool is_running() const = 0;

  // These are as for a Sink. Results go to the context's replies.
  virtual void start(claims::BatchPtr batch) = 0;
  virtual void wait_on(os::Wait& wait) const = 0;
  virtual void advance(const os::Wait& wait) = 0;
  virtual void wind_down() {}
  virtual void interrupt(std::optional<std::string_view> hold) = 0;

  // See Process::leave_output.
  virtual void leave_output() = 0;
};

// Runs the command once for each task.
std::unique_ptr<Job> make_command_job(JobContext& context, std::size_t slot);

// Keeps the command running, and sends it task after task.
std::unique_ptr<Job> make_worker_job(JobContext& context, std::size_t slot);

// Hands each batch to whichever job is free.
std::unique_ptr<output::Sink> make_job_pool(JobRules rules, redis::Client& client,
                                            output::Console& console);

}  // namespace tq::jobs
