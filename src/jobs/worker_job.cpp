// A job that keeps a persistent command, or worker, running. The worker reads tasks on stdin and
// answers each with a line on descriptor 3. An answer counts only for a task that it has begun to
// read.
#include <algorithm>
#include <cerrno>

#include "base/backoff.h"
#include "jobs/job.h"

namespace tq::jobs {
namespace {

constexpr Duration reminder_after = 5s;

// The rest of such an answer is the task's output.
constexpr std::string_view ok_with_text = "ok ";

// A worker that has closed descriptor 3 is usually about to end, and gets this long to do so.
constexpr Duration time_to_leave = 2s;

// A worker that keeps ending this soon, with no task read, is not going to work.
constexpr Duration longest_false_start = 10s;
constexpr std::uint64_t most_false_starts = 5;

class WorkerJob final : public Job {
 public:
  WorkerJob(JobContext& context, std::size_t slot) : context_(context), process_(context, slot) {}

  [[nodiscard]] bool is_free() const override {
    return state_ == State::idle && answers_ && process_.stop_reason() == StopReason::none;
  }
  [[nodiscard]] bool is_running() const override { return state_ != State::down; }

  void start(claims::BatchPtr batch) override {
    const Framer framer(context_.rules.format, batch->queue->name());
    bytes_.clear();
    starts_ = {0};
    written_ = 0;
    for (const std::string_view task : batch->tasks) {
      static_cast<void>(framer.append(bytes_, task));  // A refused task takes up no bytes.
      starts_.push_back(bytes_.size());
    }
    result_ = {.settlement = {std::move(batch)}, .slot = process_.slot()};
    state_ = State::busy;
    feed();
    if (has_answered_) process_.forget_stderr();
    if (!has_answered_ && !was_reminded_) remind_at_ = now() + reminder_after;
    pass_over_unwritable();
    expect_answer();
  }

  void wait_on(os::Wait& wait) const override {
    process_.wait_on(wait);
    if (answers_) wait.on(answers_.get());
    if (has_unwritten()) wait.on(input_.get(), POLLOUT);
    wait.until(std::min(launch_at_, remind_at_));
  }

  void advance(const os::Wait& wait) override {
    if (launch_at_ != never && now() >= launch_at_) {
      launch();
      return;  // What the wait found is about descriptors that had these numbers before.
    }
    if (has_unwritten() && wait.ready(input_.get())) feed();
    const std::optional<CommandEnd> end = process_.advance(wait);
    if (answers_ && (end || wait.ready(answers_.get(), POLLIN))) {
      read_answers();
    } else if (answers_ && wait.ready(answers_.get(), POLLHUP)) {
      answers_ = {};
      if (state_ != State::closing) {
        process_.set_deadline(now() + time_to_leave, StopReason::closed_answers);
      }
    }
    if (end) on_exit(*end);
    if (state_ == State::flushing && process_.is_output_written()) report_batch();
    if (remind_at_ != never && now() >= remind_at_) remind();
  }

  void wind_down() override {
    launch_at_ = never;
    if (state_ == State::idle) close_input();
  }

  void interrupt(std::optional<std::string_view> hold) override {
    if (!hold || (has_batch() && result_.settlement.batch->hold == *hold)) {
      process_.stop(StopReason::interrupted);
    }
  }

  void leave_output() override { process_.leave_output(); }

 private:
  enum class State {
    down,
    idle,
    busy,      // It has a batch, and `handled` counts its answers.
    flushing,  // It has answered the whole batch, and its output is being written.
    closing,   // Its input has ended, which tells it to exit.
  };

  [[nodiscard]] bool has_batch() const {
    return state_ == State::busy || state_ == State::flushing;
  }
  [[nodiscard]] bool has_unwritten() const {
    return state_ == State::busy && written_ < bytes_.size();
  }

  void launch() {
    launch_at_ = never;
    if (!try_launch()) {
      context_.note_failed_start();
      if (context_.shortage) launch_at_ = now() + shortage_time;
      return;
    }
    os::set_nonblocking(input_);
    os::set_nonblocking(answers_);
    state_ = State::idle;
    launched_at_ = now();
    partial_answer_.clear();
    has_answered_ = false;
  }

  bool try_launch() {
    const Program& program = context_.rules.program;
    try {
      os::Pipe input = os::Pipe::open();
      os::Pipe answers = os::Pipe::open();
      if (!process_.start(
              {.path = program.path().c_str(),
               .arguments = pointers_to(program.arguments().expand({}, process_.slot())).data(),
               .environment = program.environment(std::vector{process_.slot_variable()}).data(),
               .descriptors = {input.reader.get(), -1, -1, answers.writer.get()}})) {
        return false;
      }
      input_ = std::move(input.writer);
      answers_ = std::move(answers.reader);
      return true;
    } catch (const Error&) {
      errno = EMFILE;
      return false;
    }
  }

