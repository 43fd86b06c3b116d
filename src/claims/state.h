// All that a consumer knows of its queues and its holds. `apply` (events.h) changes it when
// something happens, and `plan` (planner.h) when requests are sent. Neither has a socket or a
// clock.
#pragma once

#include <algorithm>
#include <deque>
#include <list>
#include <random>
#include <utility>
#include <variant>

#include "claims/turns.h"
#include "queue/claim.h"

namespace tq::claims {

inline constexpr Duration default_lease = 15s;

struct LeaseTerms {
  enum class Role {
    visitor,   // It takes what there is and leaves.
    consumer,  // It waits for tasks, and `stats` counts it.
    releaser,  // It takes nothing, and only makes due and abandoned tasks wait in the list.
  };

  Role role = Role::visitor;
  queue::Use use = queue::Use::pass;
  Duration lease = default_lease;
  Duration interval{};                         // The time between starts under --rate, or zero.
  std::optional<std::uint64_t> max_running{};  // The most holds that its queues may have in all.
  bool drains = false;                         // Status::is_drained is needed.

  // The most connections that may wait for tasks. The queues that get none are polled.
  std::size_t most_parked = SIZE_MAX;

  // Some servers charge for each request, so an idle consumer's times grow with its lease.
  [[nodiscard]] Duration stretch(Duration time) const {
    return std::max(time, std::min<Duration>(lease, 24h) * (time / 1ms) / (default_lease / 1ms));
  }
};

// The requests of one plan are a round. Rounds are numbered from 1, and say which of two things
// happened first.
using Round = std::uint64_t;

// The server's copy of one batch. Its key is never used again, so a settlement can be repeated, and
// putting back a hold that was never made does no harm.
struct Hold {
  enum class Stage {
    claimed,  // Its tasks are here, and no job has them yet.
    running,  // A job has them.
    ended,    // Some have failed, have a caller or must go back, and the server must confirm that.
  };
  enum class Lease {
    kept,
    revoked,  // It was recovered or cancelled.
    lost,     // The server has lost its data, so the hold must be made again.
  };

  QueueId queue;
  std::string key;
  Stage stage = Stage::ended;
  Round round = 0;                 // That of its claim.
  std::shared_ptr<Batch> batch{};  // Null if the tasks never arrived.
  std::size_t handled = 0;
  std::vector<Failure> failures{};
  std::vector<queue::Receipt> receipts{};
  Time started{};
  std::chrono::milliseconds took{};
  Lease lease = Lease::kept;
  bool is_awaiting_reply = false;  // A settlement or a restoration is on its way.
  bool may_be_settled = false;     // The reply to a settlement was lost, or was an error.

  [[nodiscard]] bool has_suspect() const {
    return batch && std::ranges::any_of(batch->histories, &queue::History::is_suspect);
  }
};
using HoldPtr = std::shared_ptr<Hold>;

// The requests. Each is a call of the script of the same name, but for Restore.

struct Claim {
  // For one queue: the tasks that the claim is expected to take, and whether they are still wanted.
  struct Share {
    QueueId queue;
    std::uint64_t tasks = 0;
    bool is_given_back = false;
  };

  Round round;
  queue::ClaimRules rules;
  std::vector<Share> shares{};
  std::vector<queue::ClaimPart> parts{};  // One for each share.
  std::uint64_t places_freed = 0;         // Places::freed when it was sent.
};
using ClaimPtr = std::shared_ptr<Claim>;

struct Finish {
  QueueId queue;
  queue::DoneHolds done;
};
struct Settle {
  HoldPtr hold;
};
struct Restore {
  HoldPtr hold;
};
struct Renew {
  QueueId queue;
  std::string listing;
  std::vector<std::string> holds;
};
struct Leave {
  QueueId queue;
  std::string listing;
};
struct Recover {
  QueueId queue;
  std::string hold;
  std::string lease;
  std::size_t tasks = 0;  // This and `failed` count what earlier calls have done.
  std::size_t failed = 0;
};
// The starts that one group has reserved. As a request, it gives back all but `kept` of them.
struct Unreserve {
  Group queues;
  std::int64_t receipt;
  std::size_t starts;
  std::size_t kept = 0;
};

// The first group is asked first, and the others only for what it has granted. If all were asked at
// once, two consumers could each win one group and lose the other, and neither could start.
struct Reserve {
  Round round;
  std::vector<Group> groups;
  std::size_t starts;
  Duration lead;  // How far ahead they may lie.
  std::optional<Unreserve>
      granted{};  // This is from the first group, whose first start is so far ahead.
  Duration not_before{};

