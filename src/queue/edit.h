// An operator's changes to a queue: purge, requeue and pause. Wherever one is cut off, every task
// that was not to be deleted is still on the server.
#pragma once

#include <functional>

#include "queue/selection.h"
#include "redis/client.h"

namespace tq::queue {

// Is told how many more tasks have been dealt with. It may throw, to stop between two steps.
using Tally = std::function<void(std::size_t tasks)>;

// How many tasks the selection has now.
std::uint64_t count_selected(redis::Client& client, const Queue& queue, Selection selection);

void purge(redis::Client& client, const Queue& queue, Selection selection, const Tally& tally);

// Makes the selected tasks wait in `target`, with their attempts reset. Running tasks can go only
// to their own queue.
void requeue(redis::Client& client, const Queue& queue, Selection selection, const Queue& target,
             End end, const Tally& tally);

// A pause with a length ends by itself, and shortens no other.
void pause(redis::Client& client, const Queues& queues, std::optional<Duration> length);

// Returns for each queue whether it was paused.
std::vector<bool> resume(redis::Client& client, const Queues& queues);

}  // namespace tq::queue