  void close_input() {
    input_ = {};
    state_ = State::closing;
  }

  void feed() {
    const ssize_t bytes = write(input_.get(), bytes_.data() + written_, bytes_.size() - written_);
    if (bytes > 0) written_ += static_cast<std::size_t>(bytes);
    // The worker has closed its input. Its end or its timeout will settle the batch.
    if (bytes < 0 && errno == EPIPE) bytes_.resize(written_);
  }

  void read_answers() {
    std::string_view bytes = os::read_available(answers_);
    if (state_ == State::closing && context_.events.error) return;
    const std::size_t handled_before = result_.settlement.handled;
    const std::size_t begun = tasks_begun();
    while (!bytes.empty()) {
      const bool is_whole = contains(bytes, "\n");
      if (!add_to_answer(take_until(bytes, '\n'), is_whole)) return;
      if (!is_whole) break;
      if (state_ != State::busy || result_.settlement.handled >= begun) {
        refuse_extra_answer();
        return;
      }
      accept(partial_answer_);
      partial_answer_.clear();
    }
    if (result_.settlement.handled == handled_before) return;
    has_answered_ = true;
    remind_at_ = never;
    expect_answer();
  }

  // Returns false, and stops the worker, if the answer's text cannot be kept.
  bool add_to_answer(std::string_view piece, bool is_last) {
    const std::size_t earlier = partial_answer_.size();
    partial_answer_ += piece.substr(0, output::longest_reason - earlier);
    if (!partial_answer_.starts_with(ok_with_text)) return true;
    try {
      os::Spool& text = result_.outputs.bytes;
      text.append(piece.substr(ok_with_text.size() - std::min(ok_with_text.size(), earlier)));
      if (is_last) text.append("\n");
      return true;
    } catch (const Error& error) {
      context_.events.error = error;
      answers_ = {};
      process_.stop(StopReason::interrupted);
      return false;
    }
  }

  // How many of the batch's tasks the worker has begun to read.
  [[nodiscard]] std::size_t tasks_begun() const {
    const std::size_t read =
        has_batch() ? written_ - std::min(written_, os::unread_bytes(input_.get())) : 0;
    if (read == 0) return 0;
    return static_cast<std::size_t>(std::lower_bound(starts_.begin(), starts_.end() - 1, read) -
                                    starts_.begin());
  }

  void accept(std::string_view answer) {
    claims::Settlement& settlement = result_.settlement;
    if (answer.ends_with('\r')) answer.remove_suffix(1);
    if (answer.starts_with(ok_with_text)) {
      result_.outputs.end(settlement.handled);
    } else if (answer != "ok") {
      const auto status = os::ExitStatus::parse(answer);
      settlement.failures.push_back({settlement.handled,
                                     cat(answer.empty() ? "an empty answer" : answer),
                                     status && status->code == bad_task_status});
      if (const std::string start = cat("exit ", try_later_status, " ");
          answer.starts_with(start)) {
        postpone_if_asked(settlement.failures.back(), answer.substr(start.size()));
      }
    }
    ++settlement.handled;
    pass_over_unwritable();
  }

  void pass_over_unwritable() {
    for (std::size_t& next = result_.settlement.handled;
         next + 1 < starts_.size() && starts_[next] == starts_[next + 1]; ++next) {
      result_.settlement.failures.push_back(
          {next, cat("the task ", Framer(context_.rules.format, {}).refusal()), true});
    }
  }

  void expect_answer() {
    const claims::Settlement& settlement = result_.settlement;
    result_.answered.resize(settlement.handled, now());
    if (settlement.handled < settlement.batch->tasks.size()) {
      const std::optional<Duration> timeout = context_.rules.task_timeout;
      if (answers_ && timeout) process_.set_deadline(now() + *timeout);
      return;
    }
    if (answers_) process_.set_deadline(never);
    state_ = State::flushing;
    if (context_.relays_stdout) process_.drain_output();
    if (process_.is_output_written()) report_batch();
  }

  // Answers no longer match tasks, so none of this batch is believed. The worker may still be at
  // work on tasks that were settled too early, so it is left to finish.
  void refuse_extra_answer() {
    context_.events.error.emplace(
        Fault::usage, "the command gave an answer, ", quote(partial_answer_),
        ", to no task; it must write exactly one line to descriptor 3 for each task");
    if (has_batch()) {
      disbelieve_answers();
      report_batch();
    }
    process_.set_deadline(never);
    close_input();
  }

