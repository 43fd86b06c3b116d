// Commands of several steps, held up between two of them while others change the queue.
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

// The link stalls at the step that `text` names, so that the queue can be changed in the middle.
class Midway : public Standalone {
 protected:
  std::unique_ptr<Process> stall(const std::string& command, const std::string& text, Proxy& link) {
    link.inject_at(text, Proxy::Fault::stall);
    auto process = start(cat("exec tq -u ", link.url(), " --connect-timeout 1m ", command));
    await("the stall", [&] { return !link.is_armed(); });
    return process;
  }
  std::unique_ptr<Process> stall(const std::string& command, const std::string& text) {
    return stall(command, text, proxy_);
  }

  Proxy proxy_{server_.port()};
};

TEST_F(Midway, PeekMissesNoTaskWhileOthersPushAndPop) {
  // The queue repeats itself, so no task's content tells where it is.
  out("{ seq 40000; seq 40000; seq 40000; } | tq push q");
  const auto peek = stall("peek -a q", "\r\n29999\r\n");
  out("redis rpop q 40000; seq 100001 125000 | tq push q");
  proxy_.heal();
  write_file(path("shown"), peek->wait().out);
  prints("awk '$1 <= 40000 && ++seen[$1] == 2' shown | wc -l", "40000\n");
}

TEST_F(Midway, PeekDoesNotStartAgainAfterAPurgeAtTheHead) {
  out("seq 120000 | tq push q");
  const auto peek = stall("peek -a q", "\r\n29999\r\n");
  out("tq purge -y -n 1 q");
  proxy_.inject_at("\r\n29999\r\n", Proxy::Fault::cut);
  proxy_.heal();
  EXPECT_TRUE(peek->wait().out.ends_with(sequence(2, 120000)));
  EXPECT_TRUE(proxy_.is_armed());
}

TEST_F(Midway, ManyUrgentTasksWaitForAPurgeAndThenComeFirst) {
  out("seq 100000 | tq push q");
  const auto purge = stall("purge -y q --match 100000", "EVALSHA");
  const std::uint64_t commands = server_.info("total_commands_processed");
  const auto push = start("seq 200001 200600 | tq push --front q");
  await("the push", [&] { return server_.info("total_commands_processed") > commands + 100; });
  proxy_.heal();
  expect(purge->wait(), 0, "purged 1 ");
  expect(push->wait(), 0);
  prints("tq pop -n 601 q", sequence(200001, 200600) + "1\n");
}

TEST_F(Midway, APurgeThatIsKilledLosesNoTaskAndKeepsTheOrder) {
  out("seq 100000 | tq push q");
  stall("purge -y q --match 100000", "EVALSHA")->stop(SIGKILL);
  prints("counts q; redis llen q", "100000 0 0 0\n75000\n");
  out("hold=$(redis zrange 'tq:leases:{q}:q' 0 0); redis zadd 'tq:leases:{q}:q' 1 $hold");
  prints("tq peek -a q", sequence(1, 100000));
  prints("tq pop -a q; counts q", sequence(1, 100000) + "0 0 0 0\n");
}

// One call recovers only the end of so long a hold, so the requeue finds it shorter but not gone.
TEST_F(Midway, ARequeueWhoseTasksWereRecoveredStopsAndLosesNone) {
  out("seq 60000 | tq push q");
  const auto requeue = stall("requeue q --waiting --front --to r", "RPUSH\r\n$1\r\nr\r\n");
  out(R"sh(
    hold=$(redis zrange 'tq:leases:{q}:q' 0 0)
    redis rpop $hold 25000 | xargs redis-cli -u $TQ_URL rpush q
  )sh");
  proxy_.heal();
  expect(requeue->wait(), 3, "stalled until its lease ran out");
  prints("tq pop -a q", sequence(1, 60000));
}

TEST_F(Midway, TasksThatARequeueIsMovingCannotBeCancelled) {
  out("{ echo keep; seq 30000; seq -f keep%g 100; } | tq push q");
  const auto requeue = stall("requeue q --waiting --match keep --front", "EVALSHA");
  fails("counts q | grep ' 1 0 0'; tq purge -y --running q", 0, "purged 0 ");
  proxy_.heal();
  expect(requeue->wait(), 0, "requeued 101 ");
  prints("tq pop -n 101 q | grep -c keep; counts q", "101\n30000 0 0 0\n");
}

