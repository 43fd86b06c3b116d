// Goes through one part of a queue, oldest first, in steps that each hold the server only briefly.
// It keeps its place while others push and pop, and ends after as many items as there were at
// first.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>

#include "queue/keys.h"
#include "queue/record.h"
#include "redis/client.h"

namespace tq::queue {

enum class State { waiting, running, delayed, failed };

inline constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

struct Selection {
  State state = State::waiting;
  std::string match;  // A substring of the task; empty matches all.
  std::uint64_t limit = unlimited;
};

// The sorted sets or the list that keep tasks in this state. Running tasks are in holds.
std::vector<Part> parts_for(State state);

struct Sifting {
  enum class Action { read, drop, move, hold };

  Part part;
  Action action = Action::read;
  bool due_only = false;
  const Queue* target = nullptr;  // For move.
  std::string hold{};             // For hold; for the others, any unique name in the queue's slot.
};

// How long a hold that carries tasks to another queue may be left alone.
inline constexpr Duration carrying_lease = 15s;

// Called after each step with how many matched and, when reading, what they are. False stops.
using Step = std::function<bool(std::size_t matched, const redis::Value& items)>;

// Counts `limit` down. False if a step stopped it.
bool walk(redis::Client& client, const Queue& queue, const Sifting& sifting, std::string_view match,
          std::uint64_t& limit, const Step& step);

// Gives a list's items from left to right. A push on the left repeats some, and hides none.
using Items = std::function<bool(std::span<const redis::Value> items)>;
bool read_list(redis::Client& client, const std::string& key, const Items& visit);

// Gives the selected tasks, taking none; waiting ones in the order that a consumer would get them.
// Counts the limit down. False if the visitor stopped it.
using Records = std::function<bool(std::span<const Record> records)>;
bool peek(redis::Client& client, const Queue& queue, Selection& selection, const Records& visit);

}  // namespace tq::queue
