// peek, purge and requeue on queues that others are changing.
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

TEST_F(Standalone, PurgeDeletesNoMoreThanWasConfirmed) {
  for (const std::string options : {"", "--match 1"}) {
    out("tq purge -y q; tq push q 1a 1b; rm -f keys; mkfifo keys");
    const auto purge =
        start("exec 5<>keys; script -qec 'tq purge q " + options + "' /dev/null <&5");
    await("the question", [&] { return contains(purge->out(), "Delete 2 waiting"); });
    out("seq 1000 | tq push q; echo y >keys");
    expect(purge->wait(), 0);
    prints("tq peek -a q", sequence(1, 1000));
  }
}

TEST_P(Anywhere, PurgesAndRequeuesSideBySideMissNothing) {
  prints(R"sh(
    seq -f 'user%.0f.' 200000 | tq push q
    tq purge -y q --match 0. & first=$!
    tq purge -y q --match 3. & second=$!
    tq requeue --waiting q --match 4. --to r & third=$!
    tq peek -a q --match 5. >shown
    wait $first; wait $second; wait $third
    tq pop -a q | cmp - <(seq -f 'user%.0f.' 200000 | grep -v '[034]\.')
    tq pop -a r | cmp - <(seq -f 'user%.0f.' 4 10 200000)
    sort -u shown | wc -l
  )sh",
         "20000\n");
  EXPECT_EQ(keys(), "");
}

TEST_F(Standalone, IdenticalTasksHideNoMatch) {
  out("seq 90000 | sed 's/.*[^7]$/same/' | tq push q; tq purge -y q --match 7");
  prints("tq peek -a q | uniq -c | xargs", "81000 same\n");
}

TEST_F(Standalone, RequeueToItsOwnBackMovesEachMatchOnce) {
  fails("seq 60000 | tq push q; tq requeue --waiting q --match 5", 0, "requeued 27195 ");
  out("tq pop -a q | cmp - <(seq 60000 | grep -v 5; seq 60000 | grep 5)");
}

TEST_P(Anywhere, EachTaskIsInOneStateForEveryCommand) {
  const std::string states =
      "counts q; for state in waiting running delayed; do tq peek --$state -0 q | xargs -0; done";
  out("tq push q held");
  const auto watch = start("exec tq watch q --lease 300ms -- sleep 1000");
  comes_to_print("counts q", "0 1 0 0\n");
  watch->stop(SIGKILL);
  out("tq push --delay 1ms q due; tq push --delay 1h q late");
  comes_to_print(states, "2 0 1 0\nheld due\n\nlate\n");
  fails("tq requeue --delayed q --to r", 0, "requeued 1 delayed task ");
  fails("tq purge -y q --match e", 0, "purged 2 waiting tasks");
  prints("tq pop r; counts q", "late\n0 0 0 0\n");
}

TEST_F(Standalone, TheSmallestMonitorCountsDueTasksAsWaiting) {
  out("seq 37 | tq push --delay 1ms q; seq 100 | tq push --delay 1h q; redis acl setuser default "
      "-zcount -eval -evalsha");
  comes_to_print("counts q", "37 0 100 0\n");
}

TEST_F(Standalone, AttemptsGoWithAPurgedTask) {
  for (const std::string options : {"", "--match a", "--task a"}) {
    // Another task is running meanwhile, and the one to purge has had an attempt.
    const auto other = start("tq push q other; exec tq watch q --grace 0 -- sleep 1000");
    comes_to_print("counts q", "0 1 0 0\n");
    fails("tq push q a; tq watch q --lease 200ms -- sh -c 'kill -KILL $PPID'", 128 + SIGKILL, "");
    comes_to_print("counts q", "1 1 0 0\n");
    prints("tq watch q --release-only --drain; redis llen q", "1\n");
    prints("tq purge -y q " + options + "; tq push q a; tq watch q -n 1 -- printenv TQ_ATTEMPT",
           "1\n");
    other->stop(SIGTERM);
    out("tq purge -y q");
  }
}

TEST_P(Anywhere, DamageNamesItsQueueAndSparesTheOthers) {
  for (const std::string damage :
       {"zadd 'tq:delayed:{lo}:lo' 1 junk", "set 'tq:retries:{lo}:lo' junk"}) {
    for (const std::string queues : {"hi lo", "lo hi"}) {
      out("tq push hi a b; redis " + damage);
      for (const std::string command : {"peek ", "watch --drain "}) {
        const Result result = sh(cat("tq ", command, queues));
        expect(result, 3, "'lo'");
        EXPECT_EQ(result.out, "a\nb\n") << command << queues;
      }
    }
  }
  const Result stats = sh("tq push hi a; tq stats --max-failed 0");
  expect(stats, 3, "'lo'");
  EXPECT_TRUE(contains(stats.out, "\nhi "));
  const auto watch = start("exec tq watch lo hi");
  comes_to_log(*watch, "lo is not served");
  out("redis del 'tq:retries:{lo}:lo' 'tq:delayed:{lo}:lo'; tq push lo mended");
  await("both tasks", [&] { return watch->out() == "a\nmended\n"; });
}

TEST_F(Standalone, PeekGivesUpOnAListThatIsRearrangedAgainAndAgain) {
  out("seq 30000 | tq push q");
  Proxy link(server_.port());
  link.set_speed(20ms);
  const auto purges =
      start("exec redis-cli $REDIS_CLI -r -1 hincrby 'tq:counters:{q}:q' rearranged 1 >/dev/null");
  comes_to_print("redis hexists 'tq:counters:{q}:q' rearranged", "1\n");
  fails("tq peek -a q -u " + link.url(), 3,
        "was rearranged by a purge or a requeue in each of 20 tries");
}

}  // namespace
}  // namespace tq::test
