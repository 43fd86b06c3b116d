// Durations, URLs, key names and stored records.
#include <gtest/gtest.h>

#include "base/error.h"
#include "queue/keys.h"
#include "queue/record.h"
#include "redis/slot.h"
#include "redis/url.h"
#include "unit/random.h"

namespace tq::test {
namespace {

TEST(Duration, ReadsWhatPeopleWrite) {
  const std::vector<std::pair<const char*, Duration>> spellings{
      {"250ms", 250ms}, {"1.5s", 1500ms}, {"10m", 10min}, {"1d", 24h},       {"1h30m", 90min},
      {"010", 10s},     {".5", 500ms},    {"0", 0s},      {"0.0000001", 1us}};
  for (const auto& [text, duration] : spellings) EXPECT_EQ(parse_duration(text), duration) << text;
  for (const char* text : {"", "s", "-1", "1x", "1.", "1.2.3", "1h30", "1s1h", "1 s", "1e3", "1,5",
                           "0x10", "36501d", "99999999999999999999"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Duration, IsTheSumOfItsPartsAndReadsItsOwnFormat) {
  Random random(1);
  for (int i = 0; i < 5000; ++i) {
    const auto hours = std::chrono::hours(random.below(500));
    const auto milliseconds = std::chrono::milliseconds(random.below(100000));
    const Duration total = hours + milliseconds;
    ASSERT_EQ(parse_duration(cat(hours.count(), "h", milliseconds.count(), "ms")), total);
    const Duration rounded = parse_duration(format_duration(total)).value_or(-1s);
    ASSERT_TRUE(rounded <= total && rounded >= total * 9 / 10) << format_duration(total);
  }
}

std::string escaped(std::string_view text) { return redis::unix_url(text).substr(7); }

TEST(Url, GivesBackItsParts) {
  Random random(2);
  const std::vector<std::string> hosts{"localhost", "10.1.2.3", "::1", "a-b.example"};
  for (int i = 0; i < 5000; ++i) {
    const std::string user = random.bytes(5);
    const std::string password = "p" + random.joined({"a", "@", "/", "?", ":", "#", ",", " "}, 6);
    const os::Address address{hosts[random.below(hosts.size())],
                              static_cast<std::uint16_t>(1 + random.below(65535))};
    const std::size_t database = random.below(16);
    const bool tls = random.below(2) == 0;
    const bool sentinel = random.below(2) == 0;
    const redis::Url url = redis::parse_url(
        cat(tls ? "rediss" : "redis", sentinel ? "+sentinel://" : "://", escaped(user), ":",
            random.below(2) == 0 ? escaped(password) : password, "@", address.text(),
            sentinel ? ",other/name/" : "/", database));
    ASSERT_EQ(std::tie(url.credentials.user, url.credentials.password, url.addresses.front(),
                       url.database, url.tls),
              std::tie(user, password, address, database, tls));
    ASSERT_EQ(url.addresses.size(), sentinel ? 2U : 1U);
    ASSERT_EQ(url.service, sentinel ? "name" : "");
  }
}

TEST(Url, NeverShowsThePassword) {
  Random random(3);
  const std::vector<std::string> pieces{"host", ":", "/", "?", "db=",   "1", "[",
                                        "]",    ",", "%", "@", "99999", "&"};
  const std::vector<std::string> schemes{"redis://", "unix://", "redis+sentinel://", "http://", ""};
  for (int i = 0; i < 20000; ++i) {
    const std::string text =
        cat(schemes[random.below(schemes.size())], "u:", random.joined(pieces, 2), "SECRET@",
            random.joined(pieces, 5));
    try {
      for (const os::Address& address : redis::parse_url(text).addresses) {
        ASSERT_FALSE(contains(address.text(), "SECRET")) << text;
      }
    } catch (const Error& error) {
      ASSERT_FALSE(contains(error.what(), "SECRET")) << text;
    }
  }
}

TEST(Url, RefusesWhatItCannotUse) {
  for (const char* text :
       {"", "redis://", "redis://h:0", "redis://h:65536", "redis://h:", "redis://h/x",
        "redis://::1", "redis://[::1", "redis://a,b", "redis://h?ssl=true", "unix://relative",
        "redis+sentinel://h:1", "redis://h/1?db=2"}) {
    EXPECT_THROW(redis::parse_url(text), Error) << text;
  }
}

TEST(Keys, ShareTheQueuesSlotAndNameIt) {
  EXPECT_EQ(redis::slot_of("123456789"), 0x31C3);
  Random random(4);
  for (int i = 0; i < 2000; ++i) {
    const std::string name = random.joined({"{", "}", "a", ":", "tq:"}, 6) + "b";
    const queue::Queue queue(name);
    const std::string& failed = queue.key("failed");
    const std::string hold = queue.hold_key("12-ab:run:host:3");
    ASSERT_EQ(redis::slot_of(failed), redis::slot_of(name)) << name;
    ASSERT_EQ(redis::slot_of(hold), redis::slot_of(name)) << name;
    ASSERT_EQ(queue::queue_of_own_key(failed), name);
    ASSERT_EQ(queue::parse_hold_key(hold).consumer, "host:3");
  }
}

TEST(Record, IsReadWholeOrRefused) {
  Random random(5);
  for (int i = 0; i < 5000; ++i) {
    const std::string reason = random.bytes(9);
    const std::string task = random.bytes(9);
    const std::string head = cat("1 77 id 2 1 host:3 ", reason.size(), " ", reason);
    const std::string stored = head + task;
    const queue::Record record = queue::parse_record(stored);
    ASSERT_EQ(std::tuple(record.reason, record.task, record.history.attempts()),
              std::tuple(reason, task, 3U));
    ASSERT_THROW(queue::parse_record(head.substr(0, random.below(head.size()))), Error);
  }
}

}  // namespace
}  // namespace tq::test
