// The order in which queues are asked: as given, or by weight. With weights, a queue that had
// nothing when asked saves up no turns.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "queue/keys.h"

namespace tq::queue {

using Group = std::vector<const Queue*>;

class Turns {
 public:
  // No weights means strict priority. The queues must outlive this.
  Turns(const Queues& queues, std::vector<std::uint64_t> weights);

  [[nodiscard]] const Group& order() const { return order_; }

  // The order, cut into runs that one request can cover.
  [[nodiscard]] std::vector<Group> groups(bool cluster) const;

  void served(const Queue* queue, std::size_t tasks);

 private:
  const Queue* first_;
  Group order_;
  std::vector<std::uint64_t> weights_;
  std::vector<std::uint64_t> served_;
};

}  // namespace tq::queue
