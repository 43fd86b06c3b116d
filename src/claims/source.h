// Where a consumer gets its tasks. A source never blocks and prints nothing. In each turn the loop
// calls receive, then settle and take as often as it needs, then send, and then waits.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "os/wait.h"
#include "queue/answers.h"
#include "queue/keys.h"
#include "queue/record.h"
#include "redis/reply.h"

namespace tq::claims {

using queue::Queue;
using queue::Queues;

// A queue's place among the consumer's queues. The most urgent is 0.
using QueueId = std::size_t;
using Group = std::vector<QueueId>;

// The tasks that one job gets at once, in order.
struct Batch {
  const Queue* queue = nullptr;
  std::string hold{};  // The key of the server's copy; empty if it keeps none.
  std::vector<std::string_view> tasks{};
  std::vector<queue::History> histories{};        // Empty if no task has had an attempt.
  std::shared_ptr<const redis::Reply> storage{};  // What the tasks point into.
  std::vector<queue::Ticket> tickets{};           // One for each task that has a caller, in order.
  bool is_cancelled = false;                      // A purge or a requeue has cancelled it.

  [[nodiscard]] queue::History history(std::size_t index) const {
    return index < histories.size() ? histories[index] : queue::History{};
  }
};

using BatchPtr = std::shared_ptr<const Batch>;

struct Failure {
  std::size_t index = 0;
  std::string reason;
  bool is_permanent = false;           // The task itself is at fault, so a retry would not help.
  std::optional<Duration> retry_in{};  // The loop decides this, unless the task is postponed.
  bool is_postponed = false;  // The command has asked for a later run, which spends no attempt.
};

// This says how a batch ended. Each of the first `handled` tasks is done unless `failures` lists
// it. The other tasks are put back.
struct Settlement {
  BatchPtr batch;
  std::size_t handled = 0;
  std::vector<Failure> failures{};
  std::vector<queue::Receipt> receipts{};  // One for each ticket, if the consumer sends output.
};

// What the consumer could take now.
struct Demand {
  std::size_t batches = 0;  // One for each free job.
  std::size_t batch_size = 1;
  std::size_t prefetch = 0;  // Further tasks to claim now, for a reader that will soon want them.
  std::uint64_t limit = queue::unlimited;  // The most tasks in all.
  bool retries_last = false;  // Take a due retry only if nothing else waits in any queue.

  [[nodiscard]] bool is_none() const { return batches == 0 && prefetch == 0; }

  // How many more batches to claim, when these have been claimed and not yet taken.
  [[nodiscard]] std::size_t more_batches(std::size_t claimed_batches,
                                         std::uint64_t claimed_tasks) const {
    if (claimed_tasks >= limit) return 0;
    const std::uint64_t room = prefetch == 0 ? 0 : std::uint64_t{batches} * batch_size + prefetch;
    const std::uint64_t wanted =
        std::max<std::uint64_t>(batches - std::min(batches, claimed_batches),
                                (room - std::min(room, claimed_tasks)) / batch_size);
    return static_cast<std::size_t>(std::min(wanted, batches_for(limit - claimed_tasks)));
  }

  [[nodiscard]] std::uint64_t batches_for(std::uint64_t tasks) const {
    return tasks == 0 ? 0 : (tasks - 1) / batch_size + 1;
  }
};

// What the server's replies have brought that the loop must act on.
struct Events {
  std::vector<std::string> messages;
  // The tasks of these holds were cancelled or recovered, and must be stopped.
  std::vector<std::string> revoked;
  std::size_t failed = 0;  // Tasks that became failed when this consumer recovered them.
};

struct Status {
  bool is_empty = false;           // No queue that can be reached has a task to give.
  bool is_drained = false;         // Nor is a retry or a dead consumer's task on its way back.
  bool has_retries = false;        // A queue that is not paused has a retry pending.
  bool has_paused_tasks = false;   // A paused queue has tasks or retries, which those two ignore.
  bool is_blocked = false;         // No task can come yet, because of an outage or a recovery.
  bool has_no_queue_left = false;  // No queue can be served any more.
  bool owes_settlement = false;    // After close, the server has yet to hear how a batch ended.
  bool may_get_tasks = false;      // A request on its way may bring tasks that an exit would lose.
  bool is_closed = false;          // Nothing of this consumer is left on the server.

  std::optional<std::uint64_t> backlog{};  // About how many tasks are left, if that is known.
  std::optional<Error> error{};            // Why a queue cannot be served at present.
};

class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  // Takes in the replies that have arrived.
  virtual Events receive() = 0;

  // Returns the next claimed batch that may start, or null. It must come back through settle.
  virtual BatchPtr take(const Demand& demand) = 0;

  virtual void settle(Settlement settlement) = 0;

  // Sends the renewals, settlements and claims that are due. The requests of one such call are an
  // exchange. Claimed batches for which there is no demand are put back. It adds its next deadline
  // to `wait`.
  virtual void send(const Demand& demand, os::Wait& wait) = 0;

  // Starts to leave the server. Every batch must have been settled.
  virtual void close() = 0;

  [[nodiscard]] virtual Status status() const = 0;
};

}  // namespace tq::claims
