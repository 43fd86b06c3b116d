// Decides what a consumer sends, and which of its holds may start. docs/development.md shows the
// phases of a plan on one page.
#pragma once

#include "claims/state.h"
#include "claims/topology.h"

namespace tq::claims {

struct Plan {
  std::vector<Request> requests;  // In the order in which they must run.
  Group to_park;                  // A push to one of these should wake the consumer.
  bool listens = false;           // It is idle, so it should have a subscription.
  Time deadline = never;          // When to plan again if nothing happens before.
};

// What the phases of one plan share.
struct Planning {
  State& state;
  Demand demand;
  const Topology& topology;
  Time now;
  WallTime wall_now;  // Holds are named after it.
  Plan plan{};

  // Returns true if that time has come, and otherwise makes the plan end by then.
  bool is_due(Time time) {
    if (time > now) plan.deadline = std::min(plan.deadline, time);
    return time <= now;
  }
};

// The state counts the plan's requests as sent.
Plan plan(State& state, const Demand& demand, const Topology& topology, Time now,
          WallTime wall_now);

// The next batch that may start, or null. The state counts it as running.
BatchPtr start_next(State& state, const Demand& demand, const Topology& topology, Time now);

Status status_of(const State& state, const Topology& topology);

}  // namespace tq::claims
