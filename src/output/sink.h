// Where a consumer's tasks go: to a reader, or to commands. A sink never blocks, and reports the
// result of every batch that it was given exactly once.
#pragma once

#include <optional>
#include <vector>

#include "base/error.h"
#include "calls/upload.h"
#include "claims/source.h"
#include "os/exit_status.h"

namespace tq::output {

using claims::BatchPtr;
using claims::Demand;
using claims::Failure;

struct BatchResult {
  claims::Settlement settlement;
  // How many of the unhandled tasks may have had an effect. --at-most-once must not return those.
  std::size_t begun = 0;
  Time started = now();
  std::vector<Time> answered{};          // When a persistent command answered each task.
  std::optional<os::ExitStatus> exit{};  // Set if a command ended with the last task that it began.
  std::optional<std::size_t> slot{};     // The job that ran it, from 1.
  calls::Outputs outputs{};              // What a job has kept, and not passed on to stdout.
};

struct SinkEvents {
  std::vector<BatchResult> results;
  std::optional<Error> error;  // The consumer must stop, and fail with this.
  bool is_reader_gone = false;
};

class Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  // What it could take now. `round_trip` is how long a claim takes.
  [[nodiscard]] virtual Demand demand(Duration round_trip) = 0;
  virtual void start(BatchPtr batch) = 0;

  virtual void wait_on(os::Wait& wait) = 0;
  virtual void advance(const os::Wait& wait) = 0;

  // No more batches will come.
  virtual void wind_down() {}

  // Gives up the batch in this hold, or with no hold, everything.
  virtual void interrupt(std::optional<std::string_view> hold) = 0;

  [[nodiscard]] virtual bool is_idle() const = 0;

  // The loop takes the results out of this.
  SinkEvents& events() { return events_; }

 private:
  SinkEvents events_;
};

}  // namespace tq::output
