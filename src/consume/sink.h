// Where a consumer's tasks go. A sink never blocks for long, and reports every batch that it was
// given exactly once.
#pragma once

#include <optional>
#include <vector>

#include "base/error.h"
#include "queue/source.h"

namespace tq::consume {

using queue::Batch;
using queue::Demand;
using queue::Settlement;

struct Report {
  std::vector<Settlement> settlements;
  std::optional<Error> error;  // The consumer must stop, and fail with this.
  bool reader_gone = false;
};

class Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  // What it could take now. A batch is claimed only for room that is already free.
  [[nodiscard]] virtual Demand demand() const = 0;
  virtual void start(Batch batch) = 0;

  virtual void wait_on(os::Wait& wait) = 0;
  virtual void advance(const os::Wait& wait) = 0;

  // No more batches will come.
  virtual void wind_down() {}

  // Gives up the batch in this hold, or everything.
  virtual void interrupt(std::optional<std::string_view> hold) = 0;

  [[nodiscard]] virtual bool is_idle() const = 0;

  Report& report() { return report_; }

 private:
  Report report_;
};

}  // namespace tq::consume
