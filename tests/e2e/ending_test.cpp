// How a consumer ends, and what its exit status then tells a script.
#include <set>

#include "base/backoff.h"
#include "support/shell.h"

namespace tq::test {
namespace {

TEST_F(Standalone, SigtermEndsAnUnfinishedRunByThatSignal) {
  out("tq push q a b");
  for (const std::string end : {"--drain", "-n 2"}) {
    const auto watch = start("exec tq watch q --grace 0 " + end + " -- sleep 1000");
    comes_to_print("counts q", "1 1 0 0\n");
    expect(watch->stop(SIGTERM), 128 + SIGTERM, "stopped and put back 1 task");
    prints("counts q", "2 0 0 0\n");
  }
}

TEST_F(Standalone, ACountThatIsReachedDuringTheGraceEndsAsUsual) {
  out("tq push q 0 1; mkfifo go");
  for (const int status : {0, 1}) {
    const auto watch = start("exec tq watch q -n 1 -- sh -c 'cat go; exit $TQ_TASK'");
    comes_to_print("tq stats q --field running", "1\n");
    watch->signal(SIGTERM);
    comes_to_log(*watch, "stopping");
    out(": >go");
    expect(watch->wait(), status);
  }
}

TEST_P(Anywhere, ADrainThatLeavesTasksInAPausedQueueFails) {
  out("tq push held a; tq pause held");
  for (const std::string drain : {"watch --drain", "pop --all"}) {
    const Result result = sh("tq push open b; tq " + drain + " held open");
    expect(result, 1, "held is paused");
    EXPECT_EQ(result.out, "b\n");
  }
  prints("tq push open c; tq watch --drain -n 1 held open", "c\n");
  prints("tq watch --drain --release-only held; counts held", "1 0 0 0\n");
  prints("tq purge -y held; tq watch --drain held; counts held", "0 0 0 0\n");
}

TEST_F(Standalone, ADrainThatLeavesARetryInAPausedQueueFails) {
  fails("tq push q a; tq watch q --drain --retries 1 --backoff 1h -- sh -c 'tq pause q; false'", 1,
        "q is paused");
  prints("counts q", "0 0 1 0\n");
}

TEST_F(Standalone, AGraceThatIsGivenIsTheTimeToTidyUpAfterATimeout) {
  write_file(path("work"), "trap 'sleep 3; echo tidied; exit' TERM; sleep 1000 & wait");
  const Result result = sh("tq push q a; tq watch q -n 1 --task-timeout 1s --grace 1m -- sh work");
  expect(result, 1, "timed out");
  EXPECT_EQ(result.out, "tidied\n");
}

TEST_F(Standalone, TheTimeToTidyUpDoesNotHoldUpAShutdown) {
  write_file(path("work"), "trap 'echo $$ >pid' TERM; while :; do sleep 1000 & wait; done");
  const auto watch = start("tq push q a; exec tq watch q --task-timeout 1s --grace 1h -- sh work");
  const pid_t command = pid_in("pid");
  watch->signal(SIGTERM);
  comes_to_log(*watch, "stopping");
  await("the exit", [&] {
    watch->signal(SIGTERM);
    return !watch->is_running();
  });
  EXPECT_FALSE(exists(command));
  prints("counts q", "0 0 0 1\n");
}

TEST_F(Standalone, AFullDiskFailsNoTaskWhenCommandsWriteToItThemselves) {
  const std::string isolated = "unshare --user --map-root-user --mount ";
  if (sh("mkdir disk; " + isolated + "mount -t tmpfs none disk").status != 0) {
    GTEST_SKIP() << "this user may not mount a file system";
  }
  write_file(path("run"), R"(mount -t tmpfs -o size=64k none disk && exec "$@" >disk/out)");
  write_file(path("worker"), "while read t; do head -c 1M /dev/zero || echo no >&3; done");
  out("tq push q a b");
  for (const char* command : {"-- head -c 1M /dev/zero", "--persistent -- sh worker"}) {
    fails(cat(isolated, "sh run tq watch q --drain ", command), 4, "its disk is full");
    prints("counts q", "2 0 0 0\n");
  }
}

TEST_F(Standalone, ABackoffOfMoreThanAnHourIsNotCut) {
  const auto watch = start("tq push q a; exec tq watch q --retries 1 --backoff 8h -- false");
  comes_to_log(*watch, "retry in");
  EXPECT_TRUE(contains(watch->err(), "retry in 8h") || contains(watch->err(), "retry in 9h") ||
              contains(watch->err(), "retry in 10h"))
      << watch->err();
}

TEST(Backoff, TheLongestPauseHasItsRandomPartToo) {
  std::set<Duration> pauses;
  for (std::uint64_t earlier = 20; earlier < 120; ++earlier) {
    pauses.insert(Backoff(1s, 1h).after(earlier));
  }
  EXPECT_GT(pauses.size(), 50U);
  EXPECT_GE(*pauses.begin(), 1h);
  EXPECT_LE(*pauses.rbegin(), 75min);
}

TEST_F(Standalone, ADrainThatTimesOutBeforeARetryHasNotSucceeded) {
  fails("tq push q a; tq watch q --drain -t 200ms --retries 1 --backoff 1h -- false", 1,
        "a retry is still pending");
  out("tq watch q -t 200ms -- false");
}

TEST_F(Standalone, ARequestToRetryWithNoDurationSaysWhyItFailed) {
  fails("tq push q a; tq watch q --drain -- sh -c 'echo retry after Mon, >&2; exit 75'", 1,
        "exit status 75, with no duration");
}

TEST_F(Standalone, ASettlementThatEndsInAnErrorIsNotTakenForALossOfData) {
  // The second attempt damages a key that the server touches only after it has ended the hold.
  out(R"(tq push q a; tq watch q --drain --retries 1 --backoff 1ms --no-replace -- sh -c '
             [ $TQ_ATTEMPT = 1 ] || redis-cli $REDIS_CLI set "tq:history:{q}:q" damaged; exit 1' || true)");
  prints("redis zcard 'tq:failed:{q}:q'", "1\n");
}

}  // namespace
}  // namespace tq::test
