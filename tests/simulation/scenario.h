// What a seed decides before its run starts. Each turns on only some of the features and faults,
// because with all of them on, the faults would excuse nearly everything.
#pragma once

#include "simulation/actor.h"
#include "simulation/dice.h"
#include "simulation/store.h"

namespace tq::simulation {

enum class Topology {
  standalone,
  proxy,  // There is one node, but it refuses a command whose keys are in several slots.
  cluster,
};

enum class Feature {
  front,
  delay,
  unique,
  max_length,
  failing_jobs,
  retries_last,
  batches,
  weights,
  rate,
  visitors,  // Some consumers leave when they find nothing.
  signals,
  purge,
  requeue,
  cancel,
  pause,
  calls,
  max_running,
  backlog,  // The queues start with many tasks.

  count,
};

enum class Mishap {
  link,
  death,
  deadly_task,
  freeze,
  outage,
  damage,
  full_memory,
  full_clients,
  count,
};

// The only features and faults that a run has, in place of those that its seed would choose.
struct Focus {
  std::set<Feature> features;
  std::vector<Mishap> mishaps{};
};

struct Scenario {
  explicit Scenario(Dice& dice, const std::optional<Focus>& focus = {});

  [[nodiscard]] bool has(Feature feature) const { return features.contains(feature); }
  [[nodiscard]] bool has(Mishap mishap) const {
    return std::ranges::find(mishaps, mishap) != mishaps.end();
  }
  [[nodiscard]] std::size_t node_of(redis::Slot slot) const {
    return slot * distances.size() / redis::slot_count;
  }

  // The longest round trip to any node.
  [[nodiscard]] Duration round_trip() const { return std::ranges::max(distances); }

  [[nodiscard]] std::string describe() const;

  // These choose a command line. A push's tasks are numbered from `next_task`.
  Watch choose_watch(Dice& dice) const;
  Push choose_push(Dice& dice, Task& next_task) const;
  Purpose choose_call(Dice& dice, Task& next_task) const;  // It may be a push of a shared task.
  Purpose choose_operation(Dice& dice) const;

  Topology topology;
  std::vector<Duration> distances;  // The longest round trip to each node.
  queue::Queues queues;
  std::set<Feature> features;
  std::vector<Mishap> mishaps;
  std::vector<Rewrite> limits;
  std::size_t consumers;
  Duration lease;
  Duration interval;  // The time between starts, for consumers that have a rate.
  Duration longest_job;
  std::uint64_t max_running;  // The limit of the consumers that have one.
  Duration pace;              // The longest time between two pushes.
};

}  // namespace tq::simulation
