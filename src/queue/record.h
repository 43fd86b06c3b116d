// A delayed or failed task as it is stored. Scripts write records; this reads them.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/duration.h"

namespace tq::queue {

// A task becomes failed when this many consumers have died running it.
inline constexpr std::uint64_t most_deaths = 3;

// What has happened to a task so far.
struct History {
  std::uint64_t failures = 0;
  std::uint64_t deaths = 0;

  [[nodiscard]] std::uint64_t attempts() const { return failures + deaths; }

  // One more death would make the task failed.
  [[nodiscard]] bool is_suspect() const { return deaths + 1 >= most_deaths; }
};

struct Record {
  std::string_view task;
  WallTime time{};  // When it is due, when it failed, or since when it is held.
  History history{};
  std::string_view consumer{};
  std::string_view reason{};
};

// Throws Fault::refused if it is damaged or of a later version.
Record parse_record(std::string_view stored);

}  // namespace tq::queue
