// Which of a cluster's slots a key belongs to.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tq::redis {

using Slot = std::uint16_t;
inline constexpr Slot slot_count = 16384;

// The text between the first { and the next }, or the whole key if there is none.
std::string_view hashed_part(std::string_view key);

Slot slot_of(std::string_view key);

// The smallest decimal number that, as a key, is in this slot.
std::string number_in(Slot slot);

}  // namespace tq::redis
