#include "consume/worker.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace tq::consume {
namespace {

constexpr Duration reminder_after = 5s;
constexpr Duration time_to_leave = 2s;

// A command that keeps ending this soon, with no task read, is not going to work.
constexpr Duration false_start = 10s;
constexpr int most_false_starts = 5;

}  // namespace

void Worker::launch() {
  launch_at_ = never;
  try {
    os::Pipe input = os::Pipe::open();
    os::Pipe answers = os::Pipe::open();
    if (!process_.start(
            {.path = rules_.program.path().c_str(),
             .arguments = rules_.program.arguments().data(),
             .environment = rules_.program.environment().data(),
             .descriptors = {input.reader.get(), STDOUT_FILENO, -1, answers.writer.get()}})) {
      throw rules_.program.cannot_start();
    }
    input_ = std::move(input.writer);
    answers_ = std::move(answers.reader);
  } catch (const Error& error) {
    report_.error = error;
    return;
  }
  os::set_nonblocking(input_);
  os::set_nonblocking(answers_);
  launched_ = now();
  partial_answer_.clear();
  stopped_.reset();
  has_answered_ = false;
}

void Worker::start(Batch batch) {
  const Framer framer(rules_.format, batch.queue->name());
  bytes_.clear();
  starts_ = {0};
  written_ = 0;
  if (has_answered_) process_.forget_stderr();
  for (const std::string_view task : batch.tasks) {
    static_cast<void>(framer.append(bytes_, task));  // A refused task takes up no bytes.
    starts_.push_back(bytes_.size());
  }
  work_ = Settlement{std::move(batch)};
  given_ = now();
  feed();
  if (!has_answered_ && !was_reminded_) remind_at_ = now() + reminder_after;
  pass_over_unwritable();
  expect_answer();
}

void Worker::feed() {
  const ssize_t bytes = write(input_.get(), bytes_.data() + written_, bytes_.size() - written_);
  if (bytes > 0) written_ += static_cast<std::size_t>(bytes);
  if (bytes < 0 && errno == EPIPE) bytes_.resize(written_);  // Its end or its timeout will tell.
}

void Worker::wait_on(os::Wait& wait) const {
  process_.wait_on(wait);
  if (answers_) wait.on(answers_.get());
  if (work_ && written_ < bytes_.size()) wait.on(input_.get(), POLLOUT);
  wait.until(std::min({launch_at_, remind_at_, deadline_}));
}

void Worker::advance(const os::Wait& wait) {
  if (now() >= launch_at_) {
    launch();
    return;  // What the wait found is about descriptors that had these numbers before.
  }
  if (work_ && written_ < bytes_.size() && wait.ready(input_.get())) feed();
  const auto ending = process_.advance(wait, winding_down_);
  if (answers_ && (ending || wait.ready(answers_.get(), POLLIN))) {
    read_answers();
  } else if (answers_ && wait.ready(answers_.get(), POLLHUP)) {
    answers_ = {};  // It can answer no more; usually it is about to end.
    if (input_) deadline_ = std::min(deadline_, now() + time_to_leave);
  }
  if (ending) bury(*ending);
  check_clocks();
}

void Worker::read_answers() {
  std::string_view bytes = os::read_available(answers_);
  if (!input_) return;
  const std::size_t unread = os::unread_bytes(input_.get());
  bool any = false;
  while (!bytes.empty()) {
    const bool whole = contains(bytes, "\n");
    partial_answer_ += take_until(bytes, '\n').substr(0, longest_reason - partial_answer_.size());
    if (!whole) break;
    if (unanswered(unread) == 0) {
      refuse_extra_answer();
      return;
    }
    accept(partial_answer_);
    partial_answer_.clear();
    any = true;
  }
  if (!any) return;
  has_answered_ = true;
  remind_at_ = never;
  expect_answer();
}

// How many tasks the command has begun to read, and not answered.
std::size_t Worker::unanswered(std::size_t unread) const {
  if (!work_ || unread >= written_) return 0;
  const auto begun =
      std::lower_bound(starts_.begin(), starts_.end() - 1, written_ - unread) - starts_.begin();
  return std::max(static_cast<std::size_t>(begun), work_->handled) - work_->handled;
}

