// Times of day and dates as people write them.
#pragma once

#include "base/duration.h"

namespace tq {

// Reads "02:00" as the first such time after `now`, "2027-03-01 02:00" in the local zone, or RFC
// 3339. Seconds may be left out. A local time that the clocks repeat is its first occurrence, and
// one that they skip is read with the offset from before, so 02:30 becomes 03:30.
std::optional<WallTime> parse_time(std::string_view text, WallTime now);

}  // namespace tq
