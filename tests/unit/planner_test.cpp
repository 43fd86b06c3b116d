// The planner by itself: which requests it sends, and which holds it starts.
#include "claims/planner.h"

#include <gtest/gtest.h>

#include "claims/events.h"

namespace tq::test {
namespace {

using namespace claims;  // NOLINT(google-build-using-namespace): this file tests nothing else.

class Planner : public testing::Test {
 protected:
  // The first plan finds out that `high` and `low` have so many tasks.
  void begin(std::uint64_t high, std::uint64_t low, bool has_slots) {
    topology_.has_slots = has_slots;
    for (const ClaimPtr& claim : claims(1)) answer(claim, {high, low}, {0, 0});
  }

  std::vector<ClaimPtr> claims(std::size_t jobs) {
    std::vector<ClaimPtr> found;
    last_ = plan(state_, {.batches = jobs}, topology_, Time{}, WallTime{});
    for (const Request& request : last_.requests) {
      if (const auto* claim = std::get_if<ClaimPtr>(&request)) found.push_back(*claim);
    }
    return found;
  }

  void answer(const ClaimPtr& claim, std::array<std::uint64_t, 2> left,
              std::array<std::size_t, 2> taken) {
    Claimed event{claim, {}, {}};
    for (const Claim::Share& share : claim->shares) {
      event.parts.push_back({queue::Report{.waiting = left.at(share.queue)},
                             {taken.at(share.queue), queue::FilledHold{1, {"task"}}}});
    }
    apply(state_, std::move(event), Time{});
  }

  std::size_t starts(std::size_t jobs) {
    std::size_t started = 0;
    while (started < jobs && start_next(state_, {.batches = jobs - started}, topology_, Time{})) {
      ++started;
    }
    return started;
  }

  // The holds that the last plan settles, in its order.
  [[nodiscard]] std::vector<std::string> settled() const {
    std::vector<std::string> keys;
    for (const Request& request : last_.requests) {
      if (const auto* settle = std::get_if<Settle>(&request)) keys.push_back(settle->hold->key);
    }
    return keys;
  }

  Queues queues_{Queue("high"), Queue("low")};
  State state_{queues_, Turns(queues_, {}), {.role = LeaseTerms::Role::consumer}, Time{}, 1};
  Topology topology_{std::vector<Reach>(2)};
  Plan last_;
};

TEST_F(Planner, OneClaimServesAllFreeJobsAndFinishesTheDoneHolds) {
  begin(0, 100, false);
  answer(claims(1).at(0), {0, 99}, {0, 1});
  const BatchPtr batch = start_next(state_, {.batches = 1}, topology_, Time{});
  apply(state_, Settlement{batch, 1}, Time{});
  const std::vector<ClaimPtr> sent = claims(32);
  ASSERT_EQ(sent.size(), 1U);
  EXPECT_EQ(sent[0]->rules.holds, 32U);
  EXPECT_EQ(sent[0]->parts.at(1).done.keys, std::vector{batch->hold});
  EXPECT_TRUE(claims(32).empty()) << "The jobs are spoken for until the reply comes.";
}

TEST_F(Planner, AHoldWaitsForTheMoreUrgentSlotAndLeavesJobsForItsTasks) {
  begin(0, 100, true);
  const std::vector<ClaimPtr> sent = claims(4);
  ASSERT_EQ(sent.size(), 2U);
  EXPECT_EQ(sent[0]->rules.holds, 0U);
  answer(sent[1], {0, 96}, {0, 4});
  EXPECT_EQ(starts(4), 0U);
  answer(sent[0], {2, 0}, {0, 0});
  EXPECT_EQ(starts(4), 2U);
  EXPECT_EQ(claims(2).at(0)->shares.at(0).queue, 0U);
  const std::vector<std::string>& holds = sent[1]->parts[0].holds;
  EXPECT_EQ(settled(), (std::vector{holds[3], holds[2]})) << "The latest goes back first.";
}

TEST_F(Planner, ALostReplyPutsBackEveryHoldThatTheClaimNamed) {
  begin(0, 100, false);
  const ClaimPtr claim = claims(1).at(0);
  apply(state_, Failed{claim, true}, Time{});
  claims(0);
  EXPECT_EQ(settled(), (std::vector{claim->parts[1].holds.at(0), claim->parts[0].holds.at(0)}));
}

TEST_F(Planner, AnIdleJobParksAndABusyConsumerAsksNothing) {
  begin(0, 0, false);
  EXPECT_TRUE(claims(0).empty());
  EXPECT_TRUE(last_.to_park.empty());
  EXPECT_TRUE(claims(1).empty());
  EXPECT_EQ(last_.to_park, (Group{0, 1}));
}

}  // namespace
}  // namespace tq::test
