#include "queue/turns.h"

#include <algorithm>

#include "redis/slot.h"

namespace tq::queue {

Turns::Turns(const Queues& queues, std::vector<std::uint64_t> weights)
    : first_(queues.data()), weights_(std::move(weights)), served_(queues.size()) {
  for (const Queue& queue : queues) order_.push_back(&queue);
  served(first_, 0);
}

std::vector<Group> Turns::groups(bool cluster) const {
  if (!cluster) return {order_};
  std::vector<Group> groups;
  for (const Queue* queue : order_) {
    if (groups.empty() ||
        redis::slot_of(groups.back()[0]->name()) != redis::slot_of(queue->name())) {
      groups.emplace_back();
    }
    groups.back().push_back(queue);
  }
  return groups;
}

// A queue's next turn is due at (served + 1) / weight, and the earliest goes first.
void Turns::served(const Queue* queue, std::size_t tasks) {
  if (weights_.empty()) return;
  const auto index = [this](const Queue* of) { return static_cast<std::size_t>(of - first_); };
  const std::size_t taken = index(queue);
  for (auto skipped = order_.begin(); *skipped != queue; ++skipped) {
    const std::size_t i = index(*skipped);
    served_[i] = std::max(served_[i], served_[taken] * weights_[i] / weights_[taken]);
  }
  served_[taken] += tasks;
  std::ranges::sort(order_, [&](const Queue* left, const Queue* right) {
    const std::size_t l = index(left);
    const std::size_t r = index(right);
    return std::pair((served_[l] + 1) * weights_[r], l) <
           std::pair((served_[r] + 1) * weights_[l], r);
  });
}

}  // namespace tq::queue
