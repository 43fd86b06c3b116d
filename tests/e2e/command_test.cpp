// watch with a command for each task: supervision, retries and leases.
#include "support/shell.h"

namespace tq::test {
namespace {

TEST_P(Anywhere, ACommandGetsItsTaskThreeWays) {
  prints(
      R"(tq push q 'a b'; tq watch q -n 1 -- sh -c 'echo "$(cat)|$1|$TQ_TASK|$TQ_QUEUE|$TQ_ATTEMPT"' sh {})",
      "a b|a b|a b|q|1\n");
  prints("tq push q a; tq watch q -n 1 --no-replace -- echo {} x{}", "{} x{}\n");
  EXPECT_EQ(keys(), "");
}

TEST_F(Standalone, ATaskStaysText) {
  out(R"(tq push q '$(touch x); rm y' $'\e]0;title\a\nforged'; touch y)");
  const Result result =
      sh(R"(tq watch q -v --drain -- sh -c 'printf "%s|%s\n" "$1" "$TQ_TASK"' sh {})");
  EXPECT_TRUE(result.out.starts_with("$(touch x); rm y|$(touch x); rm y\n"));
  EXPECT_EQ(result.err,
            "tq: q: done '$(touch x); rm y'\ntq: q: done '\\x1b]0;title\\x07\\nforged'\n");
  prints("ls", "y\n");
}

TEST_P(Anywhere, AFailedTaskIsKeptWithItsReason) {
  out(R"(printf 'a\0\xff' | tq push q --file -)");
  fails("tq watch q --drain -- sh -c 'seq 1000 >&2; exit 7'", 1, "exit status 7; kept as failed");
  const std::string record = out("tq peek --failed --json q");
  for (const char* part :
       {R"("task_base64":"YQD/")", R"("attempts":1)", R"("reason":"exit status 7\n)",
        R"(999\n1000")", R"("consumer":")", R"("failed_at":"20)"}) {
    EXPECT_TRUE(contains(record, part)) << part << " in " << record;
  }
  EXPECT_FALSE(contains(record, "\\n700\\n"));
}

TEST_P(Anywhere, IdenticalTasksHaveTheirOwnAttempts) {
  prints(
      "tq push q a a a; tq watch q --drain --retries 1 --backoff 20ms -- sh -c '[ $TQ_ATTEMPT = 2 "
      "] && echo $TQ_ATTEMPT'",
      "2\n2\n2\n");
  prints("tq push q a; tq watch q -n 1 -- printenv TQ_ATTEMPT", "1\n");
  EXPECT_EQ(keys(), "");
}

TEST_F(Standalone, RetriesBackOffAndRunOut) {
  const Time began = now();
  const Result result =
      sh("tq push q a; tq watch q --drain --retries 3 --backoff 50ms -- sh -c 'echo $TQ_ATTEMPT; "
         "exit 1'");
  EXPECT_GE(now() - began, 350ms);
  EXPECT_EQ(result.out, sequence(1, 4));
  expect(result, 1, "attempt 4 at 'a' failed");
  fails("tq push r a; tq watch r --drain --retries 3 -- sh -c 'exit 65'", 1,
        "attempt 1 at 'a' failed: exit status 65; kept");
}

TEST_F(Standalone, AtMostOnceDropsAFailure) {
  fails("tq push q a; tq watch q --drain --at-most-once -- false", 1, "dropped");
  prints("redis dbsize", "0\n");
}

TEST_P(Anywhere, JobsRunSideBySide) {
  prints(
      "seq 4 | tq push q; tq watch q -j 4 -n 4 -- sh -c 'touch $TQ_TASK; until [ $(ls | wc -l) = 4 "
      "]; do sleep 0.01; done'; ls",
      sequence(1, 4));
  prints("seq 50 | tq push q; tq watch q -j 8 -n 20 -- true; tq pop -a q", sequence(21, 50));
}

TEST_F(Standalone, ACommandThatCannotStartTakesNoTask) {
  out(R"(tq push q a b; touch plain; printf '#!/bin/sh\r\n' >crlf; echo true >bare; chmod +x crlf bare)");
  const std::string watch = "env -i TQ_URL=$TQ_URL $(command -v tq) watch q -- ";
  fails(watch + "no-such-command", 2, "No such file");
  fails(watch + "./plain", 2, "chmod +x");
  fails(watch + "./crlf", 2, "CRLF");
  fails(watch + "./bare", 2, "#!/bin/sh");
  fails(watch + "'echo hello'", 2, "no shell");
  fails(watch + "sh -c 'echo {}'", 2, R"(sh -c 'echo "$1"' sh {})");
  prints("redis lrange q 0 -1; counts q", "b\na\n2 0 0 0\n");
  prints("env -i TQ_URL=$TQ_URL $(command -v tq) watch q --drain -- cat", "ab");
}

TEST_P(Anywhere, ALargeTaskFailsOnlyAsAnArgument) {
  out("yes | head -c 5M >big; tq push q --file big --file big --file big; tq push q small");
  out("tq watch q -n 1 -- cat | cmp - big; TQ_TASK=stale tq watch q -n 1 -- sh -c '[ -z "
      "${TQ_TASK+set} ]'");
  const Result result = sh("tq watch q --drain --retries 5 -- echo {}");
  expect(result, 1, "too long for an argument");
  EXPECT_EQ(result.out, "small\n");
  out("tq peek --failed --raw q | cmp - big");
}

TEST_F(Standalone, ACommandStartsClean) {
  const std::string signals = "grep -E 'Sig(Blk|Ign)' /proc/self/status";
  for (const std::string ignore : {"", "trap '' INT QUIT PIPE HUP; "}) {
    prints(ignore + "tq push q a; tq watch q -n 1 -- " + signals, out(ignore + signals));
  }
  prints("tq push q a; trap '' CHLD; exec tq watch q -n 1 -- echo {}", "a\n");
  prints("tq push q a; tq watch q -n 1 -- ls /proc/self/fd 7</dev/null", "0\n1\n2\n3\n");
  prints("tq push q a; tq watch q -n 1 -- sh -c 'cut -d\" \" -f5 /proc/$$/stat | grep -cx $$'",
         "1\n");
}

TEST_F(Standalone, ATimeoutEndsTheWholeGroup) {
  const auto watch = start(
      R"(tq push q a; exec tq watch q --task-timeout 1s -- sh -c 'sh -c "trap \"\" TERM; echo \$\$ >pid; exec sleep 1000" & wait')");
  const pid_t grandchild = pid_in("pid");
  comes_to_log(*watch, "timed out after 1s");
  EXPECT_FALSE(exists(grandchild));
  comes_to_print("counts q", "0 0 0 1\n");
}

TEST_F(Standalone, ABackgroundChildDoesNotHoldUpItsTask) {
  const auto watch = start("tq push q a; exec tq watch q -- sh -c 'sleep 1000 & echo $! >pid'");
  const pid_t orphan = pid_in("pid");
  comes_to_print("counts q", "0 0 0 0\n");
  kill(orphan, SIGKILL);
  EXPECT_TRUE(eventually([&] { return !exists(orphan); }));
}

TEST_P(Anywhere, AKilledConsumerTakesItsCommandsAlongAndLosesNothing) {
  const auto watch = start(
      "tq push q a; exec tq watch q --lease 500ms -- sh -c 'sleep 1000 & echo $! >pid; wait'");
  const pid_t grandchild = pid_in("pid");
  watch->stop(SIGKILL);
  EXPECT_TRUE(eventually([&] { return !exists(grandchild, false); }));
  prints("tq watch q --drain -- sh -c 'echo $TQ_TASK $TQ_ATTEMPT'", "a 2\n");
  comes_to_print("tq pop q; redis exists tq:consumers:{q}:q", "0\n");
  EXPECT_EQ(keys(), "");
}

TEST_F(Standalone, ByDefaultAKilledConsumersTaskStartsElsewhereWithinTwentySeconds) {
  const auto doomed = start("tq push q a; exec tq watch q -- sleep 1000");
  comes_to_print("counts q", "0 1 0 0\n");
  doomed->stop(SIGKILL);
  prints("tq pop -t 20s q", "a\n");
}

TEST_P(Anywhere, ATaskLongerThanItsLeaseRunsOnce) {
  prints(
      "tq push q a; for i in 1 2; do tq watch q --lease 1s -t 4.5s -- sh -c 'echo ran; sleep 4; "
      "kill -TERM $PPID' & done; wait",
      "ran\n");
}

TEST_F(Standalone, AStalledLogDoesNotCostTheLease) {
  const auto watch = start(
      "tq push q a; mkfifo log; exec 5<>log; exec tq watch q --lease 500ms -- sh -c 'head -c 1M "
      "/dev/zero >&2' 2>&5");
  comes_to_print("counts q", "0 1 0 0\n");
  fails("tq pop -t 1.5s q", 1, "");
}

TEST_F(Standalone, ADeadConsumersTasksReturnInOrder) {
  const auto watch = start("exec tq watch q -j 3 --lease 2s -- sleep 1000");
  out("for task in 1 2 3; do sleep 0.1; tq push q $task; done");
  comes_to_print("counts q", "0 3 0 0\n");
  watch->stop(SIGKILL);
  const auto releaser = start("exec tq watch --release-only --lease 1s q");
  comes_to_print("tq peek q", sequence(1, 3));
}

TEST_F(Standalone, ATaskThatTheServerForgotIsStillFinished) {
  const auto watch = start("tq push q a; mkfifo go; exec tq watch q -n 1 --lease 300ms -- cat go");
  comes_to_print("counts q", "0 1 0 0\n");
  comes_to_print("redis flushall", "OK\n");
  comes_to_print("tq stats --field consumers q", "1\n");
  out("echo finished >go");
  const Result result = watch->wait();
  EXPECT_EQ(result.out + result.err, "finished\n");
}

TEST_F(Standalone, DrainDoesNotWaitForALivingConsumer) {
  const auto watch = start("tq push q a; exec tq watch q -- sleep 1000");
  comes_to_print("counts q", "0 1 0 0\n");
  prints("tq push q b; tq watch q --drain; counts q", "b\n0 1 0 0\n");
}

TEST_P(Anywhere, AStoppedConsumerCannotSettleAnothersClaim) {
  const auto first = start(
      "tq push q a; exec tq watch q --lease 500ms -- sh -c 'echo $$ >first; exec sleep 1000'");
  const pid_t command = pid_in("first");
  first->signal(SIGSTOP);
  const auto second = start("exec tq watch q -- sh -c 'echo $$ >second; exec sleep 1000'");
  const pid_t other = pid_in("second");
  first->signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return !exists(command); }));
  expect(first->stop(SIGTERM), 0, "lease ran out");
  EXPECT_TRUE(exists(other));
  prints("counts q", "0 1 0 0\n");
}

