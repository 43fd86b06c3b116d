// What has happened so far, as far as more than one check needs to know. It is worked out from the
// server's contents and the injected faults, and never from what tq says of itself.
#pragma once

#include <map>

#include "simulation/check.h"
#include "simulation/scenario.h"

namespace tq::simulation {

// How long a fault's effects may last: tq waits 5 s for a reply, and as long before it tries a
// refused queue again, or looks for a task whose wake-up was lost.
inline constexpr Duration aftermath = 6s;

struct Trouble {
  Mishap kind;
  Time until;
  const Actor* actor = nullptr;  // Null if it strikes everyone.
  std::set<QueueId> queues{};    // Empty if it strikes every queue.

  [[nodiscard]] bool strikes(QueueId queue) const {
    return queues.empty() || queues.contains(queue);
  }
};

class Ledger {
 public:
  struct Hold {
    const Actor* owner;
    Time asked_at;
    Time made_at;
    bool has_retry = false;
    Time cancelled_by{};  // The last step of a command that may have cancelled it.
    bool may_be_cancelled = false;
    bool may_be_purged = false;
  };

  struct TaskFacts {
    bool may_be_cancelled = false;  // A purge or a requeue of running tasks has met it.
    bool may_be_doubled = false;    // A fault has cut a move short, between copying and removing.
    std::size_t recoveries = 0;
  };

  // The tasks that a consumer could take from a queue, from this time on.
  struct Supply {
    Time since;
    std::size_t fresh;
    std::size_t with_retries;
  };

  struct QueueFacts {
    std::vector<Supply> supply{{dawn, 0, 0}};
    Time stocked_since = never;  // It has been open, with a task in its list or inbox, since then.
    Time open_since = dawn;      // It is `never` while the queue is paused or locked.
    Time unlocked_since = dawn;
    Time changed_at = dawn;
    // A suspect has been recovered twice. A consumer that runs one may leave the queue of another
    // alone.
    Time had_suspect_until{};
  };

  explicit Ledger(std::size_t queues) : queues_(queues) {}

  void note(const Step& step, Time now);
  void note(Trouble trouble) { troubles_.push_back(std::move(trouble)); }

  [[nodiscard]] const Hold& hold(const std::string& key) const { return holds_.at(key); }
  [[nodiscard]] TaskFacts task(Task task) const;
  [[nodiscard]] const QueueFacts& queue(QueueId queue) const { return queues_[queue]; }

  // The fewest tasks that the queue has had to give at any moment since that time.
  [[nodiscard]] Supply least_supply(QueueId queue, Time since) const;

  // When the last fault that matches will have had no more effect.
  [[nodiscard]] Time calm_from(const std::function<bool(const Trouble&)>& matches) const;

  // The same, for the faults that come between this actor and this queue.
  [[nodiscard]] Time calm_from(const Actor& actor, QueueId queue) const;

  [[nodiscard]] bool is_damaged(QueueId queue, Time now) const;

 private:
  void note_move(const Step& step, const Move& move, Time now);
  void note_queue(QueueId id, const QueueState& state, Time now);

  std::map<std::string, Hold> holds_;
  std::map<Task, TaskFacts> tasks_;
  std::vector<QueueFacts> queues_;

  std::vector<Trouble> troubles_;
};

}  // namespace tq::simulation
