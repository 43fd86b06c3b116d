// Runs the simulation on fixed seeds. docs/development.md says how to choose others.
#include <gtest/gtest.h>

#include "os/fd.h"
#include "simulation/simulate.h"

namespace tq::simulation {
namespace {

constexpr std::uint64_t shards = 4;
constexpr std::uint64_t seeds_in_shard = 24;

std::optional<std::uint64_t> setting(const char* name) {
  return parse_decimal(os::environment(name));
}

// Returns how many steps were taken.
std::size_t expect_no_violation(Store& store, const Options& options) {
  const Verdict verdict = simulate(store, options);
  if (verdict.violation) {
    ADD_FAILURE() << "Seed " << options.seed << " violates " << verdict.violation->check << ": "
                  << verdict.violation->text << "\nReplay it with: TQ_SEED=" << options.seed
                  << " TQ_STEPS=" << options.steps
                  << " TQ_TRACE=1 build/tq_simulation --gtest_filter='*ChosenSeeds'";
  }
  return verdict.steps;
}

class FixedSeeds : public testing::TestWithParam<std::uint64_t> {};

TEST_P(FixedSeeds, KeepEveryInvariant) {
  Store store;
  for (std::uint64_t i = 0; i < seeds_in_shard; ++i) {
    expect_no_violation(store, {.seed = GetParam() * seeds_in_shard + i});
  }
}

INSTANTIATE_TEST_SUITE_P(Simulation, FixedSeeds, testing::Range<std::uint64_t>(0, shards));

TEST(Simulation, ChosenSeeds) {
  const std::optional<std::uint64_t> first = setting("TQ_SEED");
  if (!first) GTEST_SKIP() << "TQ_SEED is not set";
  Store store;
  Options options{.seed = *first,
                  .prints_trace = setting("TQ_TRACE") == 1,
                  .only_check = cat(os::environment("TQ_CHECK"))};
  options.steps = setting("TQ_STEPS").value_or(options.steps);
  std::size_t steps = 0;
  for (; options.seed < *first + setting("TQ_SEEDS").value_or(1); ++options.seed) {
    steps += expect_no_violation(store, options);
  }
  std::cout << counted(steps, "step") << '\n';
}

TEST(Simulation, ASeedReplaysExactly) {
  Store store;
  Store other;
  std::set<std::size_t> digests;
  for (std::uint64_t seed = 1000; seed < 1008; ++seed) {
    const Options options{.seed = seed, .steps = 500};
    simulate(other, {.seed = seed + 100, .steps = 50});  // An earlier run must leave no mark.
    const std::size_t digest = simulate(store, options).digest;
    EXPECT_EQ(simulate(other, options).digest, digest) << "seed " << seed;
    EXPECT_TRUE(digests.insert(digest).second) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tq::simulation
