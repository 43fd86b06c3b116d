// Finds out which tasks a queue does not have yet. Any client may change a list, so no index could
// be trusted, and the queue is searched. A lock keeps other unique producers out meanwhile, and
// collects whatever moves back into the part that has been searched.
#pragma once

#include <span>
#include <unordered_map>

#include "queue/keys.h"
#include "redis/client.h"

namespace tq::queue {

class Uniqueness {
 public:
  // Waits for the lock.
  Uniqueness(redis::Client& client, const Queue& queue, std::string token);
  Uniqueness(const Uniqueness&) = delete;
  Uniqueness& operator=(const Uniqueness&) = delete;
  ~Uniqueness();

  [[nodiscard]] const std::string& token() const { return token_; }

  // The view must stay valid, and identifies this copy among equal tasks.
  void consider(const std::string_view& task) { new_.try_emplace(task, &task); }

  void search();

  // Notes that the queue has these tasks, and keeps the lock from expiring; if it has, the push
  // script says so. Returns true if some task has still not been found.
  bool exclude_all(std::span<const redis::Value> tasks);

  // True for the first copy of each task that has not been found.
  [[nodiscard]] bool is_new(const std::string_view& task) const;

 private:
  bool lock(Duration time, bool take);
  void search_list(const std::vector<std::string>& few);

  redis::Client& client_;
  const Queue& queue_;
  std::string token_;
  Time extended_;
  std::unordered_map<std::string_view, const std::string_view*> new_;
};

}  // namespace tq::queue
