// The one loop behind pop and watch: it does what is due, then waits once. A source feeds a sink,
// and the loop decides about retries, outages and when to stop.
#pragma once

#include <cstdint>
#include <limits>

#include "consume/sink.h"
#include "redis/client.h"

namespace tq::consume {

struct Plan {
  enum class Until {
    empty,        // No task is waiting.
    first_empty,  // The same, once there has been a task.
    drained,      // Nor is any on its way back.
    stopped,
  };

  Until until = Until::stopped;
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
  std::optional<Duration> idle_timeout;
  Duration grace = 25s;
  std::uint64_t retries = 0;
  Duration backoff = 1s;
  bool rides_out_outages = false;
  bool verbose = false;
};

struct Outcome {
  std::uint64_t done = 0;
  std::uint64_t failed = 0;
  std::optional<int> signal;
  bool reader_gone = false;
};

Outcome run(redis::Client& client, queue::Source& source, Sink& sink, const Plan& plan);

}  // namespace tq::consume
