#include "consume/stream_sink.h"

#include <algorithm>

#include "os/fd.h"
#include "os/spawn.h"

namespace tq::consume {
namespace {

constexpr std::size_t largest_batch = 4000;

// A reader takes more from a pipe than it uses. Handing over singly at first makes `| head` exact.
constexpr std::uint64_t printed_singly = 256;

// From this size on, a batch shows that the reader is fast.
constexpr std::size_t keeping_up = 256;

}  // namespace

StreamSink::StreamSink(Format format, std::optional<std::size_t> fixed_batch,
                       std::optional<Duration> reader_patience)
    : format_(format),
      fixed_batch_(fixed_batch),
      reader_patience_(reader_patience),
      size_(largest_batch) {}

Demand StreamSink::demand() const {
  if (batch_) return {};
  if (fixed_batch_) return {*fixed_batch_};
  return {size_.next(), size_.next() >= keeping_up ? size_.next() : 0};
}

void StreamSink::start(Batch batch) {
  const Framer framer(format_, batch.queue->name());
  bytes_.clear();
  ends_.clear();
  for (const std::string_view task : batch.tasks) {
    if (!framer.append(bytes_, task)) {
      refusal_.emplace(Fault::data, "the next task in ", quote(batch.queue->name()),
                       " is still queued, because it ", framer.refusal());
      break;
    }
    ends_.push_back(bytes_.size());
  }
  batch_ = std::move(batch);
  started_ = now();
  if (reader_patience_) patient_until_ = started_ + *reader_patience_;
  outlet_.begin(bytes_);
  advance({});
}

void StreamSink::wait_on(os::Wait& wait) {
  if (report().reader_gone) return;
  outlet_.wait_on(wait);
  if (batch_) wait.until(patient_until_);
}

void StreamSink::advance(const os::Wait& wait) {
  if (now() >= patient_until_) {
    outlet_.hurry();
    leaves_when_written_ = true;
    patient_until_ = never;
  }
  const os::Outlet::State state = outlet_.advance(wait);
  if (state == os::Outlet::State::sending) {
    if (outlet_.written() == bytes_.size() && std::exchange(leaves_when_written_, false)) {
      os::continue_in_background();
    }
    return;
  }
  if (state == os::Outlet::State::failed) {
    report().error.emplace(Fault::data, "cannot write the output: ", os::last_error(),
                           "; the tasks not written are still queued");
  }
  if (state == os::Outlet::State::delivered && refusal_) report().error = refusal_;
  if (state == os::Outlet::State::reader_gone) report().reader_gone = true;
  if (batch_) finish();
  // A reader that has gone cannot use what is left in the pipe.
  if (state != os::Outlet::State::delivered && !report().settlements.empty()) {
    report().settlements.back().begun = 0;
  }
}

void StreamSink::interrupt(std::optional<std::string_view> hold) {
  // Half a task cannot be taken back, and would run into the next one.
  if (batch_ && (!hold || (*hold == batch_->hold && outlet_.written() == 0))) finish();
}

void StreamSink::finish() {
  const auto tasks_within = [&](std::size_t bytes) {
    return static_cast<std::size_t>(std::ranges::upper_bound(ends_, bytes) - ends_.begin());
  };
  const std::size_t written = tasks_within(outlet_.written());
  const std::size_t delivered = tasks_within(outlet_.end());
  printed_ += delivered;
  os::expect_quick_events(now() - started_ < os::moment);
  if (!outlet_.has_reader() || printed_ >= printed_singly) {
    size_.observe(delivered, bytes_.size(), now() - started_);
  }
  report().settlements.push_back(
      {.batch = std::move(*batch_), .handled = delivered, .begun = written - delivered});
  batch_.reset();
  refusal_.reset();
}

}  // namespace tq::consume
