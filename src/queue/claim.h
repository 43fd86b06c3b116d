// The request and the reply of claim.lua, which says what each field means.
#pragma once

#include <map>

#include "queue/keys.h"
#include "queue/record.h"
#include "redis/reply.h"

namespace tq::queue {

// What a claim does with retries that are due.
enum class DueRetries { first, last, release };

struct ClaimRules {
  std::size_t wanted = 0;  // With 0, the claim only looks at the queues.
  Duration lease = 15s;
  Duration interval{};
  bool may_mark_leases = true;
  DueRetries retries = DueRetries::first;
  bool lists_leases = false;
};

// A hold whose tasks are all done. Finishing it in the next claim saves the server a call.
struct FinishedHold {
  const Queue* queue;  // One of the claim's.
  std::string_view key;
  std::size_t size;
};

// `holds` has a key for each queue, or is empty if no task is wanted.
redis::Command claim_command(const Group& queues, std::span<const std::string> holds,
                             const ClaimRules& rules,
                             const std::optional<FinishedHold>& finished = {});

struct QueueStatus {
  enum class State { open, paused, locked, error };

  State state = State::open;
  std::uint64_t waiting = 0;
  std::optional<Duration> next_due{};
  bool has_retry = false;
  bool has_expired_lease = false;
  bool has_released = false;                    // It has moved delayed tasks into the list.
  std::vector<std::string> abandoned{};         // Latest first, the order to recover them in.
  std::map<std::string, std::string> leases{};  // Each hold's key and the end of its lease.
  std::string error{};
  bool may_have_hold = false;  // The error came after the claim had begun to take tasks.
};

struct ClaimReply {
  std::optional<std::size_t> served;  // The position of the queue that gave tasks.
  std::size_t count = 0;
  std::vector<History> histories;
  std::string_view only_task;  // If one task was wanted; it points into the reply.
  Duration rate_wait{};
  std::vector<QueueStatus> statuses;  // For the first queues, as far as the claim looked.
};

ClaimReply parse_claim(const redis::Reply& reply);

// The history of a hold's tasks as the server keeps it: "POSITION:FAILURES:DEATHS ...".
std::string format_histories(std::span<const History> histories);

}  // namespace tq::queue
