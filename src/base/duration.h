// Time: the clock that deadlines use, and durations as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tq {

using namespace std::chrono_literals;

using Duration = std::chrono::microseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;
using WallTime = std::chrono::sys_time<Duration>;

inline constexpr Time never = Time::max();

// Keeps a time in microseconds exact as a Lua number and as a sorted-set score.
inline constexpr Duration longest_duration = std::chrono::days{36500};

inline Time now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
}

inline WallTime wall_now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}

// Reads 250ms, 1.5s, 1h30m or bare seconds, up to longest_duration.
std::optional<Duration> parse_duration(std::string_view text);

// The two largest units, in a form that parse_duration reads: 250ms, 1.5s, 1h30m.
std::string format_duration(Duration duration);

// As format_duration, but in whole seconds: 0s, 42s, 1h30m.
std::string format_age(Duration duration);

// How long this many tasks take at this many a second; nothing if that is more than 999 days.
std::optional<Duration> time_at_rate(std::uint64_t tasks, double rate);

// Seconds with three decimals, for programs to read: 0.250
std::string format_seconds(Duration duration);

// 2027-01-02T03:04:05.678Z
std::string format_time(WallTime time);

}  // namespace tq