  // The groups that get a call.
  [[nodiscard]] std::span<const Group> asked() const {
    return granted ? std::span(groups).subspan(1) : std::span(groups).first(1);
  }
};

using Request =
    std::variant<ClaimPtr, Finish, Settle, Restore, Renew, Leave, Recover, Reserve, Unreserve>;

struct QueueState {
  queue::Report report;  // The latest.
  Time reported_at;
  Round reported = 0;   // The round of that report.
  Round empty = 0;      // The latest round in which it had no task left for this consumer.
  Round asked = 0;      // The latest round in which a claim is on its way to it, or 0.
  Round changed = 1;    // A report from before this round is stale.
  Round woken = 0;      // It must be looked at in this round or later, even if no job is free.
  Round announced = 0;  // The first round after the latest published message.
  Time alarm = never;   // When to look for a delayed task or a retry.
  bool has_task_in_inbox = false;

  // Others' holds that have shown no sign of life since the queue ran empty, with their leases.
  std::optional<std::map<std::string, double>> silent_holds;

  queue::DoneHolds done;      // The server has yet to be told of these.
  Duration uncounted_time{};  // The server counts whole milliseconds, and this is the rest.
  bool needs_renewal = false;

  // These are from the latest renewal.
  std::uint64_t recovered = 0;
  std::uint64_t backlog = 0;
  std::uint64_t consumers = 1;

  [[nodiscard]] bool is_stale() const { return reported < changed; }

  // True if no report from that round or a later one has come, or is on its way.
  [[nodiscard]] bool lacks_report(Round round) const { return std::max(reported, asked) < round; }
};

// The times at which --rate lets this consumer start tasks.
struct Pace {
  std::deque<Time> starts;
  std::optional<Reserve> asking;
  Time next_ask{};
  Time asked_at{};
  // How long the last two reservations took. Each waits for the most distant node.
  std::array<Duration, 2> round_trips{};
  std::vector<Unreserve> latest;  // The reservation that the last starts came from.
  Time last_start{};
  bool are_tasks_quick = false;
};

// What is known of the places under --max-running. The server decides, so this may be too hopeful.
struct Places {
  std::uint64_t reported = 0;  // How many the latest reply has found free.
  // This counts the consumer's own holds that end, and the messages about others'.
  std::uint64_t freed = 0;
  std::uint64_t freed_before_report = 0;
};

struct State {
  State(const Queues& all_queues, Turns order, const LeaseTerms& lease_terms, Time now,
        std::uint32_t seed);

  // The tasks that the queue's latest report leaves for this consumer.
  [[nodiscard]] std::uint64_t takeable(QueueId queue) const;

  // How many more holds are worth asking for under --max-running.
  [[nodiscard]] std::uint64_t free_places() const;

  // Notes that the queue has news, and must be looked at.
  void wake(QueueId queue) { of[queue].changed = of[queue].woken = round; }

  // Ends the queue's holds that no job has started, and those that claims on their way may make.
  void give_back(QueueId queue);

  // How long to wait before acting on news that each of so many consumers gets. About two of them
  // act at once, and the others later, when the first have usually made that needless.
  Duration stagger(std::uint64_t consumers);

  const Queues& queues;
  Turns turns;
  const LeaseTerms terms;
  queue::Identity identity;
  std::minstd_rand random;

  Round round = 1;  // The next one.
  Duration round_trip{};
  std::vector<QueueState> of;
  std::list<HoldPtr> holds;    // In the order in which the server made them.
  std::list<ClaimPtr> claims;  // Those that are on their way.
  Pace pace;
  Places places;
  bool takes_retries = true;

  std::vector<Request> to_send;  // What replies have called for.
  std::size_t recoveries = 0;    // This and the next two count requests that are not yet answered.
  std::size_t finishes = 0;
  std::size_t leaves = 0;
  Time renewed_at{};
  Time busy_since = never;
  bool is_closed = false;
  bool has_lost_settlement = false;
  Events events;
};

}  // namespace tq::claims