// Each task that wakes the consumer passes through the inbox, and so is told to the unique push.
TEST_F(Midway, AUniquePushGetsThroughWhileOtherTasksKeepArriving) {
  const auto watch = start("exec tq watch q");
  const auto producer = start("exec redis-cli -u $TQ_URL -r -1 -i 0.005 lpush q other");
  await("a task", [&] { return contains(watch->out(), "other"); });
  proxy_.set_speed(200ms);
  fails("timeout 20 tq push -v --unique q mine -u " + proxy_.url(), 0, "pushed 1 ");
}

TEST_F(Midway, AUniquePushSeesATaskThatCameBackAfterItsSearch) {
  out("tq push --delay 1h q a");
  const auto push = stall("push -v --unique q a b", "\r\nretries\r\n");
  out("tq requeue --delayed q");
  proxy_.heal();
  expect(push->wait(), 0, "skipped 1");
  prints("tq pop -a q", "a\nb\n");
}

TEST_F(Midway, AUniquePushSeesATaskThatARequeueCarriesBackToTheList) {
  out("tq push q a b");
  Proxy second(server_.port());
  const auto requeue = stall("requeue q --waiting --task a", "LPUSH\r\n$1\r\nq\r\n", second);
  const auto push = stall("push -v --unique q a", "WITHSCORES\r\n");
  second.heal();
  expect(requeue->wait(), 0);
  proxy_.heal();
  expect(push->wait(), 0, "skipped 1");
}

TEST_F(Midway, AUniquePushSeesADelayedTaskThatARequeueTakesIntoItsHold) {
  out("tq push --delay 1h q a");
  Proxy second(server_.port());
  const auto push = stall("push -v --unique q a", "\r\nretries\r\n");
  const auto requeue = stall("requeue q --delayed --front", "'cancelled'", second);
  proxy_.heal();
  expect(push->wait(), 0, "skipped 1");
  second.heal();
  prints("tq pop --wait q; counts q", "a\n0 0 0 0\n");
}

TEST_F(Midway, StatsCountsATaskThatIsRecoveredBetweenItsRounds) {
  sh("tq push q a; tq watch q --lease 200ms -- sh -c 'kill -KILL $PPID'");
  comes_to_print("counts q", "1 0 0 0\n");
  const auto stats = stall("stats q --field waiting", "tq:held:");
  prints("tq watch q --release-only --drain; redis llen q", "1\n");
  proxy_.heal();
  EXPECT_EQ(stats->wait().out, "1\n");
}

TEST_F(Midway, ALongPushToTheFrontFirstRecoversWhatADeadPurgeSetAside) {
  out("seq 60000 | tq push q");
  stall("purge -y q --match 60000", "EVALSHA")->stop(SIGKILL);
  out("hold=$(redis zrange 'tq:leases:{q}:q' 0 0); redis zadd 'tq:leases:{q}:q' 1 $hold");
  prints("seq 70001 70600 | tq push --front q; tq pop -a q",
         sequence(70001, 70600) + sequence(1, 60000));
}

TEST_F(Midway, ARequeueRenewsItsHoldWhileItWaitsForALock) {
  for (const std::string locked : {"q", "r"}) {
    SCOPED_TRACE(locked);
    out("tq purge -y q; tq purge -y r; seq 60000 | tq push " + locked);
    const auto purge = stall("purge -y --match none " + locked, "EVALSHA");
    out(R"sh(seq -f "zadd tq:retries:{q}:q 1 '1 1 id.%g 1 0 host:1 0 due'" 600 | redis)sh");
    const auto requeue = start("tq requeue q --waiting --task due --front --to r");
    const std::string expiry = "redis zrange 'tq:leases:{q}:q' 0 -1 withscores | grep -A 1 :move:";
    await("the hold", [&] { return sh(expiry).status == 0; });
    const std::string first = out(expiry);
    await("a renewal", [&] { return out(expiry) != first; });
    proxy_.heal();
    expect(purge->wait(), 0);
    expect(requeue->wait(), 0, "requeued 600 ");
  }
}

TEST_F(Midway, ConsumersWaitForAPurgeAndAnUrgentTaskStaysFirst) {
  out("seq 100000 | tq push q; tq push low other");
  const auto purge = stall("purge -y q --match 100000", "EVALSHA");
  const auto watch = start("tq watch --drain --batch 1000 q low");
  await("the other queue's task", [&] { return watch->out() == "other\n"; });
  out("tq push --front q urgent");
  proxy_.heal();
  expect(purge->wait(), 0, "purged 1 ");
  EXPECT_TRUE(watch->wait().out == "other\nurgent\n" + sequence(1, 99999));
}

}  // namespace
}  // namespace tq::test
