// Promises that must hold among many consumers, on slow links, and where two features meet.
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

class Fleet : public Standalone {
 protected:
  // They are all killed when the result goes.
  std::unique_ptr<Process> start_many(int count, const std::string& command) {
    return start(cat("for i in $(seq ", count, "); do ", command, " & done; wait"));
  }

  std::uint64_t scripts() {
    return server_.info("cmdstat_evalsha:calls") + server_.info("cmdstat_eval:calls");
  }

  // So many consumers die with ten tasks each, beside as many that live.
  std::uint64_t scripts_to_recover(int consumers) {
    const int tasks = 10 * consumers;
    out(cat("redis flushall; : >ran; seq ", tasks, " | tq push q"));
    auto doomed = start_many(consumers, "tq watch q -j 10 --lease 2s -- sleep 1000");
    comes_to_print("counts q", cat("0 ", tasks, " 0 0\n"));
    const auto survivors = start_many(consumers, "tq watch q --lease 2s >>ran");
    comes_to_print("tq stats --field consumers q", cat(2 * consumers, "\n"));
    doomed.reset();
    const std::uint64_t before = scripts();
    await("the tasks", [&] { return std::ssize(lines_of(file("ran"))) >= tasks; });
    const std::uint64_t used = scripts() - before;
    prints("sort -nu ran", sequence(1, tasks));
    return used;
  }

  Proxy proxy_{server_.port()};
};

TEST_F(Fleet, RecoveryCostsTheSameForEachTaskInALargerFleet) {
  const std::uint64_t few = scripts_to_recover(3);
  EXPECT_LE(scripts_to_recover(24), 2 * (8 * few));
}

TEST_F(Fleet, RecoveredTasksAreDrainedInBulk) {
  const auto doomed = start(
      "seq 5000 | tq push q; "
      "exec tq watch q -j 5 --batch 1000 --lease 1s --persistent -- sleep 1000");
  comes_to_print("counts q", "0 5000 0 0\n");
  doomed->stop(SIGKILL);
  comes_to_print("tq watch q --release-only --drain; redis llen q", "5000\n");
  const std::uint64_t before = scripts();
  prints("tq pop --all q | sort -n", sequence(1, 5000));
  EXPECT_LT(scripts() - before, 50U);
}

// The proxy cannot count a chain of round trips that runs through blocked requests, so the link is
// slow enough for the time to tell. Passing each busy consumer in turn would take thirty.
TEST_F(Fleet, BusyConsumersDoNotDelayTheWakingOfAnIdleOne) {
  constexpr Duration round_trip = 150ms;
  proxy_.set_speed(round_trip);
  const std::string watch = "tq watch high low --lease 1h -u " + proxy_.url();
  const auto busy = start_many(30, watch + " -- sleep 1000");
  await("their waits", [&] { return server_.info("blocked_clients") == 60; });
  out("seq 30 | tq push low");
  comes_to_print("counts low", "0 30 0 0\n");
  const std::string newest = server_.call({"CLIENT", "ID"});
  const auto idle = start("exec " + watch);
  // A consumer that has just started is still looking, and would find the task without a wake-up.
  comes_to_print(cat("redis client list | awk -F '[= ]' '/flags=b/ && !/idle=[01] / && $2 > ",
                     newest, "' | wc -l"),
                 "2\n");
  server_.call({"LPUSH", "high", "urgent"});
  EXPECT_TRUE(eventually([&] { return idle->out() == "urgent\n"; }, 13 * round_trip));
}

// With one of these numbers of queues, a connection for each would just use up the descriptors.
TEST_F(Fleet, WaitingForManyQueuesLeavesDescriptorsForCommands) {
  for (std::uint64_t queues = 50; queues <= 55; ++queues) {
    const auto watch =
        start(cat("ulimit -n 64; exec tq watch $(seq -f q%g ", queues, ") -j 4 -- echo {}"));
    await("the waits", [&] {
      return server_.info("blocked_clients") == queues || contains(watch->err(), "open files");
    });
    out(cat("tq push q1 first; tq push q", queues, " last"));
    ASSERT_TRUE(eventually([&] { return lines_of(watch->out()).size() == 2; })) << watch->err();
    expect(watch->stop(SIGTERM), 0);
    await("the end of the waits", [&] { return server_.info("blocked_clients") == 0; });
  }
}

TEST_F(Fleet, ABreakersTrialTakesARetryOnlyIfNothingElseWaits) {
  out("tq push urgent confirmation; tq push bulk other");
  const auto watch = start(
      "exec tq watch urgent bulk --retries 1 --backoff 100ms --breaker 1 -- "
      "sh -c 'echo $TQ_TASK; false'");
  await("two trials", [&] { return lines_of(watch->out()).size() >= 3; });
  EXPECT_TRUE(watch->out().starts_with("confirmation\nother\nconfirmation\n")) << watch->out();
}

