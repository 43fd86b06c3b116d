// What the connections show of the servers, which is all that the planner knows of them.
#pragma once

#include "claims/source.h"

namespace tq::claims {

struct Reach {
  enum class Health {
    well,
    down,      // Its server or slot has an outage.
    given_up,  // The server refuses its requests, or an outage has lasted too long.
  };

  Health health = Health::well;
  bool may_try = true;      // It is well, or it is time to try it again.
  bool is_servable = true;  // It is well, its node is not silent, and no other queue holds it up.
  bool is_parked = false;   // A push to it will wake the consumer.

  [[nodiscard]] bool is_well() const { return health == Health::well; }
};

struct Topology {
  std::vector<Reach> queues;
  bool has_slots = false;  // One request can cover only the queues of one slot.
  Duration round_trip{};
  std::optional<Time> back_since{};  // When the last outage ended.
  bool misses_messages = false;      // The consumer has tried to subscribe, and could not.
};

// Cuts a list of queues into runs that one request can cover.
std::vector<Group> split_into_groups(const Queues& queues, const Group& order, bool by_slot);

}  // namespace tq::claims