TEST_P(Anywhere, ATaskThatKillsThreeConsumersFails) {
  out("tq push q poison good");
  const std::string watch =
      "tq watch q --drain --lease 200ms -- sh -c '[ $TQ_TASK = good ] || kill -KILL $PPID; echo "
      "$TQ_TASK >>ran'";
  for (int death = 0; death < 3; ++death) fails(watch, 128 + SIGKILL, "");
  fails(watch, 1, "three consumers have died");
  prints("grep good ran; tq peek --failed q | cut -f3-",
         "good\n3 attempts\t3 consumers died while running it\tpoison\n");
}

TEST_P(Anywhere, ASignalLetsRunningTasksFinish) {
  const auto watch = start("tq push q a b; mkfifo go; exec tq watch q -- cat go");
  comes_to_print("counts q", "1 1 0 0\n");
  watch->signal(SIGTERM);
  comes_to_log(*watch, "stopping");
  out("echo >go");
  expect(watch->wait(), 0);
  prints("redis lrange q 0 -1", "b\n");
  EXPECT_EQ(keys(), "q\n");
}

TEST_F(Standalone, TheGraceOrASecondSignalPutsTasksBack) {
  out("tq push q a b c");
  const std::string command = R"( -- sh -c 'trap "exit 0" TERM; sleep 1000 & wait')";
  const auto graceful = start("exec tq watch q --grace 100ms" + command);
  comes_to_print("counts q", "2 1 0 0\n");
  expect(graceful->stop(SIGTERM), 0);
  const auto hurried = start("exec tq watch q --grace 1h" + command);
  comes_to_print("counts q", "2 1 0 0\n");
  hurried->signal(SIGINT);
  comes_to_log(*hurried, "stopping");
  await("the exit", [&] {
    hurried->signal(SIGINT);
    return !hurried->is_running();
  });
  expect(hurried->wait(), 128 + SIGINT);
  prints("tq watch q --drain -- sh -c 'echo $TQ_TASK $TQ_ATTEMPT'", "a 1\nb 1\nc 1\n");
}

TEST_F(Standalone, SignallingEveryProcessCountsNoAttempt) {
  const auto watch = start("tq push q a; exec tq watch q -- sh -c 'echo $$ >pid; exec sleep 1000'");
  kill(pid_in("pid"), SIGTERM);
  expect(watch->stop(SIGTERM), 0);
  prints("counts q; tq watch q -n 1 -- printenv TQ_ATTEMPT", "1 0 0 0\n1\n");
  fails("tq push q a; tq watch q -n 1 -- sh -c 'kill -TERM $$'", 1, "killed by SIGTERM");
}

TEST_F(Standalone, OrphansAreReapedAsPidOne) {
  const std::string isolated = "unshare --user --map-root-user --pid --fork --mount-proc ";
  if (sh(isolated + "true").status != 0) GTEST_SKIP() << "this user may not make namespaces";
  prints(
      "tq push q a b; " + isolated +
          R"(tq watch q --drain -- sh -c 'echo $PPID; (sleep 0.01 & echo $! >pid); while [ -e /proc/$(cat pid) ]; do sleep 0.01; done')",
      "1\n1\n");
}

}  // namespace
}  // namespace tq::test
