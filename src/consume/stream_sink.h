// Prints tasks. A task is done once all its bytes are delivered; the others go back.
#pragma once

#include "base/batch_size.h"
#include "base/framing.h"
#include "consume/sink.h"
#include "os/outlet.h"

namespace tq::consume {

class StreamSink final : public Sink {
 public:
  // With no fixed batch size, batches grow for as long as the reader keeps up. When
  // `reader_patience` runs out, the process exits 0 and a copy of it goes on waiting.
  StreamSink(Format format, std::optional<std::size_t> fixed_batch,
             std::optional<Duration> reader_patience = {});

  [[nodiscard]] Demand demand() const override;
  void start(Batch batch) override;
  void wait_on(os::Wait& wait) override;
  void advance(const os::Wait& wait) override;
  void interrupt(std::optional<std::string_view> hold) override;
  [[nodiscard]] bool is_idle() const override { return !batch_; }

 private:
  void finish();

  Format format_;
  std::optional<std::size_t> fixed_batch_;
  std::optional<Duration> reader_patience_;
  os::Outlet outlet_;
  BatchSize size_;
  std::uint64_t printed_ = 0;

  std::optional<Batch> batch_;
  std::string bytes_;
  std::vector<std::size_t> ends_;  // Of each task in bytes_.
  std::optional<Error> refusal_;   // For the task after them.
  Time started_;
  Time patient_until_ = never;
  bool leaves_when_written_ = false;
};

}  // namespace tq::consume
