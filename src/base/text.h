// Builds messages, and makes users' bytes safe to show in them.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tq {

inline void append(std::string& out, std::string_view text) { out += text; }
void append(std::string& out, std::integral auto number) { out += std::to_string(number); }

template <typename... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

// "1 task", "2 tasks".
std::string counted(std::uint64_t count, std::string_view noun);

// A rate in at most four characters: 0.5, 120, 15k.
std::string format_rate(double rate);

// Digits only: no sign, space or base prefix.
std::optional<std::uint64_t> parse_decimal(std::string_view text);

// Removes and returns what precedes the first separator, or everything if there is none.
std::string_view take_until(std::string_view& text, char separator);

std::vector<std::string_view> split(std::string_view text, char separator);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// "; did you mean 'push'?" if one of the known words is a typing mistake away, and otherwise "".
std::string did_you_mean(std::string_view word, const std::vector<std::string_view>& known);

struct Character {
  char32_t code;
  std::size_t bytes;
};

// The character that non-empty text starts with, unless it is malformed UTF-8.
std::optional<Character> first_character(std::string_view text);

// True for a control character, and for one that changes the direction of text or breaks a line.
bool steers_terminal(char32_t code);

bool is_utf8(std::string_view text);

// Makes the C library read text as UTF-8, whatever the user's locale is.
void use_utf8_locale();

// One line of valid UTF-8 that cannot steer a terminal: anything else is written \n or \x1b.
std::string printable(std::string_view text);

// Printable, in quotes, and cut short if it is long.
std::string quote(std::string_view text);

// The text as one word for bash or zsh, in printable characters.
std::string shell_word(std::string_view text);

// "tq: MESSAGE" as one printable line.
std::string message_line(std::string_view message);

// Writes message_line to stderr. It may block, so a consumer uses its Console instead.
void say(std::string_view message);

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
inline constexpr std::string_view clear_line = "\r\x1b[K";  // On a terminal.
inline constexpr std::string_view hex_digits = "0123456789abcdef";

}  // namespace tq
