// Brings a queue's waiting tasks back into its list, for a command that is about to rearrange it.
#pragma once

#include <functional>

#include "queue/keys.h"
#include "redis/client.h"

namespace tq::queue {

// Is called now and then during a wait, so that the caller can renew a lease of its own.
using Meanwhile = std::function<void()>;

// Moves the delayed tasks that are due, and those of dead consumers, into the list. It also waits
// for whoever has locked the queue. Due retries stay where they are.
void gather_waiting(redis::Client& client, const Queue& queue, const Meanwhile& meanwhile);

}  // namespace tq::queue
