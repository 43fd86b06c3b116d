#include "redis/slot.h"

#include <array>
#include <vector>

namespace tq::redis {
namespace {

// CRC-16/XMODEM, as the cluster specification requires.
constexpr auto crc_table = [] {
  std::array<std::uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    unsigned crc = byte << 8U;
    for (int bit = 0; bit < 8; ++bit) crc = crc << 1U ^ ((crc & 0x8000U) != 0 ? 0x1021U : 0U);
    table[byte] = static_cast<std::uint16_t>(crc);
  }
  return table;
}();

}  // namespace

std::string_view hashed_part(std::string_view key) {
  const std::size_t open = key.find('{');
  const std::size_t close = key.find('}', open);
  if (close == std::string_view::npos || close == open + 1) return key;
  return key.substr(open + 1, close - open - 1);
}

Slot slot_of(std::string_view key) {
  unsigned crc = 0;
  for (const char byte : hashed_part(key)) {
    crc = crc << 8U ^ crc_table[(crc >> 8U ^ static_cast<unsigned char>(byte)) & 0xFFU];
  }
  return static_cast<Slot>(crc % slot_count);
}

std::string number_in(Slot slot) {
  static std::vector<int> smallest(slot_count, -1);
  static int tried = 0;
  for (; smallest[slot] < 0; ++tried) {
    int& entry = smallest[slot_of(std::to_string(tried))];
    if (entry < 0) entry = tried;
  }
  return std::to_string(smallest[slot]);
}

}  // namespace tq::redis
