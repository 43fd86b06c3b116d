// Pauses that double up to a limit, with jitter so that many clients do not return together.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "base/duration.h"

namespace tq {

class Backoff {
 public:
  Backoff(Duration first, Duration longest) : first_(first), longest_(longest) {}

  // The pause after this many earlier ones: never under its nominal length, nor over the limit.
  [[nodiscard]] Duration after(std::uint64_t earlier) const {
    Duration pause = first_;
    for (; earlier > 0 && pause > 0s && pause < longest_; --earlier) pause *= 2;
    return std::min(pause + pause / 4 * arc4random_uniform(1000) / 1000, longest_);
  }

  Duration next() { return after(taken_++); }
  void reset() { taken_ = 0; }

 private:
  Duration first_;
  Duration longest_;
  std::uint64_t taken_ = 0;
};

}  // namespace tq