TEST_F(Fleet, ARateDoesNotOutliveItsConsumer) {
  prints("tq push q a b c; tq watch q -n 1 --rate 2/h", "a\n");
  prints("timeout 60 tq watch q --drain --rate 200/s", "b\nc\n");
}

TEST_F(Fleet, EachConsumerKeepsItsOwnRate) {
  const auto slow = start("seq 20 | tq push q; exec tq watch q --rate 2/h");
  await("the first start", [&] { return slow->out() == "1\n"; });
  prints("timeout 60 tq watch q --drain --rate 50/s", sequence(2, 20));
  EXPECT_EQ(slow->out(), "1\n");
}

// A busy machine can only make this take longer, so the bound is safe.
TEST_F(Fleet, ConsumersWithAQueueInCommonShareARateOnACluster) {
  Cluster cluster;
  use(cluster.nodes.front());
  out("for own in a b c d; do seq 10 | tq push $own; done");
  const Time started = now();
  prints("{ for own in a b c d; do tq watch $own shared -n 10 --rate 20/s & done; wait; } | wc -l",
         "40\n");
  EXPECT_GE(now() - started, 37 * 50ms);
}

// The rate allows eight starts in a round trip, so the tasks need ten.
TEST_F(Fleet, ARateIsNeitherWastedNorExceededOnASlowLink) {
  constexpr Duration round_trip = 200ms;
  proxy_.set_speed(round_trip);
  out("seq 80 | tq push q");
  const Time started = now();
  prints("tq watch q -n 80 -j 32 --rate 40/s -u " + proxy_.url() + " -- echo {} | sort -n",
         sequence(1, 80));
  EXPECT_GE(now() - started, 79 * 25ms - 2 * round_trip);
  EXPECT_LE(proxy_.counts().round_trips, 25U);
}

TEST_F(Fleet, DueTasksJoinTheQueueWhileItsOnlyConsumerIsBusy) {
  const auto watch = start("tq push q long; exec tq watch q -- sleep 1000");
  comes_to_print("counts q", "0 1 0 0\n");
  out("seq 20000 | tq push q --delay 300ms");
  // The limit allows for a busy machine. It ends before the consumer's first renewal, at 5 s.
  ASSERT_TRUE(eventually([&] { return server_.call({"LLEN", "q"}) == "20000"; }, 3s));
  prints("tq push q late; tq pop --all q", sequence(1, 20000) + "late\n");
}

TEST_F(Fleet, RunningTasksCannotBeRequeuedToAnotherQueue) {
  const auto watch = start("seq 3 | tq push q; exec tq watch q -j 3 -- sleep 1000");
  comes_to_print("counts q", "0 3 0 0\n");
  fails("tq requeue q --running --to other", 2, "--front");
  prints("counts q; counts other", "0 3 0 0\n0 0 0 0\n");
}

TEST_F(Fleet, PopAllDoesNotCopyLargeTasksBehindSmallOnesAllAtOnce) {
  out("seq 10000 | tq push q; head -c 2M /dev/zero | tr '\\0' x >task; "
      "tq push q $(printf -- '--file task %.0s' $(seq 40))");
  const std::uint64_t before = server_.info("used_memory");
  prints("tq pop --all q | wc -l", "10040\n");
  EXPECT_LT(server_.info("used_memory_peak"), before + (40U << 20U));
}

// A purge has set the first tasks aside, and its second step is held back.
class StoppedPurge : public Fleet {
 protected:
  void SetUp() override {
    out("seq 100000 | tq push q");
    proxy_.inject_at("EVALSHA", Proxy::Fault::stall);
    purge_ = start("exec tq purge -y q --match none --connect-timeout 1m -u " + proxy_.url());
    await("the stall", [&] { return !proxy_.is_armed(); });
    ASSERT_LT(std::stoi(server_.call({"LLEN", "q"})), 100000);
  }

  std::unique_ptr<Process> purge_;
};

TEST_F(StoppedPurge, AnUrgentTaskStaysFirstAfterAnInterrupt) {
  // The push must come after the purge's last step, so that no step sees the task.
  const std::string length = server_.call({"LLEN", "q"});
  purge_->signal(SIGSTOP);
  proxy_.heal();
  await("the second step", [&] { return server_.call({"LLEN", "q"}) != length; });
  out("tq push --front q urgent");
  purge_->signal(SIGTERM);
  purge_->signal(SIGCONT);
  expect(purge_->wait(), 128 + SIGTERM);
  prints("tq pop --all q", "urgent\n" + sequence(1, 100000));
}

