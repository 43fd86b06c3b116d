// An operator's changes to a queue. Wherever one is cut off, every task that was not to be deleted
// is still on the server.
#pragma once

#include <functional>

#include "queue/walk.h"

namespace tq::queue {

// Told how many more tasks have been dealt with. It may throw, to stop between two steps.
using Tally = std::function<void(std::size_t tasks)>;

// How many tasks a purge would delete now.
std::uint64_t count_selected(redis::Client& client, const Queue& queue, Selection selection);

void purge(redis::Client& client, const Queue& queue, Selection selection, const Tally& tally);

// Makes the selected tasks waiting in `target`, with no history.
void requeue(redis::Client& client, const Queue& queue, Selection selection, const Queue& target,
             bool front, const Tally& tally);

void set_paused(redis::Client& client, const Queue& queue, bool paused);

}  // namespace tq::queue
