#include "base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <clocale>
#include <cstdio>

namespace tq {
namespace {

void append_escape(std::string& out, unsigned char byte) {
  switch (byte) {
    case '\n': out += "\\n"; break;
    case '\r': out += "\\r"; break;
    case '\t': out += "\\t"; break;
    default: out += {'\\', 'x', hex_digits[byte >> 4U], hex_digits[byte & 0xFU]};
  }
}

// Counts the insertions, deletions, replacements and swaps that turn one word into the other.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector costs(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      std::size_t& cost = costs[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost = std::min({costs[i - 1][j] + 1, costs[i][j - 1] + 1,
                       costs[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost = std::min(cost, costs[i - 2][j - 2] + 1);
      }
    }
  }
  return costs.back().back();
}

}  // namespace

std::string did_you_mean(std::string_view word, const std::vector<std::string_view>& known) {
  constexpr std::size_t longest_word = 200;  // The distance takes quadratic time.
  std::size_t limit = word.size() < 6 ? 2 : 3;
  std::string advice;
  for (const std::string_view candidate : known) {
    if (candidate == word || std::max(word.size(), candidate.size()) > longest_word) continue;
    const bool abbreviated = word.size() > 3 && candidate.starts_with(word);
    const std::size_t distance = abbreviated ? 1 : edit_distance(word, candidate);
    if (distance >= limit) continue;
    limit = distance;
    advice = cat("; did you mean ", quote(candidate), "?");
  }
  return advice;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return cat(count, " ", noun, count == 1 ? "" : "s");
}

std::string format_rate(double rate) {
  const auto tenths = (static_cast<std::int64_t>(rate * 100) + 5) / 10;
  if (tenths < 100) return cat(tenths / 10, tenths % 10 == 0 ? "" : cat(".", tenths % 10));
  const std::int64_t whole = (tenths + 5) / 10;
  return whole < 10'000 ? cat(whole) : cat((whole + 500) / 1000, "k");
}

std::optional<std::uint64_t> parse_decimal(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (text.find(separator) != std::string_view::npos) {
    parts.push_back(take_until(text, separator));
  }
  parts.push_back(text);
  return parts;
}

std::optional<Character> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return Character{lead, 1};
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t code = lead & (0x7FU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xC0U) != 0x80) return std::nullopt;
    code = code << 6U | (byte & 0x3FU);
  }
  static constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < least[bytes] || code > 0x10FFFF || surrogate) return std::nullopt;
  return Character{code, bytes};
}

void use_utf8_locale() {
  [[maybe_unused]] static const char* const locale = std::setlocale(LC_CTYPE, "C.UTF-8");
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const auto character = first_character(text);
    if (!character) return false;
    text.remove_prefix(character->bytes);
  }
  return true;
}

bool steers_terminal(char32_t code) {
  const bool control = code < 0x20 || (code >= 0x7F && code <= 0x9F);
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return control || reorders;
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto character = first_character(text);
    if (character && !steers_terminal(character->code)) {
      out += text.substr(0, character->bytes);
      text.remove_prefix(character->bytes);
    } else {
      append_escape(out, static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    }
  }
  return out;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 120;
  return cat("'", printable(text.substr(0, longest)), text.size() > longest ? "...'" : "'");
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@=";
  // A word with an equals sign could be an assignment, unless it is an option.
  const bool may_assign = contains(text, "=") && !text.starts_with('-');
  if (!text.empty() && !may_assign && text.find_first_not_of(plain) == std::string_view::npos) {
    return cat(text);
  }
  const bool needs_escapes = printable(text) != text;
  std::string inside;
  for (const char byte : text) {
    if (needs_escapes && (byte == '\\' || byte == '\'')) inside += '\\';
    inside += byte;
    if (!needs_escapes && byte == '\'') inside += "\\''";
  }
  return cat(needs_escapes ? "$'" : "'", printable(inside), "'");
}

std::string message_line(std::string_view message) { return cat("tq: ", printable(message), "\n"); }

void say(std::string_view message) {
  // There is nowhere to report a failure.
  static_cast<void>(std::fputs(message_line(message).c_str(), stderr));
}

}  // namespace tq
