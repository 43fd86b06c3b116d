// Finds queues and counts their tasks. Only reads, and needs no scripts.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "queue/keys.h"
#include "redis/client.h"

namespace tq::queue {

struct Counts {
  std::string name;
  std::uint64_t waiting = 0;
  std::uint64_t running = 0;
  std::uint64_t delayed = 0;
  std::uint64_t failed = 0;
  std::uint64_t consumers = 0;
  bool paused = false;
  std::uint64_t done_total = 0;
  std::uint64_t failed_total = 0;

  [[nodiscard]] std::uint64_t unfinished() const { return waiting + running + delayed; }
  [[nodiscard]] bool is_in_use() const { return unfinished() + failed + consumers > 0 || paused; }
};

// A queue that cannot be read is an error, or is left out if `optional` says so of its name.
std::vector<Counts> count_tasks(redis::Client& client, const std::vector<std::string>& names,
                                const std::function<bool(const std::string&)>& optional = {});

// Every name that has a list or one of tq's keys, sorted.
std::vector<std::string> discover(redis::Client& client, std::string_view prefix = {});

bool has_own_keys(redis::Client& client, const Queue& queue);

// The queue's holds, oldest first, each with the expiry of its lease.
std::map<std::string, std::int64_t> list_holds(redis::Client& client, const Queue& queue);

// The policy, if the server will tell and it can delete a queue.
std::optional<std::string> harmful_eviction_policy(redis::Client& client);

}  // namespace tq::queue
