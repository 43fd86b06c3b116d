// The phase of a plan that shares out the free jobs among the queues, and writes the claims.
#pragma once

#include "claims/planner.h"

namespace tq::claims {

struct Sharing {
  std::size_t unstarted = 0;  // The batches that are claimed or asked for, and that no job has yet.
  std::size_t unclaimed = 0;  // The free jobs that have a task in sight, but must wait for --rate.
  bool has_tasks_left = false;  // Some queue probably has more than has been asked for.
  bool has_idle_job = false;    // A free job has no task in sight.
  bool lacks_place = false;     // A free job must wait for a place under --max-running.
};

Sharing share_out(Planning& p);

// Sends a claim that takes nothing.
void send_look(Planning& p, const Group& queues);

}  // namespace tq::claims