TEST_F(StoppedPurge, UrgentTasksStayFirstAfterAKill) {
  out("tq push --front q urgent");
  purge_->stop(SIGKILL);
  out("tq push --front q later");
  out("hold=$(redis zrange 'tq:leases:{q}:q' 0 0); redis zadd 'tq:leases:{q}:q' 1 $hold");
  prints("tq pop --all q", "later\nurgent\n" + sequence(1, 100000));
}

// A task whose consumers have died twice is failed by a third death, so it is under suspicion.
class Suspects : public Standalone {
 protected:
  Suspects() { write_file(path("job"), "echo $TQ_TASK; exec sleep 1000\n"); }

  void recover_twice(const std::string& queue, std::size_t tasks) {
    for (int death = 0; death < 2; ++death) {
      const auto watch = start(cat("exec tq watch ", queue, " -j 8 --lease 500ms -- sh job"));
      await("the tasks", [&] { return lines_of(watch->out()).size() == tasks; });
      watch->stop(SIGKILL);
      comes_to_print(cat("tq watch --release-only --drain ", queue, "; redis llen ", queue),
                     cat(tasks, "\n"));
    }
  }

  static void comes_to_start(const Process& watch, const std::string& task) {
    EXPECT_TRUE(eventually([&] { return contains(watch.out(), task + "\n"); })) << task;
  }
};

TEST_F(Suspects, OtherTasksRunBesideOne) {
  out("tq push low suspect");
  recover_twice("low", 1);
  const auto watch = start("exec tq watch high low -j 8 -- sh job");
  comes_to_start(*watch, "suspect");
  out("tq push high urgent; tq push low ordinary");
  comes_to_start(*watch, "urgent");
  comes_to_start(*watch, "ordinary");
}

TEST_F(Suspects, ASecondHoldsUpOnlyItsOwnQueue) {
  out("tq push middle suspect suspect");
  recover_twice("middle", 2);
  const auto watch = start("exec tq watch high middle low -j 8 -- sh job");
  comes_to_log(*watch, "held up");
  out("tq push high urgent; tq push low ordinary");
  comes_to_start(*watch, "urgent");
  comes_to_start(*watch, "ordinary");
  prints("counts middle", "1 1 0 0\n");
}

TEST_F(Suspects, ADeadlyOneFailsAlone) {
  out("tq push q a deadly b c");
  recover_twice("q", 4);
  write_file(path("job"), "[ $TQ_TASK != deadly ] || kill -KILL $PPID; echo $TQ_TASK >>ran\n");
  const std::string watch = "tq watch q -j 8 --drain --lease 500ms -- sh job";
  fails(watch, 128 + SIGKILL, "");
  fails(watch, 1, "3 consumers have died");
  prints("grep -v deadly ran | sort; tq peek --failed q | cut -f5; counts q",
         "a\nb\nc\ndeadly\n0 0 0 1\n");
}

// Each queue has tasks that are due, which no consumer has released.
class DueTasks : public Fleet {
 protected:
  static constexpr int queues = 12;

  DueTasks() {
    out("redis acl setuser monitor on nopass '~*' +scan +time +exists +llen +hmget +zcard +zrange");
    out(cat("for i in $(seq ", queues, "); do seq $((i * i)) | tq push q$i --delay 1ms; done"));
    proxy_.set_speed(50ms);
  }

  // These are the round trips of `stats` itself, without the one for logging in.
  std::size_t round_trips(bool as_monitor) {
    proxy_.reset_counts();
    const std::string stats = cat("tq stats --json $(seq -f q%g ", queues, ")");
    const std::string counts = R"( | jq -c '[.queues[].waiting], [.queues[].delayed]')";
    const std::string url =
        cat("redis://", as_monitor ? "monitor:any@" : "", proxy_.port().address());
    const std::string shown = out(cat(stats, " -u ", url, counts));
    EXPECT_TRUE(shown.starts_with("[1,4,9,16,25,36,49,64,81,100,121,144]\n")) << shown;
    EXPECT_EQ(shown, out(stats + counts));
    return proxy_.counts().round_trips - (as_monitor ? 1 : 0);
  }
};

TEST_F(DueTasks, CostStatsNoRoundTripForEachQueue) {
  EXPECT_LE(round_trips(false), 2U);
  EXPECT_LE(round_trips(true), 3U);
}

TEST_F(DueTasks, AreToldFromLaterOnesInRoundsThatAllQueuesShare) {
  out(cat("for i in $(seq ", queues, "); do seq $((i * 9)) | tq push q$i --delay 1h; done"));
  EXPECT_LE(round_trips(false), 2U);
  EXPECT_LE(round_trips(true), 4U);
}

}  // namespace
}  // namespace tq::test
