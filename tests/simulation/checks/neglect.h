// How long a consumer has left a queue's tasks waiting, although it had a job for them.
#pragma once

#include "simulation/world.h"

namespace tq::simulation {

// Each time is `never` if there is no such task, or no such job.
struct Neglect {
  Time of_waiting_task = never;
  Time of_due_task = never;
};

inline Neglect neglect_since(const World& world, const Actor& consumer, QueueId queue) {
  if (!consumer.is_serving || consumer.is_signalled || consumer.as<Watch>()->has_rate()) return {};
  const Ledger::QueueFacts& facts = world.ledger.queue(queue);
  const QueueState& state = world.snapshot().queues[queue];
  const Time able = std::max({consumer.idle_since, consumer.crowded_until, facts.open_since,
                              world.ledger.queue(queue).had_suspect_until});
  // Only a consumer that stays is told of tasks that come while it waits.
  if (!consumer.as<Watch>()->stays()) return {};
  return {std::max(able, facts.stocked_since),
          std::max(able, std::min(state.first_retry, state.first_delayed))};
}

}  // namespace tq::simulation
