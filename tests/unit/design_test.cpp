// Rules that need no server: layers, turns and the dashboard.
#include <gtest/gtest.h>

#include <algorithm>

#include "claims/turns.h"
#include "cli/dashboard.h"
#include "support/process.h"

namespace tq::test {
namespace {

TEST(Layers, IncludeOnlyWhatIsBelow) {
  const Words layers{"base",  "os",     "redis", "queue",    "claims",
                     "calls", "output", "jobs",  "consumer", "cli"};
  const std::map<std::string, std::string> libraries{
      {"<hiredis/", "redis"}, {"<openssl/", "redis"}, {"<CLI/", "cli"}, {"<nlohmann/", "base"}};
  for (auto layer = layers.begin(); layer != layers.end(); ++layer) {
    for (const auto& entry :
         std::filesystem::directory_iterator(Path(TQ_SOURCE_DIR) / "src" / *layer)) {
      const std::string source = entry.is_regular_file() ? read_file(entry) : "";
      for (auto above = layer + 1; above != layers.end(); ++above) {
        EXPECT_FALSE(contains(source, "#include \"" + *above)) << entry;
      }
      for (const auto& [include, home] : libraries) {
        EXPECT_TRUE(home == *layer || !contains(source, include)) << entry;
      }
    }
  }
}

TEST(Turns, AnEmptyQueueSavesUpNoTurns) {
  const queue::Queues queues{queue::Queue("a"), queue::Queue("b")};
  claims::Turns turns(queues, {3, 1});
  for (int i = 0; i < 100; ++i) turns.note_served(1, 1);
  std::string served;
  for (int i = 0; i < 40; ++i) {
    served += queues[turns.order().front()].name();
    turns.note_served(turns.order().front(), 1);
  }
  EXPECT_NEAR(static_cast<double>(std::ranges::count(served, 'b')), 10, 1) << served;
}

TEST(Dashboard, DerivesRatesAndFitsAnyWidth) {
  cli::Dashboard dashboard;
  for (std::uint64_t second = 0; second <= 10; ++second) {
    dashboard.record({{.name = "mail",
                       .waiting = 1000 - 40 * second,
                       .done_total = 50 * second,
                       .retries_total = 3 * second},
                      {.name = "通知メールの長い名前のキュー", .waiting = 100 - 2 * second}},
                     Time(std::chrono::seconds(second)));
  }
  const Words wide = dashboard.draw(120, 10);
  EXPECT_TRUE(contains(wide.at(1), "  10     50      3    15s")) << wide.at(1);
  EXPECT_TRUE(contains(wide.at(2), "   0      2      0    40s")) << wide.at(2);
  for (std::size_t width = 15; width < 130; ++width) {
    for (const std::string& line : dashboard.draw(width, 10)) {
      EXPECT_LE(cli::cells_in(line), width) << line;
    }
  }
}

TEST(Layers, ThePlannerHasNoSocketAndNoClock) {
  for (const char* name : {"state", "events", "planner", "sharing", "pace", "upkeep", "status"}) {
    const std::string source = read_file(Path(TQ_SOURCE_DIR) / cat("src/claims/", name, ".cpp"));
    EXPECT_FALSE(source.empty()) << name;
    for (const char* part : {"now()", "redis/client.h", "os/"}) {
      EXPECT_FALSE(contains(source, part)) << name << " has " << part;
    }
  }
}

TEST(Layers, OnlyItsOwnerAddsATaskToTheList) {
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(Path(TQ_SOURCE_DIR) / "src/queue/lua")) {
    if (entry.path().extension() != ".lua") continue;
    EXPECT_EQ(contains(read_file(entry), "PUSH', q.list"), entry.path().filename() == "moves.lua")
        << entry;
  }
}

}  // namespace
}  // namespace tq::test
