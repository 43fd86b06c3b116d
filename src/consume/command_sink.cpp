#include "consume/command_sink.h"

#include <sys/mman.h>
#include <sysexits.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace tq::consume {
namespace {

constexpr std::string_view task_variable = "TQ_TASK=";

// Linux's limit on one argument or variable, with its NUL.
constexpr std::size_t longest_string = std::size_t{128} << 10U;

// A file in memory needs no feeding, and cannot deadlock with a command that never reads.
os::Fd as_input(std::string_view task) {
  os::Fd file = os::opened(memfd_create("task", MFD_CLOEXEC), "a file for the task");
  if (!os::write_all(file.get(), task)) {
    throw Error(Fault::usage, "cannot give the command its task: ", os::last_error());
  }
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace

CommandSink::CommandSink(Program program, std::size_t jobs, std::optional<Duration> task_timeout)
    : program_(std::move(program)), task_timeout_(task_timeout), children_(jobs) {
  for (std::size_t slot = 0; slot < jobs; ++slot) jobs_.push_back({Process(children_, slot)});
}

Demand CommandSink::demand() const {
  return {std::ranges::all_of(jobs_, &Process::is_running, &Job::process) ? 0U : 1U};
}

void CommandSink::start(Batch batch) {
  Job& job = *std::ranges::find_if_not(jobs_, &Process::is_running, &Job::process);
  try {
    if (const auto obstacle = launch(job, batch)) {
      report().settlements.push_back(
          {std::move(batch),
           1,
           {{0, cat("the task cannot replace {}: ", *obstacle, "; read it from stdin"), true}}});
      return;
    }
  } catch (const Error& error) {
    report().error = error;
    report().settlements.push_back({std::move(batch)});
    return;
  }
  job.batch = std::move(batch);
  job.deadline = task_timeout_ ? now() + *task_timeout_ : never;
  job.stopped = Job::Stopped::no;
}

std::optional<std::string_view> CommandSink::launch(Job& job, const Batch& batch) {
  constexpr std::string_view too_long = "it is too long for an argument";
  const std::string_view task = batch.tasks[0];
  const bool is_text = task.size() < longest_string && task.find('\0') == std::string_view::npos;
  if (!is_text && program_.takes_task_as_argument()) {
    return task.size() < longest_string ? "it contains a NUL" : too_long;
  }

  const std::string argument(is_text ? task : "");
  std::vector variables{cat("TQ_QUEUE=", batch.queue->name()),
                        cat("TQ_ATTEMPT=", batch.history(0).attempts() + 1)};
  if (is_text) variables.push_back(cat(task_variable, task));
  const os::Fd input = as_input(task);
  const auto try_start = [&] {
    return job.process.start({.path = program_.path().c_str(),
                              .arguments = program_.arguments(argument.c_str()).data(),
                              .environment = program_.environment(variables).data(),
                              .descriptors = {input.get(), STDOUT_FILENO, -1, -1}});
  };
  if (try_start()) return std::nullopt;
  if (errno == E2BIG && is_text) {
    variables.pop_back();
    if (try_start()) return std::nullopt;
    if (errno == E2BIG && program_.takes_task_as_argument()) return too_long;
  }
  throw program_.cannot_start();
}

void CommandSink::wait_on(os::Wait& wait) {
  children_.wait_on(wait);
  for (const Job& job : jobs_) {
    job.process.wait_on(wait);
    wait.until(job.deadline);
  }
}

void CommandSink::advance(const os::Wait& wait) {
  children_.reap(wait);
  for (Job& job : jobs_) {
    if (const auto ending = job.process.advance(wait, winding_down_)) {
      report().settlements.push_back(judge(job, *ending));
      job.deadline = never;
    } else if (now() >= job.deadline) {
      job.stopped = Job::Stopped::timed_out;
      job.deadline = never;
      job.process.stop();
    }
  }
}

Settlement CommandSink::judge(Job& job, const Ending& ending) const {
  Settlement settlement{std::exchange(job.batch, {}), 1};
  if (job.stopped == Job::Stopped::timed_out) {
    settlement.failures = {
        {0, ending.reason(cat("timed out after ", format_duration(task_timeout_.value_or(0s))))}};
  } else if (job.stopped == Job::Stopped::interrupted || (ending.terminated && winding_down_)) {
    // Even on exit 0: a command that tidies up when told to stop has not done its task.
    settlement.handled = 0;
    settlement.begun = 1;
  } else if (ending.exit_code != 0) {
    settlement.failures = {{0, ending.reason(ending.summary), ending.exit_code == EX_DATAERR}};
  }
  return settlement;
}

void CommandSink::interrupt(std::optional<std::string_view> hold) {
  for (Job& job : jobs_) {
    if (!job.process.is_running() || job.stopped != Job::Stopped::no ||
        (hold && *hold != job.batch.hold)) {
      continue;
    }
    job.stopped = Job::Stopped::interrupted;
    job.deadline = never;
    job.process.stop();
  }
}

bool CommandSink::is_idle() const {
  return std::ranges::none_of(jobs_, &Process::is_running, &Job::process);
}

}  // namespace tq::consume
