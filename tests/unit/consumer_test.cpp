// The parts of a consumer that need no server: the blame for a command's end, and the tail of its
// stderr.
#include <gtest/gtest.h>

#include <csignal>

#include "jobs/blame.h"
#include "output/stderr_tail.h"

namespace tq::test {
namespace {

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
