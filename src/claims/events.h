// What can happen to a consumer, and how each event changes its state. Replies must be applied in
// the order in which they arrived.
#pragma once

#include "claims/state.h"

namespace tq::claims {

struct Claimed {
  ClaimPtr claim;
  std::vector<queue::PartReply> parts;  // A hold whose tasks could not be read has none.
  std::shared_ptr<const redis::Reply> storage;
  std::uint64_t free_places = 0;
};

struct Finished {};
struct Left {};
struct Restored {
  HoldPtr hold;
};

struct Settled {
  enum class Result { over, more, missing };

  HoldPtr hold;
  Result result;
  std::uint64_t recovered = 0;   // For a missing hold, the queue's count of recoveries,
  bool has_settlements = false;  // and whether the server remembers any settlement.
};

struct Renewed {
  QueueId queue;
  std::uint64_t backlog;
  std::uint64_t recovered;
  std::vector<std::string_view> missing;
  std::vector<std::string_view> cancelled;
  std::uint64_t consumers;
  bool has_due_tasks;
};

struct Recovered {
  Recover so_far;  // Its lease is empty once the hold is gone.
};

struct Reserved {
  struct Grant {
    std::size_t starts;
    Duration first_in;
    std::int64_t receipt;
  };

  Reserve request;
  std::vector<std::optional<Grant>> grants;  // One for each call, or nothing if it failed.
};

struct Failed {
  Request request;
  bool may_have_run;
};

struct Woken {
  QueueId queue;
  bool has_task;  // A BLMOVE has moved one to the inbox.
};

// A published message has said when the queue's next task is due.
struct Announced {
  QueueId queue;
  std::optional<Duration> due_in;
  bool is_next;  // Nothing is due before that.
};

// A published message has said that a hold has ended, which frees a place under --max-running.
struct PlaceFreed {};

// The loop has no more use for the server.
struct Closed {};

void apply(State& state, Claimed event, Time now);
void apply(State& state, Finished event, Time now);
void apply(State& state, Left event, Time now);
void apply(State& state, const Restored& event, Time now);
void apply(State& state, const Settled& event, Time now);
void apply(State& state, const Renewed& event, Time now);
void apply(State& state, Recovered event, Time now);
void apply(State& state, const Reserved& event, Time now);
void apply(State& state, Failed event, Time now);
void apply(State& state, Woken event, Time now);
void apply(State& state, const Announced& event, Time now);
void apply(State& state, PlaceFreed event, Time now);
void apply(State& state, Settlement ended, Time now);
void apply(State& state, Closed event, Time now);

}  // namespace tq::claims
