#include "base/base64.h"

#include <array>
#include <cstdint>

namespace tq {
namespace {

constexpr std::string_view alphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::uint8_t not_a_digit = 0xFF;

constexpr auto digit_values = [] {
  std::array<std::uint8_t, 256> values{};
  values.fill(not_a_digit);
  for (std::size_t i = 0; i < alphabet.size(); ++i) {
    values[static_cast<unsigned char>(alphabet[i])] = static_cast<std::uint8_t>(i);
  }
  return values;
}();

}  // namespace

void append_base64(std::string& out, std::string_view bytes) {
  const std::size_t start = out.size();
  out.resize(start + (bytes.size() + 2) / 3 * 4, '=');
  char* next = out.data() + start;
  std::uint32_t bits = 0;
  unsigned pending = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<unsigned char>(byte);
    for (pending += 8; pending >= 6; pending -= 6) *next++ = alphabet[bits >> (pending - 6) & 63U];
  }
  if (pending > 0) *next = alphabet[bits << (6 - pending) & 63U];
}

std::optional<std::string> decode_base64(std::string_view text) {
  if (text.size() % 4 != 0) return std::nullopt;
  for (int padding = 0; padding < 2 && text.ends_with('='); ++padding) text.remove_suffix(1);
  std::string bytes(text.size() * 3 / 4, '\0');
  char* next = bytes.data();
  std::uint32_t bits = 0;
  unsigned pending = 0;
  for (const char digit : text) {
    const std::uint8_t value = digit_values[static_cast<unsigned char>(digit)];
    if (value == not_a_digit) return std::nullopt;
    bits = bits << 6U | value;
    pending += 6;
    if (pending >= 8) {
      pending -= 8;
      *next++ = static_cast<char>(bits >> pending);
    }
  }
  return bytes;
}

}  // namespace tq
