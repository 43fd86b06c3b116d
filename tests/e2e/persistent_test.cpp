#include "support/shell.h"

namespace tq::test {
namespace {

std::string worker(const std::string& options, const std::string& each_task) {
  return cat("tq watch q --persistent ", options, " -- sh -c 'while read -r t; do ", each_task,
             "; done'");
}

TEST_P(Anywhere, AWorkerStartsOnceAndAnswersEachTask) {
  for (const std::string options :
       {"--drain", "--drain --batch 100", "-n 500 --batch 7 --at-most-once"}) {
    prints("seq 500 | tq push q; " + worker(options, "echo $t $$ >>log; echo ok >&3") +
               "; cut -d' ' -f1 log; cut -d' ' -f2 log | uniq | wc -l; rm log",
           sequence(1, 500) + "1\n");
  }
  prints("seq 500 | tq push q; " + worker("--drain -j 3 --batch 10", "echo $t; echo ok >&3") +
             " | sort -n",
         sequence(1, 500));
  EXPECT_EQ(keys(), "");
}

TEST_P(Anywhere, AnyOtherAnswerIsTheReason) {
  fails(
      "seq 5 | tq push q; " + worker("--drain --batch 5 --retries 1 --backoff 1ms",
                                     R"([ $t = 3 ] && echo "no luck" >&3 || printf "ok\r\n" >&3)"),
      1, "no luck");
  prints("tq peek --failed q | cut -f3-", "2 attempts\tno luck\t3\n");
}

TEST_F(Standalone, AWorkerThatDiesMidBatchFailsOneTaskAndIsRestarted) {
  const Result result =
      sh("seq 10 | tq push q; " +
         worker("--drain --batch 10",
                "[ $t != 4 ] || { echo boom >&2; exit 9; }; echo $t; echo ok >&3"));
  expect(result, 1, "restarting");
  EXPECT_EQ(result.out, sequence(1, 3) + sequence(5, 10));
  prints("tq peek --failed q | cut -f4-",
         "exit status 9, with no answer on descriptor 3\\nboom\t4\n");
}

TEST_F(Standalone, AQuickWorkerIsStillGivenTheMostUrgentTaskNext) {
  const std::string each = "echo $t; [ $t != 900 ] || tq push $URGENT urgent; echo ok >&3";
  for (const std::string& script : {"URGENT='--front q' " + worker("--drain", each),
                                    "URGENT=q " + worker("--drain low", each)}) {
    const std::string queue = contains(script, "low") ? "low" : "q";
    prints(cat("seq 1000 | tq push ", queue, "; ", script),
           sequence(1, 900) + "urgent\n" + sequence(901, 1000));
  }
}

TEST_F(Standalone, AWorkerMayRetireBetweenTasks) {
  prints("seq 20 | tq push q; " + worker("--drain --batch 3", "echo $t; echo ok >&3; exit 0"),
         sequence(1, 20));
  prints("seq 300 | tq push q; " + worker("--drain -j 4", "echo $t; echo ok >&3; exit 0") +
             " | sort -n; counts q",
         sequence(1, 300) + "0 0 0 0\n");
}

TEST_F(Standalone, AtMostOnceReturnsUnreadTasksAndCountsDroppedOnesAsFailed) {
  const std::string options = "--drain --at-most-once --batch 100";
  prints("seq 100 | tq push q; " +
             worker(options, "echo $t; echo ok >&3; [ $((t % 10)) != 0 ] || exit 0"),
         sequence(1, 100));
  // This worker reads all that it is given, and answers only the first.
  const Result result = sh("seq 100 | tq push q; tq watch q --persistent " + options +
                           " -- sh -c 'head -n 1 | grep . && echo ok >&3'");
  expect(result, 1);
  EXPECT_GT(occurrences(result.err, "; dropped"), 0U);
  EXPECT_EQ(occurrences(result.err, "; dropped") + lines_of(result.out).size(), 100U);
}

TEST_F(Standalone, AnAnswerOfExit65SkipsTheRetries) {
  fails("tq push q 65 650; " +
            worker("--drain --retries 1 --backoff 0", "echo exit $t: no such user >&3"),
        1, "");
  prints("tq peek --failed q | cut -f3,5", "1 attempt\t65\n2 attempts\t650\n");
}

TEST_F(Standalone, AWorkerThatNeverAnswersIsPointedOut) {
  fails("tq push q a; " + worker("--drain --task-timeout 500ms", "echo ok"), 1,
        "timed out after 500ms, with no answer on descriptor 3");
  const auto watch = start("tq push q b; exec " + worker("--grace 0", "echo ok"));
  comes_to_log(*watch, "must write a line to descriptor 3");
  expect(watch->stop(SIGTERM), 0);
  prints("counts q", "1 0 0 1\n");
}

TEST_F(Standalone, AWorkerThatTimesOutInTheMiddleOfALineFailsOnlyThatTask) {
  fails(R"sh(tq push q good slow
    timeout 20 tq watch q --drain --persistent -j 2 --batch 2 --task-timeout 2s -- sh -c '
      while read t; do printf $t; [ $t = good ] || sleep 1000; echo; echo ok >&3; done' | cat)sh",
        1, "at 'slow' failed: timed out");
  prints("counts q", "0 0 0 1\n");
}

TEST_F(Standalone, AWorkerThatAnswersTooMuchLosesNothing) {
  for (const std::string options : {"--drain", "--drain --batch 10"}) {
    fails("seq 100 | tq push q; " + worker(options, "echo $t >>log; echo ok >&3; echo ok >&3"), 2,
          "exactly one line");
    prints("{ cat log; tq pop -a q || true; } | sort -nu; rm log", sequence(1, 100));
  }
  fails("seq 100 | tq push q; tq watch q --persistent --grace 100ms -- sh -c 'yes ok >&3'", 2,
        "exactly one line");
  prints("tq pop -a q", sequence(1, 100));
}

TEST_F(Standalone, AWorkerThatNeverReadsFailsNoTask) {
  fails("seq 3 | tq push q; tq watch q --persistent -- false", 2, "without reading a task");
  fails("tq watch q --persistent --task-timeout 50ms -- sleep 1000", 2,
        "without reading a task (timed out after 50ms)");
  prints("tq pop -a q", sequence(1, 3));
}

TEST_F(Standalone, WhatAWorkerDoesAfterItsLastTaskIsReported) {
  const auto ending_with = [](const std::string& end, const std::string& options = "") {
    return cat("tq push q a; tq watch q --drain --persistent ", options,
               " -- sh -c 'while read t; do echo ok >&3; done; ", end, "'");
  };
  fails(ending_with("exit 9"), 0, "ended (exit status 9) after its last task");
  fails(ending_with("sleep 1000", "--grace 500ms"), 0, "was stopped before it had exited");
  fails(ending_with("echo surplus >&3"), 2, "'surplus', to no task");
  EXPECT_FALSE(contains(sh(ending_with("true")).err, "after its last task"));
}

TEST_F(Standalone, AWorkerGetsTasksInTheChosenFormat) {
  out("tq push q a $'b\\nc' d");
  const Result result = sh(worker("--drain --batch 3", "echo $t; echo ok >&3"));
  expect(result, 1, "use -0 or --json");
  EXPECT_EQ(result.out, "a\nd\n");
  prints("tq requeue q; " + worker("--drain --json", R"(printf "%s\n" "$t"; echo ok >&3)"),
         "{\"queue\":\"q\",\"task\":\"b\\nc\"}\n");
}

TEST_F(Standalone, ABatchMayBeLargerThanThePipes) {
  prints(
      R"(seq -f '%01000.0f' 3000 | tq push q; tq watch q --drain --persistent --batch 3000 -- sh -c 'sed -u s/.*/ok/ >&3'; counts q)",
      "0 0 0 0\n");
}

}  // namespace
}  // namespace tq::test
