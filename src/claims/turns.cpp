#include "claims/turns.h"

#include <algorithm>
#include <numeric>

namespace tq::claims {

Turns::Turns(const Queues& queues, std::vector<std::uint64_t> weights)
    : order_(queues.size()), weights_(std::move(weights)), served_(queues.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  note_served(0, 0);
}

// A queue's next turn is due at (served + 1) / weight, and the earliest goes first.
void Turns::note_served(QueueId queue, std::uint64_t tasks) {
  if (weights_.empty()) return;
  for (auto skipped = order_.begin(); *skipped != queue; ++skipped) {
    served_[*skipped] =
        std::max(served_[*skipped], served_[queue] * weights_[*skipped] / weights_[queue]);
  }
  served_[queue] += tasks;
  sort();
}

void Turns::note_unserved(QueueId queue, std::uint64_t tasks) {
  if (weights_.empty()) return;
  served_[queue] -= std::min(served_[queue], tasks);
  sort();
}

void Turns::sort() {
  std::ranges::sort(order_, [&](QueueId left, QueueId right) {
    return std::pair((served_[left] + 1) * weights_[right], left) <
           std::pair((served_[right] + 1) * weights_[left], right);
  });
}

}  // namespace tq::claims
