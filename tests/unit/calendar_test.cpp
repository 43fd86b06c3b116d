// Times as people write them, also where the clocks change.
#include "base/calendar.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <ctime>

#include "base/text.h"
#include "unit/random.h"

namespace tq::test {
namespace {

constexpr const char* berlin = "CET-1CEST,M3.5.0,M10.5.0/3";
constexpr std::array zones{"UTC0", berlin, "EST5EDT,M3.2.0,M11.1.0",
                           "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0",  // This changes by half an hour.
                           "<-04>4<-03>,M9.1.6/24,M4.1.6/24"};      // This changes at midnight.

// NOLINTBEGIN(concurrency-mt-unsafe): these tests have one thread.
class Calendar : public testing::Test {
 protected:
  Calendar() {
    if (const char* zone = std::getenv("TZ")) original_ = zone;
    use_zone(berlin);
  }

  void TearDown() override { use_zone(original_ ? original_->c_str() : nullptr); }

  static void use_zone(const char* zone) {
    ASSERT_EQ(zone == nullptr ? unsetenv("TZ") : setenv("TZ", zone, 1), 0);
    tzset();
  }

 private:
  std::optional<std::string> original_;
};
// NOLINTEND(concurrency-mt-unsafe)

std::string written(WallTime time, const char* format, decltype(&gmtime_r) split = localtime_r) {
  const std::time_t seconds = time.time_since_epoch() / 1s;
  std::tm parts{};
  split(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

std::string in_utc(std::string_view text, std::string_view now = "2027-01-04T12:00:00Z") {
  const auto time = parse_time(text, parse_time(now, {}).value_or(WallTime{}));
  return time ? written(*time, "%F %T", gmtime_r) : "refused";
}

TEST_F(Calendar, ReadsEachForm) {
  EXPECT_EQ(in_utc("13:01"), "2027-01-04 12:01:00");
  EXPECT_EQ(in_utc("13:00"), "2027-01-05 12:00:00");
  EXPECT_EQ(in_utc("2:00:30"), "2027-01-05 01:00:30");
  EXPECT_EQ(in_utc("00:45", "2027-01-04T23:30:00Z"), "2027-01-04 23:45:00");
  EXPECT_EQ(in_utc("2027-03-01 02:00"), "2027-03-01 01:00:00");
  EXPECT_EQ(in_utc("2027-07-01T02:00"), "2027-07-01 00:00:00");
  EXPECT_EQ(in_utc("2028-02-29t02:00:00z"), "2028-02-29 02:00:00");
  EXPECT_EQ(in_utc("2027-03-01 02:00:00-09:30"), "2027-03-01 11:30:00");
  EXPECT_EQ(in_utc("2016-12-31T23:59:60Z"), "2017-01-01 00:00:00");
  EXPECT_EQ(parse_time("1970-01-01T01:00:01.250000000+01:00", {}), WallTime(1250ms));
}

TEST_F(Calendar, RefusesWhatIsNoTime) {
  for (const char* text : {"",
                           "2",
                           ":",
                           "24:00",
                           "02:60",
                           "02:0",
                           "02:00:",
                           "02:00:61",
                           "02:00:00.",
                           "02:00Z",
                           "02:00 ",
                           "-2:00",
                           "2pm",
                           "2027-03-01",
                           "2027-02-29 02:00",
                           "2027-00-01 02:00",
                           "2027-3-1 02:00",
                           "2027-03-01 02:00 CET",
                           "2027-03-01 02:00+1",
                           "2027-03-01 02:00Zx"}) {
    EXPECT_EQ(in_utc(text), "refused") << text;
  }
}

TEST_F(Calendar, ASkippedTimeMovesOnAndARepeatedOneComesOnce) {
  EXPECT_EQ(in_utc("2027-03-28 02:30"), in_utc("2027-03-28 03:30"));
  EXPECT_EQ(in_utc("02:30", "2027-03-27T12:00:00Z"), "2027-03-28 01:30:00");
  EXPECT_EQ(in_utc("2027-10-31 02:30"), "2027-10-31 00:30:00");
  EXPECT_EQ(in_utc("2027-10-31 03:00"), "2027-10-31 02:00:00");
  EXPECT_EQ(in_utc("02:30", "2027-10-31T00:45:00Z"), "2027-11-01 01:30:00");
}

TEST_F(Calendar, AgreesWithTheSystemOnEveryDayOfAYear) {
  constexpr WallTime new_year(1'798'761'600s);
  Random random(1);
  for (const char* zone : zones) {
    use_zone(zone);
    for (WallTime hour = new_year; hour < new_year + 365 * 24h; hour += 1h) {
      const WallTime time = hour + static_cast<int>(random.below(3600)) * 1s;
      ASSERT_EQ(parse_time(written(time, "%FT%TZ", gmtime_r), {}), time);
      const std::string shown = written(time, "%F %T");
      WallTime first = time;
      for (const WallTime earlier : {time - 30min, time - 1h}) {
        if (written(earlier, "%F %T") == shown) first = earlier;
      }
      ASSERT_EQ(parse_time(shown, {}), first) << shown << " in " << zone;
      const WallTime now = first - 1s - static_cast<int>(random.below(22UL * 3600)) * 1s;
      ASSERT_EQ(parse_time(written(time, "%T"), now), first) << shown << " in " << zone;
    }
  }
}

TEST_F(Calendar, ATimeOfDayIsNeverInThePastWhateverIsTyped) {
  constexpr WallTime now(1'806'192'000s);  // An hour before the clocks go forward.
  Random random(2);
  for (int i = 0; i < 20000; ++i) {
    const std::string text = random.joined(
        {"02:30", "2", "00", "59", ":", ":60", ".", ".5", "Z", "+", "-", " ", "2027-03-28 "}, 5);
    const auto time = parse_time(text, now);
    if (!time || text.starts_with("2027")) continue;
    ASSERT_TRUE(*time > now && *time <= now + 24h) << text;
  }
}

}  // namespace
}  // namespace tq::test
