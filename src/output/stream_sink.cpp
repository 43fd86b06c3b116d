#include "output/stream_sink.h"

#include <algorithm>

#include "os/fd.h"
#include "os/spawn.h"

namespace tq::output {
namespace {

// The first tasks are written singly, so that `| head` takes exactly what it prints.
constexpr std::uint64_t printed_singly = 256;

// A batch should take the reader about this long, plus a round trip.
constexpr Duration batch_time = 10ms;

// A claim decides priority when it is made. So if a batch takes this much longer than a round trip,
// the tasks that have not been written go back.
constexpr Duration longest_batch_time = 50ms;

// On a quick link, batches stay small enough for the server's caches. They grow with the round
// trip.
constexpr std::size_t largest_nearby_batch = 5500;

// A batch of this size shows that the reader is quick enough for tasks to be claimed ahead.
constexpr std::size_t smallest_batch_to_prefetch = 256;
constexpr std::size_t most_prefetched_bytes = std::size_t{20} << 20U;
constexpr std::size_t memory_per_task = sizeof(redis::Value) + sizeof(std::string_view);

}  // namespace

StreamSink::StreamSink(Console& console, const StreamRules& rules)
    : console_(console),
      rules_(rules),
      size_(outlet_.has_reader() || rules.format.terminal ? 1 : BatchSize::most_tasks / 10) {}

Demand StreamSink::demand(Duration round_trip) {
  round_trip_ = round_trip;
  const auto largest =
      largest_nearby_batch + static_cast<std::size_t>(std::min<Duration>(round_trip, 1s) / 1us);
  Demand demand{.batches = batch_ ? 0U : 1U,
                .batch_size = rules_.fixed_batch.value_or(std::min(size_.next(), largest))};
  if (rules_.fixed_batch || printed_ == 0 || demand.batch_size < smallest_batch_to_prefetch ||
      is_reader_slow()) {
    return demand;
  }
  // As many tasks are on their way as the reader gets through in two round trips.
  const auto by_time = static_cast<std::uint64_t>(2 * round_trip / std::max(time_per_task_, 1ns));
  const std::size_t by_memory = most_prefetched_bytes / (bytes_per_task_ + memory_per_task);
  demand.prefetch =
      2 * demand.batch_size + static_cast<std::size_t>(std::min<std::uint64_t>(by_time, by_memory));
  return demand;
}

bool StreamSink::is_reader_slow() const {
  return batch_ && now() >= started_ + longest_batch_time + round_trip_;
}

void StreamSink::start(BatchPtr batch) {
  started_ = now();
  const Framer framer(rules_.format, batch->queue->name());
  bytes_.clear();
  ends_.clear();
  for (const std::string_view task : batch->tasks) {
    if (!framer.append(bytes_, task)) {
      refusal_.emplace(Fault::data, "the next task in ", quote(batch->queue->name()),
                       " is still queued, because it ", framer.refusal());
      break;
    }
    ends_.push_back(bytes_.size());
  }
  batch_ = std::move(batch);
  if (rules_.reader_patience) patient_until_ = started_ + *rules_.reader_patience;
  piece_end_ = done_ = 0;
  write_next_piece();
  advance({});
}

void StreamSink::write_next_piece() {
  piece_start_ = piece_end_;
  piece_end_ = ends_.size();
  if (outlet_.has_reader() && piece_start_ + 1 < ends_.size()) {
    if (!rules_.at_most_once) --piece_end_;
    if (!rules_.fixed_batch && printed_ + piece_start_ < printed_singly) {
      piece_end_ = piece_start_ + 1;
    }
  }
  outlet_.begin(std::string_view(bytes_).substr(offset_of(piece_start_),
                                                offset_of(piece_end_) - offset_of(piece_start_)));
}

void StreamSink::wait_on(os::Wait& wait) {
  if (events().is_reader_gone) return;
  outlet_.wait_on(wait);
  if (!batch_) return;
  wait.until(patient_until_);
  if (!rules_.fixed_batch && !is_reader_slow()) {
    wait.until(started_ + longest_batch_time + round_trip_);
  }
}

void StreamSink::advance(const os::Wait& wait) {
  using State = os::Outlet::State;
  if (now() >= patient_until_) {
    outlet_.hurry();
    leaves_when_written_ = true;
    patient_until_ = never;
  }
  State state = outlet_.advance(wait);
  for (; batch_ && state == State::delivered; state = outlet_.advance(wait)) {
    if (piece_end_ - piece_start_ == 1 || piece_end_ == ends_.size()) done_ = piece_end_;
    if (done_ == ends_.size()) events().error = refusal_;
    if (done_ == ends_.size() || (done_ == piece_end_ && is_reader_slow())) {
      outlet_.end();
      finish(0, 0);
      return;
    }
    write_next_piece();
  }
  if (state == State::sending && outlet_.written() == bytes_.size() &&
      std::exchange(leaves_when_written_, false)) {
    os::continue_in_background();
    console_.detach();
  }
  if (state == State::sending || state == State::delivered) return;
  if (state == State::failed) {
    events().error.emplace(Fault::data, "cannot write the output: ", os::last_error(),
                           "; the tasks not written are still queued");
  }
  events().is_reader_gone = state == State::reader_gone;
  // A reader that has gone cannot use what is left in the pipe.
  const std::size_t read = offset_of(piece_start_) + outlet_.end();
  if (batch_) finish(read, read);
}

void StreamSink::interrupt(std::optional<std::string_view> hold) {
  if (!batch_ || (hold && *hold != batch_->hold)) return;
  const std::size_t start = offset_of(piece_start_);
  const std::size_t exposed = start + outlet_.withdraw();
  // Half a task cannot be taken back. It would pass for a whole one, or run into the next.
  const std::size_t whole = exposed == start ? start : *std::ranges::lower_bound(ends_, exposed);
  if (whole > exposed) outlet_.write_until(whole - start);
  if (hold && start + outlet_.written() < whole) return;
  const std::size_t written = start + outlet_.written();
  finish(start + outlet_.end(), written);
}

// Ends the batch, of whose bytes the reader has read so many, and may yet read so many.
void StreamSink::finish(std::size_t read_bytes, std::size_t exposed_bytes) {
  const auto tasks_within = [&](std::size_t bytes) {
    return std::max(
        done_, static_cast<std::size_t>(std::ranges::upper_bound(ends_, bytes) - ends_.begin()));
  };
  const std::size_t read = read_bytes == 0 ? done_ : tasks_within(read_bytes);
  const bool has_read_lone_task = piece_end_ - piece_start_ == 1 && read == piece_end_;
  if (rules_.at_most_once || !outlet_.has_reader() || has_read_lone_task) done_ = read;
  if (read > done_ && events().is_reader_gone) {
    console_.say(cat("the reader left in the middle of a batch, so up to ",
                     counted(read - done_, "task"),
                     " that it used will be delivered again; to take an exact number, use -n"));
  }
  const std::size_t exposed =
      exposed_bytes == 0 ? done_ : std::min(tasks_within(exposed_bytes - 1) + 1, ends_.size());
  const Duration took = now() - started_;
  printed_ += done_;
  os::set_spinning(took < os::spin_time);
  size_.observe(done_, offset_of(done_), took, batch_time + round_trip_);
  bytes_per_task_ = offset_of(done_) / std::max<std::size_t>(done_, 1);
  time_per_task_ =
      std::chrono::nanoseconds(took) / static_cast<Duration::rep>(std::max<std::size_t>(done_, 1));
  events().results.push_back({.settlement = {std::move(batch_), done_},
                              .begun = exposed_bytes > offset_of(done_) ? exposed - done_ : 0,
                              .started = started_});
  refusal_.reset();
}

}  // namespace tq::output
