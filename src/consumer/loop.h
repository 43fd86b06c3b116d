// The one loop behind pop and watch. In each turn it waits once, for the server, the commands, the
// output, the signals and the timers together, and then does what is due. Nothing in a turn blocks.
// A source feeds a sink, and the loop decides about retries and about when to stop.
#pragma once

#include "output/journal.h"
#include "output/sink.h"
#include "redis/client.h"

namespace tq::consumer {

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
  std::optional<Duration> grace;  // Set only if the user gave one.
  std::uint64_t retries = 0;
  Duration backoff = 1s;
  std::uint64_t breaker = 0;
  std::uint64_t max_failures = queue::unlimited;
};

struct Ending {
  enum class Work {
    finished,    // The count was reached, or the queues ran out.
    left_tasks,  // The queues ran out, but for tasks in a paused one, or a retry that is not due.
    cut_short,   // A signal, the reader's exit or too many failures came first.
  };

  Work work = Work::cut_short;
  std::optional<int> signal;  // The first that told the consumer to stop.
};

// The journal has the totals.
Ending run(redis::Client& client, claims::Source& source, output::Sink& sink,
           output::Console& console, output::Journal& journal, const Plan& plan);

}  // namespace tq::consumer
