// The sink for commands of both kinds.
#include <algorithm>
#include <cstring>

#include "jobs/job.h"

namespace tq::jobs {
namespace {

JobRules fitted_to_file_limit(JobRules rules, output::Console& console) {
  const std::uint64_t limit = os::raise_file_limit();
  const std::uint64_t most =
      std::max<std::uint64_t>(1, (limit - std::min(limit, os::files_in_reserve)) / files_per_job);
  if (rules.jobs <= most) return rules;
  rules.jobs = static_cast<std::size_t>(most);
  console.say(cat("running only ", counted(most, "job"),
                  " at once, because the limit on open files is ", limit));
  return rules;
}

class JobPool final : public output::Sink {
 public:
  JobPool(JobRules rules, redis::Client& client, output::Console& console)
      : context_(fitted_to_file_limit(std::move(rules), console), client, console, events()) {
    for (std::size_t slot = 0; slot < context_.rules.jobs; ++slot) {
      jobs_.push_back(
          (context_.rules.is_persistent ? make_worker_job : make_command_job)(context_, slot));
    }
  }

  [[nodiscard]] claims::Demand demand(Duration /*round_trip*/) override {
    auto free = static_cast<std::size_t>(std::ranges::count_if(jobs_, &Job::is_free));
    if (now() < shortage_until_) free -= std::min(free, jobs_.size() - allowed_jobs_);
    free -= std::min(free, context_.replies.backlog());
    return {.batches = free, .batch_size = context_.rules.batch};
  }

  void start(claims::BatchPtr batch) override {
    (*std::ranges::find_if(jobs_, &Job::is_free))->start(std::move(batch));
    note_shortage();
  }

  void wait_on(os::Wait& wait) override {
    context_.children.wait_on(wait);
    for (const auto& job : jobs_) job->wait_on(wait);
    context_.background.wait_on(wait);
    context_.replies.wait_on(wait);
    if (context_.has_reader && !events().is_reader_gone) wait.on(STDOUT_FILENO, 0);
    if (now() < shortage_until_) wait.until(shortage_until_);
  }

  void advance(const os::Wait& wait) override {
    if (wait.ready(STDOUT_FILENO)) context_.check_reader();
    context_.children.advance(wait);
    context_.replies.advance();
    for (const auto& job : jobs_) job->advance(wait);
    note_shortage();
    if (context_.is_winding_down) leave_output();
    context_.background.advance(wait, events().is_reader_gone);
    const bool writes_stdout = context_.relays_stdout || context_.replies.has_printed();
    const int error = writes_stdout ? context_.console.writer(output::Stream::out).error() : 0;
    if (error == EPIPE || error == ECONNRESET) {
      events().is_reader_gone = true;
    } else if (error != 0 && !events().error) {
      events().error.emplace(Fault::data, "cannot write the output: ", std::strerror(error),
                             "; its tasks are still queued");
    }
  }

  void wind_down() override {
    context_.is_winding_down = true;
    for (const auto& job : jobs_) job->wind_down();
    leave_output();
  }

  void interrupt(std::optional<std::string_view> hold) override {
    for (const auto& job : jobs_) job->interrupt(hold);
    if (hold) return;
    context_.background.abandon();
    context_.replies.abandon();
  }

  [[nodiscard]] bool is_idle() const override {
    return std::ranges::none_of(jobs_, &Job::is_running) && context_.background.is_over() &&
           context_.replies.is_idle();
  }

 private:
  void note_shortage() {
    const std::optional<std::string> cause = std::exchange(context_.shortage, std::nullopt);
    if (!cause) return;
    if (shortage_until_ == Time{}) {
      context_.console.say(cat("running fewer jobs while a process cannot be started: ", *cause));
    }
    shortage_until_ = now() + shortage_time;
    allowed_jobs_ = context_.rules.is_persistent
                        ? jobs_.size()
                        : static_cast<std::size_t>(std::ranges::count_if(jobs_, &Job::is_running));
  }

  void leave_output() {
    if (std::ranges::any_of(jobs_, &Job::is_running)) return;
    for (const auto& job : jobs_) job->leave_output();
    context_.background.begin_last_wait();
  }

  JobContext context_;
  std::vector<std::unique_ptr<Job>> jobs_;
  Time shortage_until_{};
  std::size_t allowed_jobs_ = 0;
};

}  // namespace

std::unique_ptr<output::Sink> make_job_pool(JobRules rules, redis::Client& client,
                                            output::Console& console) {
  return std::make_unique<JobPool>(std::move(rules), client, console);
}

}  // namespace tq::jobs
