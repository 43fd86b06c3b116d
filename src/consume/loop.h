// The one loop behind pop and watch. In each turn it waits once, for the server, the commands, the
// output, the signals and the timers together, and then does what is due. Nothing in a turn blocks.
// A source feeds a sink, and the loop decides about retries and about when to stop.
#pragma once

#include "consume/journal.h"
#include "consume/sink.h"
#include "redis/client.h"

namespace tq::consume {

struct Plan {
  enum class Until {
    empty,             // No task is waiting.
    empty_after_task,  // No task is waiting, and there has been one.
    drained,           // No task is waiting or on its way back.
    stopped,
  };

  Until until = Until::stopped;
  std::uint64_t count = queue::unlimited;
  std::optional<Duration> idle_timeout;
  Duration grace = 25s;
  std::uint64_t retries = 0;
  Duration backoff = 1s;
  std::uint64_t breaker = 0;
  std::uint64_t max_failures = queue::unlimited;
};

// Returns the signal that stopped the loop, if any. The journal has the totals.
std::optional<int> run(redis::Client& client, source::Source& source, Sink& sink, Console& console,
                       Journal& journal, const Plan& plan);

}  // namespace tq::consume
