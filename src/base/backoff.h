// Pauses that double up to a limit, with jitter so that many clients do not return together.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>

#include "base/duration.h"

namespace tq {

// A number from 0 up to 1.
inline double random_fraction() {
  thread_local std::minstd_rand engine(
      static_cast<std::uint32_t>(wall_now().time_since_epoch().count()));
  return static_cast<double>(engine()) / std::minstd_rand::max();
}

class Backoff {
 public:
  Backoff(Duration first, Duration longest) : first_(first), longest_(longest) {}

  // The pause that follows this many earlier ones. Up to a quarter is added at random, even to the
  // longest pause.
  [[nodiscard]] Duration after(std::uint64_t earlier) const {
    Duration pause = first_;
    for (; earlier > 0 && pause > 0s && pause < longest_; --earlier) pause *= 2;
    pause = std::min(pause, longest_);
    return pause + std::chrono::duration_cast<Duration>(pause / 4 * random_fraction());
  }

  Duration next() { return after(taken_++); }
  void reset() { taken_ = 0; }

 private:
  Duration first_;
  Duration longest_;
  std::uint64_t taken_ = 0;
};

}  // namespace tq
