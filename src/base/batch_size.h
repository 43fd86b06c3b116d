// Chooses how many tasks to ask for next when their size is not known beforehand. The number grows
// only while batches stay small and quick.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

#include "base/duration.h"

namespace tq {

class BatchSize {
 public:
  static constexpr std::size_t most_tasks = 10'000;
  static constexpr std::size_t most_bytes = std::size_t{512} << 10U;

  explicit BatchSize(std::size_t first = 1) : next_(first) {}

  [[nodiscard]] std::size_t next() const { return next_; }

  // A batch took this long, and the next should take no longer than `longest`.
  void observe(std::size_t tasks, std::size_t bytes, Duration took = {}, Duration longest = 1s) {
    constexpr std::uint64_t growth = 16;
    const std::uint64_t count = tasks;
    const std::uint64_t by_bytes = count * most_bytes / std::max<std::size_t>(bytes, 1);
    const auto by_time = static_cast<std::uint64_t>(static_cast<Duration::rep>(tasks) * longest /
                                                    std::max(took, 1us));
    next_ = static_cast<std::size_t>(
        std::clamp<std::uint64_t>(std::min({growth * next_, by_bytes, by_time}), 1, most_tasks));
  }

  // As observe, for a batch whose time does not matter. `text_of` gives the bytes of an element.
  template <typename Tasks, typename Projection = std::identity>
  void observe_tasks(const Tasks& tasks, Projection text_of = {}) {
    std::size_t bytes = 0;
    for (const auto& task : tasks) bytes += std::invoke(text_of, task).size();
    observe(tasks.size(), bytes);
  }

 private:
  std::size_t next_;
};

}  // namespace tq