void Worker::accept(std::string_view answer) {
  if (answer.ends_with('\r')) answer.remove_suffix(1);
  if (answer != "ok") {
    work_->failures.push_back({work_->handled, cat(answer.empty() ? "an empty answer" : answer)});
  }
  ++work_->handled;
  pass_over_unwritable();
}

void Worker::pass_over_unwritable() {
  for (std::size_t& next = work_->handled;
       next + 1 < starts_.size() && starts_[next] == starts_[next + 1]; ++next) {
    work_->failures.push_back({next, cat("the task ", Framer(rules_.format, {}).refusal()), true});
  }
}

// Answers no longer match tasks, so none of this batch is believed. The command may still be at
// work on tasks that were settled too early, so it is left to finish.
void Worker::refuse_extra_answer() {
  report_.error.emplace(
      Fault::usage, "the command gave an answer, ", quote(partial_answer_),
      ", to no task; it must write exactly one line to descriptor 3 for each task");
  if (work_) {
    work_->handled = 0;
    work_->failures.clear();
    hand_back();
  }
  input_ = {};
  deadline_ = never;
}

void Worker::expect_answer() {
  if (work_->handled == work_->batch.tasks.size()) {
    hand_back();
    if (winding_down_) input_ = {};
  } else if (answers_ && !stopped_) {
    deadline_ = rules_.task_timeout ? now() + *rules_.task_timeout : never;
  }
}

void Worker::check_clocks() {
  if (now() >= deadline_) stop(answers_ ? Stopped::timed_out : Stopped::mute);
  if (now() < remind_at_) return;
  say(cat("the command has given no answer in ", format_duration(reminder_after),
          "; for each task it must write a line to descriptor 3 and flush it, and --task-timeout "
          "limits the wait"));
  remind_at_ = never;
  was_reminded_ = true;
}

void Worker::stop(Stopped why) {
  if (!stopped_) stopped_ = why;
  deadline_ = never;
  process_.stop();
}

void Worker::bury(const Ending& ending) {
  const bool took_task = input_ && unanswered(os::unread_bytes(input_.get())) > 0;
  const bool retired = ending.exit_code == 0 && has_answered_;
  const bool blameless = stopped_ == Stopped::interrupted || (ending.terminated && winding_down_) ||
                         retired || !took_task;
  if (work_ && (stopped_ == Stopped::timed_out || !blameless)) {
    const std::string cause =
        stopped_ == Stopped::timed_out
            ? cat("timed out after ", format_duration(rules_.task_timeout.value_or(0s)))
            : ending.summary;
    work_->failures.push_back(
        {work_->handled++, ending.reason(cat(cause, ", with no answer on descriptor 3"))});
  }
  if (work_) hand_back();
  input_ = {};
  answers_ = {};
  deadline_ = never;
  if (winding_down_ || report_.error) return;

  const bool in_vain = !has_answered_ && !took_task && stopped_ != Stopped::timed_out &&
                       now() - launched_ < false_start;
  false_starts_ = in_vain ? false_starts_ + 1 : 0;
  if (false_starts_ == most_false_starts) {
    report_.error.emplace(Fault::usage, "the command ended ", false_starts_,
                          " times without reading a task (", ending.summary,
                          "); a --persistent command must read stdin and answer on descriptor 3");
    return;
  }
  if (!retired) say(cat("the command ended (", ending.summary, "); restarting it"));
  launch_at_ =
      now() + (in_vain ? restarts_.after(static_cast<std::uint64_t>(false_starts_ - 1)) : 0s);
}

void Worker::hand_back() {
  if (work_->handled < work_->batch.tasks.size()) {
    work_->begun = unanswered(os::unread_bytes(input_.get()));
  }
  report_.settlements.push_back(std::move(*work_));
  work_.reset();
  os::expect_quick_events(now() - given_ < os::moment);
  deadline_ = remind_at_ = never;
}

void Worker::wind_down() {
  winding_down_ = true;
  launch_at_ = never;
  if (!work_) input_ = {};  // The end of its input tells the command to finish.
}

void Worker::interrupt(std::optional<std::string_view> hold) {
  if (!hold || (work_ && work_->batch.hold == *hold)) stop(Stopped::interrupted);
}

}  // namespace tq::consume
