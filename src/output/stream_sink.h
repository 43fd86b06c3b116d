// Prints tasks. A task is done once it has been delivered, and the others go back.
//
// A reader such as `head` takes more from a pipe than it uses, so reading several tasks at once
// proves nothing. But a reader that comes back for more has used what it took. So the last task of
// each batch is written alone, and the batch is done when that has been read.
#pragma once

#include "base/batch_size.h"
#include "base/framing.h"
#include "os/outlet.h"
#include "output/console.h"
#include "output/sink.h"

namespace tq::output {

struct StreamRules {
  Format format;
  // With no fixed size, batches grow for as long as the reader keeps up.
  std::optional<std::size_t> fixed_batch{};
  // Set for a single pop. After this long, the process exits 0 and a copy of it goes on waiting.
  std::optional<Duration> reader_patience{};
  bool at_most_once = false;
};

class StreamSink final : public Sink {
 public:
  StreamSink(Console& console, const StreamRules& rules);

  [[nodiscard]] Demand demand(Duration round_trip) override;
  void start(BatchPtr batch) override;
  void wait_on(os::Wait& wait) override;
  void advance(const os::Wait& wait) override;
  void interrupt(std::optional<std::string_view> hold) override;
  [[nodiscard]] bool is_idle() const override { return !batch_; }

 private:
  void write_next_piece();
  [[nodiscard]] bool is_reader_slow() const;
  void finish(std::size_t read_bytes, std::size_t exposed_bytes);
  [[nodiscard]] std::size_t offset_of(std::size_t task) const {
    return task == 0 ? 0 : ends_[task - 1];
  }

  Console& console_;
  StreamRules rules_;
  os::Outlet outlet_;
  BatchSize size_;
  std::uint64_t printed_ = 0;
  std::size_t bytes_per_task_ = 0;  // In the last batch, as is the time.
  std::chrono::nanoseconds time_per_task_{};
  Duration round_trip_{};

  BatchPtr batch_;
  std::string bytes_;
  std::vector<std::size_t> ends_;  // Where each task ends in bytes_.
  std::optional<Error> refusal_;   // Why the task after them cannot be printed.
  // The outlet has the tasks from piece_start_ up to piece_end_.
  std::size_t piece_start_ = 0;
  std::size_t piece_end_ = 0;
  std::size_t done_ = 0;
  Time started_;
  Time patient_until_ = never;
  bool leaves_when_written_ = false;
};

}  // namespace tq::output
