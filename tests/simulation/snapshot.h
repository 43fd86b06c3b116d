// Where every task is on the server at one moment, and how two such moments differ.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "queue/keys.h"
#include "redis/reply.h"

namespace tq::simulation {

using QueueId = std::size_t;

// A plain task is pushed once, so its number identifies it. The lower numbers are pushed again and
// again: the lowest only with --unique, and the shared ones by calls and by ordinary pushes.
using Task = std::size_t;
inline constexpr Task first_plain_task = 100;
inline bool is_plain(Task task) { return task >= first_plain_task; }
inline constexpr Task first_shared_task = 74;
inline bool is_unique(Task task) { return task < first_shared_task; }

// A task's bytes are its number, a letter for --match to choose by, and padding of uneven length.
std::string text_of(Task task);
Task task_in(std::string_view text);

// Moves of identical tasks are paired in this order, so that a held task is the one that has
// failed, and not the twin behind it.
enum class Place {
  failed,
  list,
  inbox,
  aside,    // It is in a hold of a purge or a requeue, and still counts as waiting.
  carried,  // It is in the hold in which a requeue moves it.
  held,     // It is in a consumer's hold.
  delayed,
  behind_twin,  // It was pushed with --unique while its twin ran.
  retry,
};

// One copy of a task.
struct Copy {
  Task task = 0;
  QueueId queue = 0;
  Place place = Place::list;
  std::string hold{};
  std::size_t position = 0;  // The one that leaves its key first has the lowest.
  Time due{};

  [[nodiscard]] bool is_in_line() const {
    return place == Place::list || place == Place::inbox || place == Place::aside;
  }
};

// A copy has appeared if `from` is null, and has gone if `to` is null.
struct Move {
  Task task;
  const Copy* from;
  const Copy* to;

  [[nodiscard]] bool leaves(Place place) const { return from != nullptr && from->place == place; }
  [[nodiscard]] bool enters(Place place) const { return to != nullptr && to->place == place; }
};

struct QueueState {
  std::size_t listed = 0;  // Tasks in the list.
  std::size_t in_inbox = 0;
  std::size_t due_retries = 0;
  std::size_t holds = 0;
  Time first_retry = never;
  Time first_delayed = never;
  bool is_paused = false;
  bool is_locked = false;

  [[nodiscard]] bool is_open() const { return !is_paused && !is_locked; }
};

struct Snapshot {
  // The script that reads the server. Its arguments are the queues' names.
  static const std::string_view script;

  Snapshot() = default;
  Snapshot(const redis::Value& reply, const queue::Queues& names, Time now);

  [[nodiscard]] std::span<const Copy> copies_of(Task task) const;
  [[nodiscard]] std::size_t holds_in(const std::vector<QueueId>& ids) const;

  std::vector<Copy> copies;  // They are sorted by task.
  std::vector<QueueState> queues;
  std::set<std::string> unleased_holds;  // Nobody would ever find these.
  std::set<std::string> expired_holds;
  Time next_expiry = never;
};

// The moves point into the snapshots.
std::vector<Move> moves_between(const Snapshot& before, const Snapshot& after);

std::string describe(const Copy* copy);

}  // namespace tq::simulation
