// The order in which queues are asked: as given, or by weight. With weights, a queue that had
// nothing when its turn came saves up no turns.
#pragma once

#include <cstdint>
#include <vector>

#include "claims/source.h"

namespace tq::claims {

class Turns {
 public:
  // No weights means strict priority.
  Turns(const Queues& queues, std::vector<std::uint64_t> weights);

  [[nodiscard]] const Group& order() const { return order_; }
  [[nodiscard]] bool is_weighted() const { return !weights_.empty(); }

  void note_served(QueueId queue, std::uint64_t tasks);

  // Gives back turns that were noted, but could not be used.
  void note_unserved(QueueId queue, std::uint64_t tasks);

 private:
  void sort();

  Group order_;
  std::vector<std::uint64_t> weights_;
  std::vector<std::uint64_t> served_;
};

}  // namespace tq::claims
