// Counts the tasks of queues. It only reads, and it works without scripts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "queue/selection.h"
#include "redis/client.h"

namespace tq::queue {

// A living consumer of one queue.
struct ListedConsumer {
  std::string listing;                 // This identifies it in every queue.
  std::string name;                    // HOST:PID
  std::optional<Duration> silent_for;  // Version 1 of tq does not let that be known.
  std::uint64_t running = 0;
};

struct Counts {
  std::string name;
  std::uint64_t waiting = 0;
  std::uint64_t running = 0;
  std::uint64_t delayed = 0;
  std::uint64_t failed = 0;
  std::uint64_t consumers = 0;
  bool paused = false;
  std::optional<Duration> pause_left{};
  std::uint64_t done_total = 0;
  std::uint64_t failed_total = 0;
  std::uint64_t retries_total = 0;
  Duration time_total{};
  std::vector<ListedConsumer> listed{};
  std::optional<Duration> oldest = 0s;  // How long a task has waited; nothing if that is unknown.
  std::optional<Error> error{};         // The server refused, so the other fields mean nothing.
  bool is_other_key = false;  // The error is only that the name belongs to another type of key.

  [[nodiscard]] std::uint64_t in_state(State state) const {
    return std::array{waiting, running, delayed, failed}[static_cast<std::size_t>(state)];
  }
  [[nodiscard]] std::uint64_t unfinished() const { return waiting + running + delayed; }
  [[nodiscard]] bool is_in_use() const { return unfinished() + failed + consumers > 0 || paused; }
};

// Takes two round trips for up to a thousand queues. A user without ZCOUNT needs a third if tasks
// are due, and a few more if only a part of a large set is. Only an outage is thrown.
std::vector<Counts> count_tasks(redis::Client& client, const std::vector<std::string>& names);

// Throws if the queue cannot be counted.
Counts count_tasks(redis::Client& client, const Queue& queue);

// A hold as others see it.
struct ListedHold {
  std::string key;
  WallTime expiry;
  bool has_expired;

  // The tasks of a dead consumer count as waiting, as do those that a purge has set aside.
  [[nodiscard]] bool is_running() const {
    return !has_expired && parse_hold_key(key).use != Use::aside;
  }
};

// The oldest hold comes first.
std::vector<ListedHold> list_holds(redis::Client& client, const Queue& queue);

}  // namespace tq::queue
