#include "base/duration.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "base/text.h"

namespace tq {
namespace {

struct Unit {
  std::string_view suffix;
  Duration length;
};

constexpr std::array<Unit, 5> units{{{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};
constexpr std::string_view number_characters = "0123456789.";

// Rounds up, so that a tiny timeout does not become 0, which means for ever.
std::optional<Duration> scale(std::string_view number, Duration unit) {
  if (number.empty() || number.ends_with('.')) return std::nullopt;
  const std::string_view whole_digits = take_until(number, '.');
  const auto whole = whole_digits.empty() ? 0 : parse_decimal(whole_digits);
  if (!whole || contains(number, ".")) return std::nullopt;
  if (std::cmp_greater(*whole, longest_duration / unit)) return std::nullopt;
  Duration fraction{};
  for (auto digit = number.rbegin(); digit != number.rend(); ++digit) {
    fraction = (fraction + (*digit - '0') * unit + 9us) / 10;
  }
  return static_cast<Duration::rep>(*whole) * unit + fraction;
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  const bool bare = text.find_first_not_of(number_characters) == std::string_view::npos;
  const std::string spelled = cat(text, bare ? "s" : "");
  Duration total{};
  const auto* smaller_units = units.begin();
  for (text = spelled; !text.empty();) {
    const std::string_view number = text.substr(0, text.find_first_not_of(number_characters));
    text.remove_prefix(number.size());
    const std::string_view suffix = text.substr(0, text.find_first_of(number_characters));
    text.remove_prefix(suffix.size());
    const auto* unit = std::ranges::find(smaller_units, units.end(), suffix, &Unit::suffix);
    if (unit == units.end()) return std::nullopt;
    const auto part = scale(number, unit->length);
    if (!part) return std::nullopt;
    total += *part;
    smaller_units = unit + 1;
  }
  if (total > longest_duration) return std::nullopt;
  return total;
}

std::string format_duration(Duration duration) {
  if (duration < 1s) return cat(duration / 1ms, "ms");
  if (duration < 1min) {
    const auto tenths = duration % 1s / 100ms;
    return cat(duration / 1s, tenths == 0 ? "" : cat(".", tenths), "s");
  }
  const auto* large =
      std::ranges::find_if(units, [&](Unit unit) { return unit.length <= duration; });
  const auto* small = large + 1;
  const auto rest = duration % large->length / small->length;
  return cat(duration / large->length, large->suffix, rest == 0 ? "" : cat(rest, small->suffix));
}

std::string format_age(Duration duration) {
  return duration < 1s ? "0s" : format_duration(duration / 1s * 1s);
}

std::optional<Duration> time_at_rate(std::uint64_t tasks, double rate) {
  const std::chrono::duration<double> time(static_cast<double>(tasks) / rate);
  if (rate <= 0 || time > std::chrono::days(999)) return std::nullopt;
  return std::chrono::ceil<std::chrono::seconds>(time);
}

std::string format_seconds(Duration duration) {
  return cat(duration / 1s, ".", cat(1000 + duration % 1s / 1ms).substr(1));
}

std::string format_time(WallTime time) {
  const std::time_t seconds = time.time_since_epoch() / 1s;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%FT%T.", &parts));
  return cat(text, cat(1000 + time.time_since_epoch() % 1s / 1ms).substr(1), "Z");
}

}  // namespace tq
