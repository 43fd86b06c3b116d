// Shows that each check can fail, by planting one fault at a time in the scripts.
#include <gtest/gtest.h>

#include "simulation/simulate.h"

namespace tq::simulation {
namespace {

constexpr std::size_t steps = 600;
constexpr std::uint64_t most_seeds = 400;

struct Plant {
  std::string_view name;
  std::string_view check;
  std::string_view right;  // As it is written in src/queue/lua.
  std::string_view wrong;
  std::optional<Focus> focus{};  // This only saves time.
  std::string_view says{};       // The violation must have this in it.
};

const auto plants = std::to_array<Plant>({
    {"AClaimKeepsNoCopy", "conservation", "call('LMOVE', q.list, leases[2 * i], 'RIGHT', 'RIGHT')",
     "call('RPOP', q.list)"},
    {"AReleaseLeavesItsRecords", "conservation",
     "call('ZREMRANGEBYRANK', key, '0', digits(#records - 1))", ""},
    {"ALivingConsumerIsRecovered", "conservation", "digits(claim.now + claim.lease)",
     "digits(claim.now) .. '.5'"},
    {"RecoveryIsSlow", "conservation", "digits(now + second_chance)", "digits(now + 9 * SECOND)"},
    {"AnUrgentQueueSeemsEmpty", "order", "if not is_last and call(",
     "if not is_last and claim.now % 2 == 0 or not is_last and call("},
    {"TasksArePutBackBehind", "order", "is_aside and 'aside' or 'front'", "'back'"},
    {"DueTasksJumpTheQueue", "order", "release(q, q.delayed, 'back',",
     "release(q, q.delayed, 'front',"},
    {"APauseIsIgnored", "order", "q.state = 'paused'", ""},
    {"StartsAreTooClose", "shares", "last + interval)", "last + math.floor(interval / 2))"},
    {"StartsAreTooFarApart", "shares", "last + interval)", "last + 2 * interval)",
     Focus{{Feature::rate, Feature::backlog}}},
    {"AQueueLosesTurns", "shares", "local may_take =",
     "local may_take = (order == 'priority' or q.list > '{b}' or claim.now % 3 == 0) and ",
     Focus{{Feature::weights, Feature::backlog, Feature::batches}}, " tasks from "},
    {"ADelayIsNotAnnounced", "promptness", "if earlier == 0 then", "if false then",
     Focus{{Feature::delay}}},
    {"ASearchMissesTheList", "uniqueness", "if call('LPOS',", "if false and call('LPOS',"},
    {"AFollowerIsDropped", "uniqueness",
     "call('ZADD', q.delayed, digits(FOLLOWER_SCORE + number), record)", ""},
    {"DoneIsCountedTwice", "counts", "'done', digits(done))", "'done', digits(2 * done))"},
    {"TheLimitIgnoresDelayedTasks", "counts", "+ call('ZCARD', q.delayed)", "",
     Focus{{Feature::max_length, Feature::delay, Feature::pause}}},
    {"DamageEndsTheClaim", "isolation", "pcall(visit, q,", "true, visit(q,",
     Focus{{}, {Mishap::damage}}},
    {"ThereIsOnePlaceTooMany", "limits", "local free, in_use = most,",
     "local free, in_use = most + 1,"},
    {"AFreePlaceIsNotAnnounced", "limits", "publish(q, 'place')", "",
     Focus{{Feature::max_running, Feature::backlog, Feature::signals}}},
    {"APauseShortensAnother", "limits", ">= ends then", "< 0 then"},
    {"ARetryLosesItsTicket", "answers", "next(retried) and", "false and"},
    {"ATicketIsBoundTwice", "answers", "call('ZREM', q.tickets, ticket)\nbound", "bound"},
    {"AWithdrawalLeavesItsTask", "answers", "call('LSET', q.list, digits(place), marker)", ""},
    {"AThirdDeathIsNotAnswered", "answers", "if attempts and heard_at", "if false and heard_at",
     Focus{{Feature::calls}, {Mishap::deadly_task}}},
});

// The build removes what spaces it can from the scripts.
std::string pattern_for(std::string_view lua) {
  std::string pattern;
  for (const char letter : lua) {
    const bool is_special = contains("()[]{}*+?.^$|\\", {&letter, 1});
    pattern += letter == ' ' ? " ?" : cat(is_special ? "\\" : "", std::string(1, letter));
  }
  return pattern;
}

class PlantedFault : public testing::TestWithParam<Plant> {};

TEST_P(PlantedFault, IsCaught) {
  const Plant& plant = GetParam();
  const Rewrite rewrite{pattern_for(plant.right), cat(plant.wrong)};
  Store store;
  for (std::uint64_t seed = 0; seed < most_seeds; ++seed) {
    Options options{.seed = seed,
                    .steps = steps,
                    .planted = {rewrite},
                    .only_check = cat(plant.check),
                    .focus = plant.focus};
    const std::optional<Violation> violation = simulate(store, options).violation;
    if (!violation || violation->check != plant.check || !contains(violation->text, plant.says)) {
      continue;
    }
    options.planted.clear();
    ASSERT_FALSE(simulate(store, options).violation) << "seed " << seed << " fails anyway";
    std::cout << plant.name << ": seed " << seed << " violates " << plant.check << ": "
              << violation->text << '\n';
    return;
  }
  FAIL() << (store.has_rewritten(rewrite.pattern) ? "no seed caught it"
                                                  : "no script has this text");
}

INSTANTIATE_TEST_SUITE_P(Simulation, PlantedFault, testing::ValuesIn(plants),
                         [](const auto& test) { return cat(test.param.name); });

// A limit that has been renamed would silently keep its size, which no run reaches.
TEST(Simulation, EveryLimitIsShrunk) {
  Store store;
  std::set<std::string> patterns;
  const auto is_shrunk = [&](const std::string& pattern) { return store.has_rewritten(pattern); };
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Dice dice(seed);
    for (const Rewrite& limit : Scenario(dice).limits) patterns.insert(limit.pattern);
    simulate(store, {.seed = seed, .steps = 200});
    if (!patterns.empty() && std::ranges::all_of(patterns, is_shrunk)) return;
  }
  FAIL() << "a limit in scenario.cpp is in no script";
}

TEST(Simulation, ThePromiseNamesEveryCheck) {
  Store store;
  World world(store, {});
  const std::string promise = test::read_file(TQ_SOURCE_DIR "/docs/promise.md");
  for (const auto make : all_checks) {
    const std::string_view name = make(world)->name();
    EXPECT_TRUE(contains(promise, cat("\n| `", name, "` |"))) << name;
    EXPECT_NE(std::ranges::count(plants, name, &Plant::check), 0) << name;
  }
}

}  // namespace
}  // namespace tq::simulation
