// Reads a queue's tasks and changes nothing. No task that stays in the chosen state throughout is
// missed, whatever others do meanwhile, but one may be given twice.
#pragma once

#include "queue/scan.h"

namespace tq::queue {

// Returning false stops the reading.
using RecordVisitor = std::function<bool(std::span<const Record> records)>;

// Gives the selected tasks, the waiting ones in the order that a consumer would get them. Returns
// false if the visitor stopped it.
bool peek(redis::Client& client, const Queue& queue, Selection& selection,
          const RecordVisitor& visit);

// The running holds whose age the selection allows.
std::vector<ListedHold> running_holds(redis::Client& client, const Queue& queue,
                                      const Selection& selection);

}  // namespace tq::queue
