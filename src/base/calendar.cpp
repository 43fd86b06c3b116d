#include "base/calendar.h"

#include <ctime>

#include "base/text.h"

namespace tq {
namespace {

namespace chrono = std::chrono;

// Removes the first character if it is one of these.
bool skip(std::string_view& text, std::string_view choices) {
  if (text.empty() || !contains(choices, text.substr(0, 1))) return false;
  text.remove_prefix(1);
  return true;
}

std::optional<int> take_number(std::string_view& text, std::size_t digits, std::uint64_t most) {
  const auto number = text.size() < digits ? std::nullopt : parse_decimal(text.substr(0, digits));
  if (!number || *number > most) return std::nullopt;
  text.remove_prefix(digits);
  return static_cast<int>(*number);
}

std::optional<chrono::sys_days> take_date(std::string_view& text) {
  const auto year = take_number(text, 4, 9999);
  const auto month = skip(text, "-") ? take_number(text, 2, 12) : std::nullopt;
  const auto day = skip(text, "-") ? take_number(text, 2, 31) : std::nullopt;
  if (!year || !month || !day) return std::nullopt;
  const chrono::year_month_day date = chrono::year(*year) / *month / *day;
  return date.ok() ? std::optional<chrono::sys_days>(date) : std::nullopt;
}

std::optional<Duration> take_hours_and_minutes(std::string_view& text) {
  const auto hours = take_number(text, text.find(':') == 1 ? 1 : 2, 23);
  const auto minutes = skip(text, ":") ? take_number(text, 2, 59) : std::nullopt;
  if (!hours || !minutes) return std::nullopt;
  return *hours * 1h + *minutes * 1min;
}

std::optional<Duration> take_time_of_day(std::string_view& text) {
  const auto time = take_hours_and_minutes(text);
  if (!time || !skip(text, ":")) return time;
  const auto seconds = take_number(text, 2, 60);  // 60 is a leap second.
  const std::string_view fraction =
      text.substr(0, text.starts_with('.') ? text.find_first_not_of("0123456789", 1) : 0);
  text.remove_prefix(fraction.size());
  const auto rest = parse_duration(cat("0", fraction));
  if (!seconds || !rest) return std::nullopt;
  return *time + *seconds * 1s + *rest;
}

std::optional<Duration> parse_offset(std::string_view text) {
  if (text == "Z" || text == "z") return 0s;
  const int sign = text.starts_with('-') ? -1 : 1;
  const auto offset = skip(text, "+-") ? take_hours_and_minutes(text) : std::nullopt;
  return offset && text.empty() ? std::optional(sign * *offset) : std::nullopt;
}

Duration local_offset(WallTime time) {
  const std::time_t seconds = chrono::floor<chrono::seconds>(time).time_since_epoch().count();
  std::tm parts{};
  localtime_r(&seconds, &parts);
  return chrono::seconds(parts.tm_gmtoff);
}

// `shown` is what the local clocks show, read as if it were UTC.
WallTime from_local(WallTime shown) {
  const Duration before = local_offset(shown - 24h);
  const Duration after = local_offset(shown + 24h);
  const bool is_after =
      local_offset(shown - before) != before && local_offset(shown - after) == after;
  return shown - (is_after ? after : before);
}

}  // namespace

std::optional<WallTime> parse_time(std::string_view text, WallTime now) {
  if (text.find(':') <= 2) {
    const auto time = take_time_of_day(text);
    if (!time || !text.empty()) return std::nullopt;
    WallTime shown = chrono::floor<chrono::days>(now + local_offset(now)) + *time;
    while (from_local(shown) <= now) shown += 24h;
    return from_local(shown);
  }
  const auto date = take_date(text);
  const auto time = skip(text, " Tt") ? take_time_of_day(text) : std::nullopt;
  if (!date || !time) return std::nullopt;
  const WallTime shown = *date + *time;
  if (text.empty()) return from_local(shown);
  const auto offset = parse_offset(text);
  return offset ? std::optional(shown - *offset) : std::nullopt;
}

}  // namespace tq
