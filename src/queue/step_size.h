// Chooses how many tasks a script gets in each step of a long job. Each step waits for a round
// trip, so steps grow on a slow link, but only while they hold up the server briefly.
#pragma once

#include <algorithm>

#include "redis/client.h"

namespace tq::queue {

class StepSize {
 public:
  StepSize(const redis::Client& client, std::size_t least, std::size_t most)
      : client_(client), least_(least), most_(most), next_(least) {}

  [[nodiscard]] std::size_t next() const { return next_; }

  // A step of this many tasks was sent at that time, and has just been answered.
  void observe(std::size_t tasks, Time sent_at) {
    constexpr Duration longest_work = 20ms;
    const Duration round_trip = client_.round_trip();
    const Duration work = std::max<Duration>(now() - sent_at - round_trip, 1us);
    const auto fitting =
        static_cast<Duration::rep>(tasks) * std::min(2 * round_trip, longest_work) / work;
    next_ = static_cast<std::size_t>(
        std::clamp<std::uint64_t>(static_cast<std::uint64_t>(fitting), least_, most_));
  }

 private:
  const redis::Client& client_;
  std::size_t least_;
  std::size_t most_;
  std::size_t next_;
};

}  // namespace tq::queue
