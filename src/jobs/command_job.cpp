// A job that runs the command once for each task.
#include <sys/mman.h>

#include <cerrno>

#include "jobs/job.h"

namespace tq::jobs {
namespace {

// A file in memory needs no feeding, and cannot deadlock with a command that never reads. Returns
// an empty Fd, with errno set, on failure.
os::Fd as_input(std::string_view task) {
  os::Fd file(memfd_create("task", MFD_CLOEXEC));
  if (!file || !os::write_all(file.get(), task)) return {};
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

class CommandJob final : public Job {
 public:
  CommandJob(JobContext& context, std::size_t slot) : context_(context), process_(context, slot) {}

  [[nodiscard]] bool is_free() const override { return !process_.is_running(); }
  [[nodiscard]] bool is_running() const override { return process_.is_running(); }

  void start(claims::BatchPtr batch) override {
    result_ = {.settlement = {std::move(batch)}, .slot = process_.slot()};
    try {
      if (launch()) return;
    } catch (const Error& unfit_task) {
      result_.settlement.handled = 1;
      result_.settlement.failures = {{0, unfit_task.what(), true}};
    }
    context_.replies.add(std::move(result_));
  }

  void wait_on(os::Wait& wait) const override { process_.wait_on(wait); }

  void advance(const os::Wait& wait) override {
    const std::optional<CommandEnd> end = process_.advance(wait);
    if (!end) return;
    const Blame decision = blame(*end);
    (decision.outcome == Blame::Outcome::put_back ? result_.begun : result_.settlement.handled) = 1;
    if (decision.outcome == Blame::Outcome::failed) {
      result_.settlement.failures = {
          {0, failure_reason(decision.cause, end->stderr_tail), decision.is_permanent}};
      if (end->status.code == try_later_status && end->stopped == StopReason::none) {
        postpone_if_asked(result_.settlement.failures[0], last_line(end->stderr_tail));
      }
    }
    result_.exit = end->status;
    result_.outputs = process_.take_stdout();
    context_.replies.add(std::move(result_));
  }

  void interrupt(std::optional<std::string_view> hold) override {
    if (is_running() && (!hold || *hold == result_.settlement.batch->hold)) {
      process_.stop(StopReason::interrupted);
    }
  }

  void leave_output() override { process_.leave_output(); }

 private:
  // Returns false if the command cannot be started. Throws if that is the task's fault.
  bool launch() {
    const claims::Batch& batch = *result_.settlement.batch;
    const Program& program = context_.rules.program;
    const std::string_view task = batch.tasks[0];
    const std::vector<std::string> arguments = program.arguments().expand(task, process_.slot());
    Process::Purpose purpose{task, context_.rules.replies && !batch.tickets.empty(), {}, {}};
    std::string file_name;
    if (context_.rules.output) {
      purpose.file_name = file_name = context_.rules.output->name_for(task, process_.slot());
      purpose.file = std::make_shared<os::Fd>(OutputPath::open(file_name));
    }
    if (purpose.file && !*purpose.file) {
      context_.note_failed_start(file_name);
      return false;
    }
    std::vector variables{cat("TQ_QUEUE=", batch.queue->name()),
                          cat("TQ_ATTEMPT=", batch.history(0).attempts() + 1),
                          process_.slot_variable()};
    const bool is_text =
        task.size() < longest_argument && task.find('\0') == std::string_view::npos;
    if (is_text) variables.push_back(cat("TQ_TASK=", task));

    // Programs such as ffmpeg and ssh would take a task on stdin for typed input.
    const bool is_argument = program.arguments().has_placeholders();
    const os::Fd input = is_argument ? os::Fd() : as_input(task);
    const auto try_start = [&] {
      return process_.start(
          {.path = program.path().c_str(),
           .arguments = pointers_to(arguments).data(),
           .environment = program.environment(variables).data(),
           .descriptors = {is_argument ? os::null_device() : input.get(), -1, -1, -1}},
          purpose);
    };
    bool has_started = (is_argument || input) && try_start();
    if (!has_started && errno == E2BIG && is_text) {
      variables.pop_back();
      has_started = try_start();
    }
    if (!has_started && errno == E2BIG && is_argument) throw too_long_for_argument();
    if (!has_started) context_.note_failed_start();
    if (has_started && context_.rules.task_timeout) {
      process_.set_deadline(now() + *context_.rules.task_timeout);
    }
    return has_started;
  }

  JobContext& context_;
  Process process_;
  output::BatchResult result_;
};

}  // namespace

std::unique_ptr<Job> make_command_job(JobContext& context, std::size_t slot) {
  return std::make_unique<CommandJob>(context, slot);
}

}  // namespace tq::jobs
