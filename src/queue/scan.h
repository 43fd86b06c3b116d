// Goes through a queue's lists and sorted sets in steps that each hold up the server only briefly.
// Whatever others do meanwhile, no item that stays there throughout is missed. One may come twice.
#pragma once

#include <functional>

#include "queue/counts.h"
#include "queue/record.h"
#include "queue/selection.h"

namespace tq::queue {

// How long the holds of a purge, a requeue or a push may go without a step.
inline constexpr Duration operator_lease = 15s;

// What a scan does with the tasks that it chooses.
struct Destination {
  enum class Action { read, drop, move, hold };

  Action action = Action::read;
  const Queue* target = nullptr;  // For `move`, a queue in the same slot.
  std::string hold{};             // For `hold`.

  // Starts a call of a script that takes the keys of both queues, the hold, and perhaps one more.
  [[nodiscard]] redis::Command run(const Script& script, const Queue& queue,
                                   std::string_view last_key = {}) const;
  [[nodiscard]] std::string_view action_name() const;
};

enum class Due { any, yes, no };

// Called after each step with how many tasks were chosen, and their records if they are read.
// Returning false stops the scan.
using RecordStep = std::function<bool(std::size_t chosen, std::span<const Record> records)>;

// Scans a sorted set of records, oldest first. Returns false if a step stopped it.
bool scan_records(redis::Client& client, const Queue& queue, Part set, Due due,
                  Selection& selection, const Destination& destination, const RecordStep& step);

// Gives a list's items from left to right, starting at `first`. In a queue, that is from the newest
// task to the oldest, the only direction in which neither a push nor a pop can hide a task.
// `even_size` is the size of an item if all are about alike, and otherwise 0.
using ItemStep = std::function<bool(std::span<const redis::Value> items)>;
bool scan_list(redis::Client& client, const std::string& key, std::uint64_t first,
               std::size_t even_size, const ItemStep& step);

// Gives the tasks of each hold, in order.
using HoldStep = std::function<bool(const ListedHold& hold, std::span<const redis::Value> tasks)>;
bool scan_holds(redis::Client& client, std::span<const ListedHold> holds, const HoldStep& step);

}  // namespace tq::queue
