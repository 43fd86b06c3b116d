// What commands cost, counted in round trips and in the server's work, and never timed.
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

class Network : public Standalone {
 protected:
  Network() { proxy_.set_speed(20ms); }

  // In the script, `far` is tq across the slow link.
  std::size_t round_trips(const std::string& script) {
    proxy_.reset_counts();
    out(cat("far() { tq -u ", proxy_.url(), " \"$@\"; }; ", script));
    return proxy_.counts().round_trips;
  }

  // How often the server, or a script on it, ran this command.
  std::uint64_t calls(const std::string& command) {
    return server_.info("cmdstat_" + command + ":calls");
  }

  Proxy proxy_{server_.port()};
};

TEST_F(Network, SmallCommandsTakeFewRoundTrips) {
  EXPECT_EQ(round_trips("far push q a b"), 1U);
  EXPECT_EQ(round_trips("far pop q"), 2U);
  EXPECT_LE(round_trips("tq push --delay 1h r a; far stats q r s"), 2U);
  EXPECT_LE(round_trips("far watch --drain empty"), 4U);
  EXPECT_LE(round_trips("far pause a b c d"), 2U);
  EXPECT_LE(round_trips("seq 999 | tq push q; far pop -a q | cat >got"), 30U);
  EXPECT_EQ(file("got"), "b\n" + sequence(1, 999));
}

TEST_F(Network, BulkCommandsTakeFewRoundTrips) {
  EXPECT_LE(round_trips("seq 500000 >in; far push q <in"), 12U);
  EXPECT_LE(round_trips("far peek -a q | cmp - in"), 30U);
  EXPECT_LE(round_trips("far pop -a q >got; cmp got in"), 40U);
}

TEST_F(Network, TasksThatShareAnArgumentOfAScriptStayWhole) {
  out(R"sh(
    printf '{"task":"%s"}\n' $(seq 30000) '' '\u0000\n' $(printf %0300000d 1) $(seq 30000) '' >in
    printf '{"task":"%0200d"}\n' $(seq 30000) >>in
    redis config set proto-max-bulk-len 1mb; tq push --json q <in; tq pop -a --json q >expected
  )sh");
  for (const std::string option : {"--max-length 1000000", "--delay 1ms"}) {
    round_trips("far push --json q <in " + option);
    out("tq pop -n 90004 --wait --json q | cmp - expected");
  }
}

TEST_F(Network, RoundTripsDoNotGrowWithTheNumberOfQueues) {
  const std::string fill = "seq 30 | tq push q; ";
  const std::size_t one = round_trips(fill + "far watch q -n 30 -- true");
  // Renewals overlap the claims, and the proxy may count each as one more.
  EXPECT_LE(round_trips(fill + "far watch $(seq -f z%g 49) q -n 30 --lease 1s -- true"), 2 * one);
  EXPECT_LE(round_trips(fill + "far watch $(seq -f z%g 49) q -n 30 --at-most-once -- true"),
            3 * one);
}

TEST_F(Network, ARefusedTransactionLeavesOnePlaceToResume) {
  out("seq -f %040.0f 600000 >in; redis config set maxmemory 18mb");
  const Result result = sh("tq push q <in -u " + proxy_.url());
  expect(result, 3, "maxmemory");
  const std::string pushed = cat(std::stoi(out("redis llen q")));
  expect(result, 3, pushed + " tasks are in; resume at line");
  EXPECT_GT(std::stoi(pushed), 300'000)
      << "A transaction that does not fit must not keep out the tasks that do.";
  out("tq pop -a q | cmp - <(head -n " + pushed + " in)");
}

TEST_F(Network, AFewUniqueTasksAreLookedForOnTheServer) {
  out("seq 300000 | tq push q");
  const std::uint64_t sent = server_.info("total_net_output_bytes");
  for (const int count : {2, 90}) {
    fails(cat("tq push -v --unique q 1 150000 300000 $(seq -f new", count, ".%g ", count, ")"), 0,
          cat("pushed ", count, " tasks to q, skipped 3"));
  }
  EXPECT_LT(server_.info("total_net_output_bytes") - sent, 100'000U);
}

TEST_F(Network, ABatchOfLargeTasksIsBoundedBeforeItIsCopied) {
  out("seq 30000 | tq push q; for task in $(seq 300); do printf '%1048576d\\n' $task; done | tq "
      "push q");
  const std::uint64_t before = server_.info("used_memory");
  prints("tq watch q --drain --batch 10000 | wc -l", "30300\n");
  EXPECT_LT(server_.info("used_memory_peak"), before + (100U << 20U));
}

TEST_F(Network, APurgeNeverEditsTheInsideOfAList) {
  fails("seq 100000 | tq push q; tq purge -y q --match 7", 0, "purged 40951 ");
  EXPECT_EQ(calls("lset") + calls("lrem"), 0U);
}

TEST_F(Network, DueRetriesCostAnUrgentQueueNothing) {
  out(R"sh(
    seq -f "zadd tq:retries:{lo}:lo 1 '1 1 id.%g 1 0 host:1 0 task'" 5000 | redis >/dev/null
    seq 100 | tq push hi; redis config resetstat; tq watch hi lo -n 100
  )sh");
  EXPECT_EQ(calls("hset"), 0U);
  prints("counts lo", "5000 0 0 0\n");
}

TEST_F(Network, AConsumerThatIsLeavingLooksOnlyOnceAtAnAbandonedHold) {
  const auto watch = start("exec tq watch q");
  await("a wait", [&] { return server_.info("blocked_clients") == 1; });
  out("redis zadd 'tq:leases:{q}:q' 1.5 'tq:held:{q}:1-a:run:host:1'; redis config resetstat");
  expect(watch->stop(SIGTERM), 0);
  EXPECT_LT(calls("evalsha"), 20U);
}

class SlowLink : public Standalone {
 protected:
  // Each job gets the same number of tasks, so more jobs should need no more round trips.
  void expect_jobs_to_share_round_trips(const std::string& command) {
    const std::size_t alone = round_trips(1, command);
    EXPECT_LE(round_trips(8, command), alone + alone / 2);
  }

 private:
  std::size_t round_trips(int jobs, const std::string& command) {
    constexpr int waves = 12;
    Proxy proxy(server_.port());
    proxy.set_speed(100ms);
    out(cat("seq ", jobs * waves, " | tq push q"));
    out(cat("tq watch q -u ", proxy.url(), " -n ", jobs * waves, " -j ", jobs, " ", command));
    prints("counts q", "0 0 0 0\n");
    return proxy.counts().round_trips;
  }
};

TEST_F(SlowLink, EightCommandsShareARoundTrip) { expect_jobs_to_share_round_trips("-- true"); }

TEST_F(SlowLink, EightPersistentCommandsShareARoundTrip) {
  expect_jobs_to_share_round_trips(
      "--persistent -- sh -c 'while read -r task; do echo ok >&3; done'");
}

}  // namespace
}  // namespace tq::test
