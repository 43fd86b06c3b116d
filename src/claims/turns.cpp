#include "claims/turns.h"

#include <algorithm>

namespace tq::claims {

Turns::Turns(const Queues& queues, std::vector<std::uint64_t> weights)
    : first_(queues.data()), weights_(std::move(weights)), served_(queues.size()) {
  for (const Queue& queue : queues) order_.push_back(&queue);
  note_served(first_, 0);
}

std::vector<Group> split_into_groups(const Group& queues, bool by_slot) {
  // A claim lists the keys of each queue, and a hold.
  constexpr std::size_t largest_group = redis::most_listed / (queue::part_names.size() + 1);
  std::vector<Group> groups;
  for (const Queue* queue : queues) {
    if (groups.empty() || groups.back().size() == largest_group ||
        (by_slot && groups.back().front()->slot() != queue->slot())) {
      groups.emplace_back();
    }
    groups.back().push_back(queue);
  }
  return groups;
}

// A queue's next turn is due at (served + 1) / weight, and the earliest goes first.
void Turns::note_served(const Queue* queue, std::size_t tasks) {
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

}  // namespace tq::claims
