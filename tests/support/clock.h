// A time of day that a test can step, for the processes that are started with its environment.
#pragma once

#include <atomic>

#include "support/process.h"

namespace tq::test {

class Clock {
 public:
  Clock();
  Clock(const Clock&) = delete;
  Clock& operator=(const Clock&) = delete;
  ~Clock();

  // For a Server.
  [[nodiscard]] Words environment() const;

  // The same, as the start of a shell command.
  [[nodiscard]] std::string prefix() const;

  void step(std::chrono::seconds change) { *offset_ += static_cast<std::int32_t>(change.count()); }

 private:
  Scratch folder_;
  std::atomic<std::int32_t>* offset_;
};

}  // namespace tq::test