  void disbelieve_answers() {
    result_.settlement.handled = 0;
    result_.settlement.failures.clear();
  }

  void report_batch() {
    claims::Settlement& settlement = result_.settlement;
    if (process_.is_output_lost()) disbelieve_answers();
    // As for a command, no failure counts once nobody reads the output or its disk is full.
    if (!settlement.failures.empty() && (context_.check_reader() || context_.check_disk())) {
      settlement.handled = settlement.failures.front().index;
      settlement.failures.clear();
    }
    if (settlement.handled < settlement.batch->tasks.size()) {
      result_.begun = std::max(tasks_begun(), settlement.handled) - settlement.handled;
    }
    os::set_spinning(now() - result_.started < os::spin_time);
    context_.replies.add(std::exchange(result_, {}));
    remind_at_ = never;
    state_ = State::idle;
    if (context_.is_winding_down) close_input();
  }

  void remind() {
    context_.console.say(cat("the command has given no answer in ", format_duration(reminder_after),
                             "; for each task it must write a line to descriptor 3 and flush it, "
                             "and --task-timeout limits the wait"));
    remind_at_ = never;
    was_reminded_ = true;
  }

  void on_exit(const CommandEnd& end) {
    claims::Settlement& settlement = result_.settlement;
    const bool has_timed_out = end.stopped == StopReason::timed_out;
    // A worker that times out before it has read anything is slow to start, which is no task's
    // fault.
    const bool had_task = state_ == State::busy &&
                          (tasks_begun() > settlement.handled || (has_timed_out && has_answered_));
    const bool has_retired =
        end.status.code == 0 && has_answered_ && end.stopped == StopReason::none;
    const Blame decision = blame(end);
    if (had_task && !has_retired && decision.outcome != Blame::Outcome::put_back) {
      const std::string cause =
          decision.outcome == Blame::Outcome::done ? end.status.summary() : decision.cause;
      settlement.failures.push_back(
          {settlement.handled++,
           failure_reason(cause + ", with no answer on descriptor 3", end.stderr_tail),
           decision.is_permanent});
    }
    if (had_task) result_.exit = end.status;
    if (has_batch() && !process_.is_output_written()) disbelieve_answers();
    if (state_ == State::closing) report_last_exit(end);
    if (has_batch()) report_batch();
    input_ = {};
    answers_ = {};
    state_ = State::down;
    if (context_.is_winding_down || context_.events.error || context_.events.is_reader_gone) return;
    const bool was_false_start = !has_answered_ && !had_task &&
                                 (has_timed_out || now() - launched_at_ < longest_false_start);
    restart(has_timed_out || end.stopped == StopReason::needs_terminal ? decision.cause
                                                                       : end.status.summary(),
            was_false_start, has_retired);
  }

  // Its tasks are done, but it may have had work of its own to finish, such as an upload.
  void report_last_exit(const CommandEnd& end) {
    if (context_.events.error || end.is_reader_gone) return;
    if (end.stopped == StopReason::interrupted) {
      context_.console.say("the command was stopped before it had exited; see --grace");
    } else if (end.status.code != 0 && !was_terminated(end.status)) {
      context_.console.say(
          cat("the command ended (", end.status.summary(), ") after its last task"));
    }
  }

  void restart(const std::string& summary, bool was_false_start, bool has_retired) {
    false_starts_ = was_false_start ? false_starts_ + 1 : 0;
    if (false_starts_ == most_false_starts) {
      context_.events.error.emplace(
          Fault::usage, "the command ended ", false_starts_, " times without reading a task (",
          summary, "); a --persistent command must read stdin and answer on descriptor 3");
      return;
    }
    if (!has_retired) context_.console.say(cat("the command ended (", summary, "); restarting it"));
    launch_at_ = now() + (was_false_start ? Backoff(50ms, 1s).after(false_starts_ - 1) : 0s);
  }

  JobContext& context_;
  Process process_;
  State state_ = State::down;
  os::Fd input_;
  os::Fd answers_;
  std::string partial_answer_;

  output::BatchResult result_;
  std::string bytes_;
  std::vector<std::size_t> starts_;  // Where each task starts in bytes_, and then the end.
  std::size_t written_ = 0;

  bool has_answered_ = false;  // Since it was last started.
  bool was_reminded_ = false;
  std::uint64_t false_starts_ = 0;
  Time launched_at_;
  Time launch_at_{};
  Time remind_at_ = never;
};

}  // namespace

std::unique_ptr<Job> make_worker_job(JobContext& context, std::size_t slot) {
  return std::make_unique<WorkerJob>(context, slot);
}

}  // namespace tq::jobs
