// Clusters and sentinels that change under a workload. $TQ_FAULTS adds outages.
#include <thread>

#include "faults/workload.h"

namespace tq::test {
namespace {

class Failover : public Workload {
 protected:
  void work_for(int pushes, const std::string& options = {}) {
    for (int i = 0; i < pushes; ++i) {
      produce(100, options);
      let_work();
    }
  }

  // With a push that is under way throughout, as well as the short ones.
  void survive(const std::string& push_options, const std::function<void()>& upheaval) {
    start_consumers("--lease 2s");
    comes_to_print("tq stats --field consumers high", "6\n");
    const auto push = start("mkfifo in; exec 5<>in; exec tq push high " + push_options + " <in");
    work_for(10, push_options);
    upheaval();
    work_for(10, push_options);
    out("echo last >in");
    ledger_.confirm("high", "last");
    await("the last task", [&] { return contains(file("done"), "last\n"); });
    for (Consumer& consumer : consumers()) {
      EXPECT_TRUE(consumer.process->is_running()) << consumer.process->err();
    }
    const Audit result = audit();
    EXPECT_GE(result.confirmed, 1500U);
    EXPECT_EQ(result.lost, 0U);
  }
};

TEST_F(Failover, ReshardingLosesNothing) {
  Cluster cluster;
  use(cluster.nodes.front());
  survive("", [&] {
    for (const char* queue : {"high", "low", "high", "low"}) {
      // Only a few pushes, since one that needs a script waits for the slot to finish moving.
      cluster.move_slot(queue, [&, pushes = 0]() mutable { work_for(++pushes <= 2 ? 1 : 0); });
      work_for(5);
    }
  });
}

TEST_F(Failover, AKilledClusterPrimaryLosesNothingThatAReplicaHad) {
  Cluster cluster(true);
  Server& doomed = cluster.primary_of("high");
  use(doomed);
  survive("--replicas 1", [&] {
    produce(5000, "--replicas 1");
    doomed.kill();
    Server& witness = cluster.nodes[&doomed == &cluster.nodes[0] ? 1 : 0];
    await("a promotion", [&] {
      return occurrences(witness.call({"CLUSTER", "NODES"}), "master") == 4;
    });
    doomed.start();
    await("the old primary to follow", [&] {
      return contains(doomed.call({"INFO", "replication"}), "link_status:up");
    });
    await_replicas(cluster.primary_of("high"), 1);
  });
}

TEST_F(Failover, AKilledSentinelPrimaryLosesNothingThatAReplicaHad) {
  Monitored monitored(2);
  set("TQ_URL", monitored.url());
  survive("--replicas 1", [&] {
    produce(5000, "--replicas 1");
    monitored.servers.front().kill();
    produce(100, "--replicas 1");
    await("a promotion", [&] { return &monitored.primary() != &monitored.servers.front(); });
    await_replicas(monitored.primary(), 1);
  });
}

// The node that serves `high` has no replica. It is killed or frozen for longer than a recovery
// takes, while the consumers can still reach the node that serves `low`.
TEST_F(Failover, ANodeThatIsDownHarmsNoOtherQueue) {
  Cluster cluster(false, "cluster-require-full-coverage no\nappendonly yes\nappendfsync always");
  Server& doomed = cluster.primary_of("high");
  ASSERT_NE(&doomed, &cluster.primary_of("low"));
  use(cluster.primary_of("low"));
  start_consumers("--lease 1s --connect-timeout 2s");
  comes_to_print("tq stats --field consumers high", "6\n");
  const auto serve = [&](const std::string& queue, const std::string& task) {
    out(cat("tq push ", queue, " --front ", task));
    ledger_.confirm(queue, task);
    await(task, [&] { return contains(file("done"), task); });
  };

  const Words all_queues = open_queues_;
  for (std::size_t outage = 0; outage < 2 + setting("TQ_FAULTS", 0) / 100; ++outage) {
    work_for(5);
    finish_clients();
    open_queues_ = {"low", "{low}twin"};
    const bool is_killed = outage % 2 == 0;
    is_killed ? doomed.kill() : doomed.signal(SIGSTOP);
    for (const Time end = now() + 3s; now() < end; std::this_thread::sleep_for(100ms)) {
      produce(50);
      start_chore();
    }
    serve("low", cat("during", outage, "."));
    is_killed ? doomed.start() : doomed.signal(SIGCONT);
    await("the node", [&] { return contains(doomed.call({"CLUSTER", "INFO"}), "state:ok"); });
    open_queues_ = all_queues;
    serve("high", cat("after", outage, "."));
  }
  EXPECT_EQ(audit().lost, 0U);
  for (const char* queue : {"low", "{low}twin"}) {
    EXPECT_EQ(ledger_.audit(queue).repeated, 0U) << queue;
    EXPECT_EQ(ledger_.audit(queue).blamed, 0U) << queue;
  }
}

}  // namespace
}  // namespace tq::test
