// Finds out which queues a server has. A queue is known while it has a list or one of tq's keys,
// and its counters last for a week after tq has pushed to it or watched it.
#pragma once

#include "queue/keys.h"
#include "redis/client.h"

namespace tq::queue {

// Every known name, sorted.
std::vector<std::string> discover(redis::Client& client, std::string_view prefix = {});

// The names that are certainly not known. It takes one round trip, and no scan.
std::vector<std::string> unknown_among(redis::Client& client, const Queues& queues);

// This needs only TYPE, which even the smallest user of --at-most-once may run.
bool has_own_keys(redis::Client& client, const Queue& queue);

// Throws Fault::refused unless this reply to TYPE allows the name to be a queue.
void check_type(const Queue& queue, std::string_view type);

}  // namespace tq::queue
