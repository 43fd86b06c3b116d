// Finds out which tasks a queue does not have yet. Any client may change a list, so no index could
// be trusted, and the queue is searched. A lock keeps other unique producers out meanwhile, and
// collects whatever moves back into the part that has been searched.
//
// A twin that is running may have started too early to see what the new task is about. So a task
// whose only twins are running is not skipped, but follows the hold of one of them.
#pragma once

#include <memory_resource>
#include <span>
#include <unordered_map>

#include "queue/counts.h"
#include "queue/keys.h"
#include "redis/client.h"

namespace tq::queue {

// A task from the input of a push.
struct InputTask {
  std::string_view task;
  std::uint64_t position;
  // An equal task was seen that had yet to start, so this one is skipped, however much later.
  bool has_twin = false;
};

class Uniqueness {
 public:
  // Waits for the lock.
  Uniqueness(redis::Client& client, const Queue& queue, std::string token);
  Uniqueness(const Uniqueness&) = delete;
  Uniqueness& operator=(const Uniqueness&) = delete;
  ~Uniqueness();

  [[nodiscard]] const std::string& token() const { return token_; }

  // Sets has_twin on each task that the queue has. Of equal tasks, only the first in the input is
  // left without it; for the front, that is the last one here. The tasks must outlive this object.
  void search(std::span<InputTask> tasks, End end);

  // Notes that these tasks wait in the queue. Returns true if some task still has no twin.
  bool exclude_all(std::span<const redis::Value> tasks);

  // The key of the hold in which the task's twin is running, or else nothing.
  [[nodiscard]] std::string_view hold_to_follow(std::string_view task) const;

 private:
  bool lock(Duration time, bool take);
  void keep_lock();
  void consider(std::span<InputTask> tasks, End end);
  void search_list(const std::vector<std::string>& few);
  void search_holds();
  void exclude(std::string_view task);

  redis::Client& client_;
  const Queue& queue_;
  std::string token_;
  Time extended_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string_view, InputTask*> new_{&memory_};
  std::vector<ListedHold> holds_;
  std::unordered_map<std::string_view, const ListedHold*> running_;
};

}  // namespace tq::queue
