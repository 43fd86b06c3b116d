// The order in which queues are asked: as given, or by weight. With weights, a queue that had
// nothing when it was asked saves up no turns.
#pragma once

#include <cstdint>
#include <vector>

#include "claims/source.h"

namespace tq::claims {

class Turns {
 public:
  // No weights means strict priority. The queues must outlive this object.
  Turns(const Queues& queues, std::vector<std::uint64_t> weights);

  [[nodiscard]] const Group& order() const { return order_; }
  [[nodiscard]] bool is_weighted() const { return !weights_.empty(); }

  void note_served(const Queue* queue, std::size_t tasks);

 private:
  const Queue* first_;
  Group order_;
  std::vector<std::uint64_t> weights_;
  std::vector<std::uint64_t> served_;
};

// Cuts a list of queues into runs that one request can cover.
std::vector<Group> split_into_groups(const Group& queues, bool by_slot);

}  // namespace tq::claims
