// Chooses how many tasks to ask for next when their size is not known beforehand. It starts at
// one and grows only while batches stay small and quick.
#pragma once

#include <algorithm>
#include <cstddef>

#include "base/duration.h"

namespace tq {

class BatchSize {
 public:
  static constexpr std::size_t most_bytes = std::size_t{256} << 10U;

  explicit BatchSize(std::size_t most_tasks, Duration longest = 10ms)
      : most_tasks_(most_tasks), longest_(longest) {}

  [[nodiscard]] std::size_t next() const { return next_; }

  void observe(std::size_t tasks, std::size_t bytes, Duration took = {}) {
    const std::size_t by_bytes = tasks * most_bytes / std::max<std::size_t>(bytes, 1);
    const auto by_time = static_cast<std::size_t>(tasks * longest_ / std::max(took, 1us));
    next_ = std::max<std::size_t>(1, std::min({4 * next_, most_tasks_, by_bytes, by_time}));
  }

 private:
  std::size_t most_tasks_;
  Duration longest_;
  std::size_t next_ = 1;
};

}  // namespace tq
