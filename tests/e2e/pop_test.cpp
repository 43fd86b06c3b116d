// pop, and watch when it prints.
#include <algorithm>

#include "support/shell.h"

namespace tq::test {
namespace {

const Words modes{"", " --at-most-once "};

TEST_P(Anywhere, QueuesAreServedLeftToRight) {
  for (const std::string& mode : modes) {
    out("tq push c 5 6; tq push b 3 4; tq push a 1 2");
    prints("tq pop a b c" + mode, "1\n");
    prints("tq pop -n 2 --with-queue a b c" + mode, "a\t2\nb\t3\n");
    prints("tq pop --all a b c" + mode, "4\n5\n6\n");
    const Result empty = sh("tq pop a b c" + mode);
    EXPECT_EQ(empty.status, 1);
    EXPECT_EQ(empty.out + empty.err + keys(), "");
  }
}

TEST_P(Anywhere, ACountIsExactInBulk) {
  for (const std::string& mode : modes) {
    out("seq 20000 | tq push a; seq 20001 30000 | tq push b");
    prints("tq pop -n 12345 a" + mode, sequence(1, 12345));
    prints("tq pop -n 10000 a b" + mode + "| cat", sequence(12346, 22345));
    prints("tq pop -a a b" + mode, sequence(22346, 30000));
  }
}

TEST_P(Anywhere, OddNamesAreQueuesToo) {
  for (const std::string name :
       {"'a b'", "'{x}y'", "'{}'", "'a}b'", "'a{b'", "é", "$'a\\nb'", "++", "'[1,2]'", "7"}) {
    prints(cat("tq push ", name, " a; tq push --delay 1ms ", name, " b; tq watch -n 2 ", name),
           "a\nb\n");
  }
  prints("tq stats --json", "{\"queues\":[]}\n");
}

TEST_P(Anywhere, PopWaitsForTheFirstTask) {
  for (const std::string& mode : modes) {
    fails("tq pop -t 50ms a b" + mode, 1, "");
    const auto pop = start("tq pop --wait --all a b" + mode);
    await_blocked(1);
    out("tq push b 1 2");
    EXPECT_EQ(pop->wait().out, "1\n2\n");
    EXPECT_EQ(keys(), "");
  }
}

TEST_F(Standalone, JsonCarriesAnyTask) {
  prints(R"(tq push q $'a"\n' $'\xff'; tq pop -a --json q)",
         "{\"queue\":\"q\",\"task\":\"a\\\"\\n\"}\n{\"queue\":\"q\",\"task_base64\":\"/w==\"}\n");
}

TEST_P(Anywhere, ATaskNeverPassesAsTwo) {
  for (const std::string& mode : modes) {
    out("seq 3000 | tq push q; tq push q $'x\\ny'; seq 9000 | tq push q");
    const Result result = sh("tq pop -a q" + mode);
    expect(result, 4, "use -0 or --json");
    EXPECT_EQ(result.out, sequence(1, 3000));
    prints("tq pop q; tq pop -a q", "x\ny\n" + sequence(1, 9000));
  }
}

TEST_P(Anywhere, UnwritableOutputLosesNothing) {
  for (const std::string& mode : modes) {
    out("seq 100 | tq push q; rm -f pipe; mkfifo pipe");
    fails("tq pop -a q >/dev/full" + mode, 4, "No space left");
    fails("tq pop -a q >&-" + mode, 4, "cannot write");
    fails("exec 5<>pipe 6>pipe 5<&-; tq pop -a q >&6" + mode, 1, "");
    prints("tq pop -a q", sequence(1, 100));
  }
}

TEST_F(Standalone, AFileThatFillsUpKeepsTheRestQueued) {
  fails("seq 100000 199999 | tq push q; ulimit -f 100; tq pop -a q >part", 4, "too large");
  prints("test -s part; tq pop -a q >>part; cat part", sequence(100000, 199999));
  fails("seq 100000 199999 | tq push q; ulimit -f 100; tq peek -a q >shown", 4, "too large");
  prints("test -s shown; grep -c '^......$' shown", out("wc -l <shown"));
  EXPECT_TRUE(file("shown").ends_with('\n'));
}

TEST_P(Anywhere, HeadTakesExactlyWhatItPrints) {
  for (const std::string& mode : modes) {
    out("seq 1000 | tq push q");
    prints("tq watch q" + mode + "| head -n 5", sequence(1, 5));
    prints("tq pop --all q" + mode + "| head -n 5", sequence(6, 10));
    prints("redis llen q; tq pop -n 989 q", "990\n" + sequence(11, 999));
    prints("tq watch q" + mode + "| head -n 1", "1000\n");
    EXPECT_EQ(keys(), "");
  }
}

TEST_P(Anywhere, AnUrgentTaskOvertakesAllButOne) {
  const std::string handle =
      R"(echo $t; [ $t != 300 ] || tq push high urgent; [ $t != urgent ] || exit 0)";
  for (const std::string& consumer :
       {"tq watch high low | while read t; do " + handle + "; done",
        "tq watch --at-most-once high low | while read t; do " + handle + "; done",
        "tq watch high low -n 302 -- sh -c 't=$TQ_TASK; " + handle + "'"}) {
    const Words seen =
        lines_of(out("redis del low >/dev/null; seq 5000 | tq push low; " + consumer));
    EXPECT_LE(std::ranges::find(seen, "urgent") - seen.begin(), 301) << consumer;
    EXPECT_EQ(std::ranges::count(seen, "urgent"), 1) << consumer;
  }
}

TEST_P(Anywhere, AShortTaskReachesThePipeAtOnce) {
  const auto watch = start("tq watch q | cat");
  // The consumer's look every 5 s could find one of these tasks in time, but not all of them.
  for (int task = 1; task <= 20; ++task) {
    await_blocked(1);
    out(cat("tq push q ", task));
    ASSERT_TRUE(eventually([&] { return watch->out() == sequence(1, task); }, 3s));
  }
}

TEST_F(Standalone, TwoConsumersShareOnePipe) {
  prints("seq 20000 | tq push q; { tq watch --drain q & tq pop -a q; wait; } | sort -n",
         sequence(1, 20000));
}

TEST_F(Standalone, ATaskLargerThanThePipeIsWholeOrQueued) {
  out("head -c 5M /dev/urandom >big; tq push q --file big");
  fails("tq pop --raw q | head -c 100 >/dev/null", 1, "");
  prints("counts q", "1 0 0 0\n");
  prints("tq pop --raw q | cmp - big; counts q", "0 0 0 0\n");
}

TEST_F(Standalone, AParentMayWaitForPopBeforeItReads) {
  prints("tq push q a b; mkfifo pipe; exec 5<>pipe; tq pop q >&5; tq pop q >&5; head -n 2 <&5",
         "a\nb\n");
  comes_to_print("counts q", "0 0 0 0\n");
}

TEST_F(Standalone, APopThatNobodyReadsKeepsItsTask) {
  prints("tq push q a; mkfifo pipe; exec 5<>pipe; (exec 5<&- tq pop q >pipe); counts q",
         "0 1 0 0\n");
  comes_to_print("redis lrange q 0 -1", "a\n");
}

TEST_F(Standalone, ASocketPairIsPacedLikeAPipe) {
  write_file(path("parent.py"), R"py(import socket, subprocess
ours, theirs = socket.socketpair()
pop = subprocess.Popen(['tq', 'pop', '-a', 'q'], stdout=theirs)
print(ours.recv(100).decode(), end='')
ours.close()
pop.wait())py");
  prints("seq 100 | tq push q; python3 parent.py; tq pop -a q", sequence(1, 100));
}

TEST_F(Standalone, ALeaseIsRenewedWhileTheReaderIsSlow) {
  const auto watch =
      start("tq push q a; mkfifo pipe; exec 5<>pipe; exec tq watch --lease 500ms --grace 0 q >&5");
  comes_to_print("counts q", "0 1 0 0\n");
  fails("tq pop -t 1.5s q", 1, "");
  expect(watch->stop(SIGTERM), 0);
  prints("redis lrange q 0 -1", "a\n");
}

TEST_F(Standalone, AKillInTheMiddleOfAMillionLosesNone) {
  constexpr int tasks = 1'000'000;
  out(cat("seq ", tasks, " | tq push q; mkfifo pipe"));
  const auto pop = start("exec tq pop -a --lease 300ms q >pipe");
  const auto reader = start("exec <pipe; head -c 3000000; echo >stalled; exec sleep 1000");
  await("the reader", [&] { return !file("stalled").empty(); });
  pop->stop(SIGKILL);
  const std::string rest = out("tq watch --drain --batch 5000 q | sort -n");
  const int resumed = std::stoi(rest);
  EXPECT_GT(resumed, 1);
  EXPECT_LE(static_cast<std::size_t>(resumed), occurrences(reader->out(), "\n") + 1);
  EXPECT_TRUE(rest == sequence(resumed, tasks));
}

TEST_F(Standalone, ASignalStopsPopWithEachTaskPrintedOrWaiting) {
  for (const std::string& mode : modes) {
    // The reader waits in the middle until the signal has been sent.
    out("seq 500000 | tq push q; rm -f pipe go; mkfifo pipe go");
    const auto pop = start("exec tq pop -a q >pipe" + mode);
    const auto reader = start("exec <pipe; dd bs=1 count=200000 status=none; cat go; exec cat");
    await("output", [&] { return reader->out().size() == 200000; });
    pop->signal(SIGTERM);
    out(": >go");
    expect(pop->wait(), 128 + SIGTERM);
    const std::string rest = out("tq pop -a --at-most-once q");
    EXPECT_TRUE(reader->wait().out + rest == sequence(1, 500000));
  }
}

TEST_F(Standalone, AReaderThatLeavesALongPopMayCauseRepeatsButNoLoss) {
  for (const std::string consumer : {"pop -a q", "watch --batch 700 q"}) {
    for (const auto& [tasks, wanted] : {std::pair{10000, 1000}, {1000, 900}, {1000, 999}}) {
      const Result result = sh(
          cat("tq purge -y q; seq ", tasks, " | tq push q; tq ", consumer, " | head -n ", wanted));
      EXPECT_EQ(result.out, sequence(1, wanted));
      const std::string rest = out("tq pop -a q");
      const int resumed = std::stoi(rest);
      EXPECT_LE(resumed, wanted + 1);
      EXPECT_TRUE(rest == sequence(resumed, tasks));
      expect(result, 0, resumed <= wanted ? "use -n" : "");
    }
  }
  prints("seq 1000 | tq push q; tq pop -a q | head -n 1000; counts q",
         sequence(1, 1000) + "0 0 0 0\n");
}

TEST_F(Standalone, AtMostOnceNeverReturnsWhatWasRead) {
  prints("seq 50000 | tq push q; tq pop -a --at-most-once q | head -n 1000", sequence(1, 1000));
  const std::string rest = out("tq pop -a q");
  EXPECT_GT(std::stoi(rest), 1000);
  EXPECT_TRUE(rest == sequence(std::stoi(rest), 50000));
}

TEST_F(Standalone, ALoopOfPopsEndsWhenItsReaderHasGone) {
  prints("seq 50 | tq push q; while tq pop q; do :; done | head -n 1; counts q", "1\n49 0 0 0\n");
}

TEST_F(Standalone, ATaskThatIsUnreadAtTheEndOfTheGraceIsTakenBackOutOfThePipe) {
  out("tq push q a b; mkfifo pipe go");
  const auto watch = start("exec tq watch --grace 0 q >pipe");
  const auto reader = start("exec <pipe; cat go; exec cat");
  comes_to_print("counts q", "1 1 0 0\n");
  expect(watch->stop(SIGTERM), 0);
  out(": >go");
  EXPECT_EQ(reader->wait().out + out("tq pop -a q"), "a\nb\n");
}

TEST_F(Standalone, ControlCharactersAreEscapedOnlyOnATerminal) {
  out("tq push q $'\\e[31mred' $'\\e[31mred'");
  prints("script -qec 'tq pop q' /dev/null", "\\x1b[31mred\r\n");
  prints("tq pop q", "\x1b[31mred\n");
}

TEST_P(Anywhere, WeightsAreExactAndNeverIdle) {
  for (const std::string& mode : modes) {
    out("head -n 100 <(yes a) | tq push a; head -n 100 <(yes b) | tq push b");
    prints("tq watch -n 60 a b c --weights 5,1,3" + mode + "| sort | uniq -c | xargs",
           "50 a 10 b\n");
    prints("tq watch --weights 5,1 --drain a b" + mode + "| sort | uniq -c | xargs", "50 a 90 b\n");
  }
}

TEST_P(Anywhere, ARateIsSharedByConsumersAndQueues) {
  out("seq 10 | tq push a; seq 11 | tq push b");
  const Time began = now();
  prints("{ tq watch --drain --rate 40/s a b & tq watch --drain --rate 40/s a b; wait; } | wc -l",
         "21\n");
  EXPECT_GE(now() - began, 475ms);
  out("tq push c 1 2");
  const auto slow = start("exec tq watch --rate 1/h c");
  comes_to_print("counts c", "1 0 0 0\n");
  EXPECT_EQ(slow->stop(SIGTERM).out, "1\n");
}

TEST_F(Standalone, OnePushWakesOneOfAHundred) {
  std::vector<std::unique_ptr<Process>> consumers(100);
  for (auto& consumer : consumers) consumer = start("exec tq watch q >>seen");
  await("consumers", [&] { return server_.info("blocked_clients") == 100; });
  prints("tq stats --field consumers q", "100\n");
  const std::uint64_t parked = server_.info("cmdstat_blmove:calls");
  out("tq push q a");
  await("the task",
        [&] { return file("seen") == "a\n" && server_.info("blocked_clients") == 100; });
  EXPECT_EQ(server_.info("cmdstat_blmove:calls") - parked, 1U);
}

TEST_F(Standalone, AnIdleConsumerDoesNotPoll) {
  out("tq watch -t 3s q");
  EXPECT_LE(server_.info("cmdstat_evalsha:calls") + server_.info("cmdstat_blmove:calls"), 7U);
}

TEST_P(Anywhere, ABusyConsumerPassesItsWakeUpOn) {
  const auto busy = start("exec tq watch a b -- sleep 1000");
  await_blocked(2);
  out("tq push a first");
  comes_to_print("counts a", "0 1 0 0\n");
  prints("tq push b second; redis brpop b 3", "b\nsecond\n");
}

}  // namespace
}  // namespace tq::test
