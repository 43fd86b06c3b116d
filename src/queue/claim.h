// The request and the reply of claim.lua, which says what each field means.
#pragma once

#include <map>

#include "queue/answers.h"
#include "queue/keys.h"
#include "queue/record.h"
#include "redis/reply.h"

namespace tq::queue {

// One claim stays within the arguments that any server takes, and holds the server up briefly.
inline constexpr std::size_t most_queues_in_claim = 100;
inline constexpr std::size_t most_holds_in_claim = 500;

// The tasks of a batch of this size are not in the reply, and must be read from the hold.
inline constexpr std::size_t least_bulk = 64;

struct ClaimRules {
  enum class Retries { first, never, release };
  enum class Suspects { any, one, none };
  enum class Leases { none, expired, all };

  std::size_t holds = 0;  // With 0, the claim is a look.
  std::size_t batch = 1;
  std::uint64_t tasks = 0;
  Duration lease = 15s;
  bool is_by_priority = true;
  Retries retries = Retries::first;
  Suspects suspects = Suspects::any;
  Duration recovery_time = 1s;
  Leases leases = Leases::expired;
  // The claim makes no hold once these queues have so many. There may be no such limit.
  std::span<const Queue> counted{};
  std::uint64_t most_holds = unlimited;
};

// Holds whose tasks are all done.
struct DoneHolds {
  std::vector<std::string> keys{};
  bool has_batches = false;  // Some hold has several tasks, so the server must count them.
  std::chrono::milliseconds took{};
};

// What a claim asks of one queue.
struct ClaimPart {
  const Queue* queue;
  std::vector<std::string> holds{};  // Those that it may fill, in this order.
  DoneHolds done{};
};

redis::Command claim_command(std::span<const ClaimPart> parts, const ClaimRules& rules);

// What a claim found in one queue, after it had taken its tasks.
struct Report {
  enum class State {
    open,
    paused,
    locked,   // A purge, a requeue or a push is putting it in order.
    held_up,  // Its next task is a suspect, and this consumer may not take another.
  };

  State state = State::open;
  std::uint64_t waiting = 0;  // This does not count retries.
  std::uint64_t due_retries = 0;
  std::optional<Duration> due_in{};    // For the next delayed task or retry.
  std::optional<Duration> lease_in{};  // For the end of the first lease.
  bool has_retry = false;
  bool has_expired_lease = false;
  std::vector<std::string> abandoned{};  // Latest first, which is the order to recover them in.
  std::string abandoned_lease{};
  std::map<std::string, double> leases{};  // Each hold's key and the end of its lease.
};

struct FilledHold {
  std::size_t size = 0;
  std::vector<std::string_view> tasks{};  // They point into the reply. A bulk has none here.
  std::vector<History> histories{};
  std::vector<Ticket> tickets{};
};

struct PartReply {
  std::optional<Report> report{};  // Nothing after an error, or if the claim had no need to look.
  std::vector<FilledHold> filled{};
  std::optional<std::string> error{};
  bool may_have_holds = false;  // The error came after the claim had begun to take tasks.
};

PartReply parse_part(const redis::Value& reply);

// The history of a hold's tasks as the server keeps it: "POSITION:FAILURES:DEATHS ...".
std::string format_histories(std::span<const History> histories);

}  // namespace tq::queue
