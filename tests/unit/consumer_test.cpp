// The parts of a consumer that need no server: the table of holds, the blame for a command's end,
// and the tail of its stderr.
#include <gtest/gtest.h>

#include <csignal>

#include "claims/holds.h"
#include "jobs/blame.h"
#include "output/stderr_tail.h"

namespace tq::test {
namespace {

using claims::Hold;

class Holds : public testing::Test {
 protected:
  Hold& ask(std::uint64_t claim) {
    return table_.add_asked(claim, {{&high_, cat("high", claim)}, {&low_, cat("low", claim)}}, 2);
  }

  // The server has given two tasks of the low queue.
  static Hold& claim(Hold& hold, std::uint64_t order) {
    claims::HoldTable::note_claimed(hold, 1, 2, order);
    hold.batch->tasks = {"a", "b"};
    return hold;
  }

  std::string unsettled() {
    std::string text;
    for (const Hold* hold : table_.unsettled()) {
      text += cat(hold->queue()->name(), ":", hold->key(), ":", hold->handled, " ");
    }
    return text;
  }

  queue::Queue high_{"high"};
  queue::Queue low_{"low"};
  claims::HoldTable table_;
};

TEST_F(Holds, ALostReplyPutsBackEachKeyInItsOwnQueue) {
  table_.put_back(ask(1));
  const std::string text = unsettled();
  EXPECT_TRUE(text == "high:high1:0 low:low1:0 " || text == "low:low1:0 high:high1:0 ") << text;
  EXPECT_EQ(table_.find_asked(1), nullptr);
}

TEST_F(Holds, AreTakenInTheOrderThatTheServerMadeThem) {
  Hold& redirected = ask(1);
  claim(ask(2), 10);
  claim(redirected, 11);
  EXPECT_EQ(table_.next_claimed()->key(), "low2");
}

TEST_F(Holds, ThatWereClaimedAheadGoBackBeforeAnUnfinishedOne) {
  Hold& first = claim(ask(1), 10);
  claim(ask(2), 11);
  claim(ask(3), 12);
  first.stage = Hold::Stage::running;
  table_.end({first.batch, 1});
  EXPECT_EQ(unsettled(), "low:low3:0 low:low2:0 low:low1:1 ");
}

TEST_F(Holds, ThatAreAllDoneLeaveTheOthersAlone) {
  Hold& first = claim(ask(1), 10);
  claim(ask(2), 11);
  first.stage = Hold::Stage::running;
  table_.end({first.batch, 2});
  EXPECT_EQ(unsettled(), "low:low1:2 ");
  EXPECT_EQ(table_.next_claimed()->key(), "low2");
}

TEST(StderrTail, TellsARedrawFromALineEndWhereverAReadEnds) {
  const std::string_view bytes = "error\r\n\r1%\r2%\r\r\nnext\r3%\r";
  output::StderrTail tail;
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    tail.append(bytes.substr(0, cut));
    tail.append(bytes.substr(cut));
    EXPECT_EQ(tail.take(), "error\n2%\n3%") << cut;
  }
}

TEST(StderrTail, IsBoundedButALongLineThatIsRedrawnCostsNothing) {
  const std::string long_line(2 * output::longest_reason, 'x');
  output::StderrTail tail;
  tail.append("error\n" + long_line);
  tail.append("\rshort");
  EXPECT_EQ(tail.take(), "error\nshort");
  tail.append(long_line + "\n" + long_line);
  EXPECT_EQ(tail.take(), long_line.substr(output::longest_reason));
}

TEST(Blame, FallsOnATaskOnlyForItsOwnFailure) {
  using jobs::blame;
  using jobs::StopReason;
  using Outcome = jobs::Blame::Outcome;
  EXPECT_EQ(blame({.status = {.code = 0}, .is_reader_gone = true}).outcome, Outcome::done);
  EXPECT_EQ(blame({.status = {.code = 3}, .is_winding_down = true}).cause, "exit status 3");
  EXPECT_EQ(blame({.status = {.signal = SIGTERM}}).cause, "killed by SIGTERM");
  EXPECT_EQ(blame({{.code = 0}, StopReason::timed_out, 1s}).cause, "timed out after 1s");
  EXPECT_TRUE(blame({{.code = 65}}).is_permanent);
  for (const jobs::CommandEnd& end :
       std::vector<jobs::CommandEnd>{{{.code = 0}, StopReason::interrupted},
                                     {.status = {.code = 143}, .is_winding_down = true},
                                     {.status = {.code = 1}, .is_reader_gone = true},
                                     {.status = {.code = 0}, .is_output_lost = true}}) {
    EXPECT_EQ(blame(end).outcome, Outcome::put_back);
  }
}

}  // namespace
}  // namespace tq::test
