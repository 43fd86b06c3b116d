// watch with a command for each task: supervision, retries and leases.
#include "support/shell.h"

namespace tq::test {
namespace {

TEST_P(Anywhere, ACommandGetsItsTaskAsAnArgumentOrOnStdin) {
  const std::string show =
      R"(tq push q 'a b'; tq watch q -n 1 -- sh -c 'echo "$(cat)|$1|$TQ_TASK|$TQ_QUEUE|$TQ_ATTEMPT|$TQ_SLOT"' sh)";
  prints(show, "a b||a b|q|1|1\n");
  prints("echo typed | { " + show + " {}; }", "|a b|a b|q|1|1\n");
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
  prints("counts q", "0 0 0 0\n");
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
  fails(watch + "sh -c 'echo {}'", 2, R"(sh -c 'echo "$1"' -- {})");
  prints("redis lrange q 0 -1; counts q", "b\na\n2 0 0 0\n");
  prints("env -i TQ_URL=$TQ_URL $(command -v tq) watch q --drain -- cat", "ab");
}

TEST_P(Anywhere, ALargeTaskFailsOnlyAsAnArgument) {
  out("head -c 5M <(yes) >big; tq push q --file big --file big --file big; tq push q small");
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
    prints(cat(ignore, "tq push q a; tq watch q -n 1 -- ", signals), out(ignore + signals));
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
  comes_to_print("tq stats --field consumers q", "0\n");
  prints("tq pop q || [ $? = 1 ]; redis exists tq:consumers:{q}:q", "0\n");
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
  prints("redis flushall", "OK\n");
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
  fails(watch, 1, "3 consumers have died");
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

TEST_F(Standalone, WatchStopsWhenTheReaderOfItsCommandsHasGone) {
  const std::string worker =
      R"(--persistent -- sh -c 'while read t; do echo $t; echo ok >&3; done')";
  for (const std::string& command :
       Words{"-- echo {}", "-j 4 -- echo {}", "--group -- echo {}", worker}) {
    out("tq purge -y q; seq 200000 | tq push q; tq watch q --drain " + command + " | head -n 1");
    prints("tq stats q --field failed; tq stats q --field running; redis exists q", "0\n0\n1\n");
  }
}

TEST_F(Standalone, JobsUseTheHardLimitOnFilesAndCommandsKeepTheSoftOne) {
  prints(R"sh(
    seq 60 | tq push q; mkdir started; ulimit -Sn 50
    tq watch q --drain -j 60 -- sh -c '
      touch started/$TQ_SLOT; until [ $(ls started | wc -l) = 60 ]; do sleep 0.2; done; ulimit -n' | uniq -c | xargs
  )sh",
         "60 50\n");
  const Result result =
      sh("seq 100 | tq push q; ulimit -n 64; tq watch q --drain -j 100 -- echo {} | sort -n");
  expect(result, 0, "the limit on open files is 64");
  EXPECT_EQ(result.out, sequence(1, 100));
}

TEST_F(Standalone, FewerJobsRunWhileProcessesCannotBeStarted) {
  // The limit on processes does not bind root, and counts all processes of any other user.
  if (geteuid() != 0) GTEST_SKIP() << "only root can become a user who has no processes";
  set("LSAN_OPTIONS", "detect_leaks=0");
  const Result result = sh(R"sh(
    seq 20 | tq push q; cp $(command -v tq) .; chmod a+rx . tq
    setpriv --reuid $((3000000 + $$)) prlimit --nproc=12 ./tq watch q --drain -j 20 -- sleep 0.2
  )sh");
  expect(result, 0);
  EXPECT_EQ(occurrences(result.err, "running fewer jobs"), 1U) << result.err;
  prints("counts q; redis hget 'tq:counters:{q}:q' done", "0 0 0 0\n20\n");
}

TEST_F(Standalone, AFailureIsStoredEvenIfTheServerHasLostItsData) {
  for (const std::string lease : {"1h", "300ms"}) {
    const auto watch =
        start("tq push q a; mkfifo go; exec tq watch q --retries 1 --backoff 1h --lease " + lease +
              " -- grep x go");
    comes_to_print("counts q", "0 1 0 0\n");
    out("redis flushall; : >go; rm go");
    comes_to_log(*watch, "retry in");
    comes_to_print("tq peek --delayed q | cut -f3-", "1 attempt\texit status 1\ta\n");
    out("redis flushall");
  }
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
