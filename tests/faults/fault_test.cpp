// $TQ_FAULTS and $TQ_TASKS make a run longer.
#include <algorithm>
#include <iostream>

#include "faults/workload.h"
#include "support/proxy.h"

namespace tq::test {
namespace {

enum class Blow { kill, stop, terminate, crash_server, cut, stall, drop_replies };

class Faults : public Workload {
 protected:
  Faults() { use(server_); }

  Audit endure(const std::vector<Blow>& blows, const std::string& options, std::size_t faults) {
    const std::size_t tasks = setting("TQ_TASKS", 50 * faults);
    const std::string link =
        "-u " + proxy_.url() + (blows.size() > 1 ? " --connect-timeout 300ms" : "");
    start_consumers(cat(link, " ", options));
    std::size_t dealt = 0;
    for (; dealt < faults || confirmed() < tasks; ++dealt) {
      produce(tasks / faults + 1, link);
      let_work();
      deal(blows[below(blows.size())]);
      // Stopped consumers and stalled links come back after a few more faults.
      if (below(8) == 0) heal();
      restart_those_that_ended();
    }
    heal();
    std::cout << dealt << " faults, ";
    return audit();
  }

 private:
  void deal(Blow blow) {
    switch (blow) {
      case Blow::kill: any_consumer().process->signal(SIGKILL); break;
      case Blow::stop: stop(any_consumer()); break;
      case Blow::terminate: terminate(any_consumer()); break;
      case Blow::crash_server:
        server_.kill();
        server_.start();
        break;
      case Blow::cut: proxy_.inject(Proxy::Fault::cut); break;
      case Blow::stall: proxy_.inject(Proxy::Fault::stall); break;
      case Blow::drop_replies: proxy_.inject(Proxy::Fault::drop_replies); break;
    }
  }

  static void stop(Consumer& consumer) {
    consumer.stopped = true;
    consumer.process->signal(SIGSTOP);
  }

  void heal() {
    proxy_.heal();
    for (Consumer& consumer : consumers()) {
      if (std::exchange(consumer.stopped, false)) consumer.process->signal(SIGCONT);
    }
  }

  // Exit 3 is right for one that found the server down at its start or its end.
  void restart_those_that_ended() {
    for (Consumer& consumer : consumers()) {
      if (consumer.process->is_running()) continue;
      const Result result = consumer.process->wait();
      const bool gave_up = result.status == 3 &&
                           (consumer.terminated || !contains(result.err, "the server is back"));
      EXPECT_TRUE(result.status > 128 || (result.status == 0 && consumer.terminated) || gave_up)
          << result.status << result.err;
      restart(consumer);
    }
  }

  Server server_{"appendonly yes\nappendfsync always"};
  Proxy proxy_{server_.port()};
};

TEST_F(Faults, NoTaskIsLost) {
  // The leak checker stops a process as it exits, and hangs if a SIGCONT cancels that.
  set("LSAN_OPTIONS", "detect_leaks=0");
  const std::vector blows{Blow::kill,         Blow::kill, Blow::stop,  Blow::terminate,
                          Blow::crash_server, Blow::cut,  Blow::stall, Blow::drop_replies};
  EXPECT_EQ(endure(blows, "--lease 500ms", setting("TQ_FAULTS", 120)).lost, 0U);
}

TEST_F(Faults, SigtermRepeatsNoTask) {
  const Audit audit = endure({Blow::terminate}, "", setting("TQ_FAULTS", 200));
  EXPECT_EQ(audit.lost, 0U);
  EXPECT_EQ(audit.repeated, 0U);
}

TEST_F(Faults, TheCheckerSeesWhatAtMostOnceLoses) {
  const Audit audit = endure({Blow::kill}, "--at-most-once", 60);
  EXPECT_GT(audit.lost, 0U);
  EXPECT_EQ(audit.repeated, 0U);
}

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
    comes_to_print("tq stats --field consumers high", "5\n");
    const auto push = start("mkfifo in; exec 5<>in; exec tq push high " + push_options + " <in");
    work_for(10, push_options);
    upheaval();
    work_for(10, push_options);
    out("echo last >in");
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

// Reads /proc after the first tenth of the commands and after the last.
TEST_F(Standalone, MemoryAndDescriptorsStayFlat) {
  const std::size_t commands = setting("TQ_TASKS", 4000);
  const auto watch =
      start("exec tq watch q -j 2 --retries 1 --backoff 0 -- test {} -gt 9 2>/dev/null");
  const auto measure_after = [&](std::size_t tasks) {
    EXPECT_EQ(start(cat("seq ", tasks, " | tq push q; tq stats --wait q"))->wait(1h).status, 0);
    await("the consumer to be idle", [&] { return server_.info("blocked_clients") == 1; });
    const Words figures = lines_of(
        out(cat("cd /proc/", watch->pid(), "; ls fd | wc -l; awk '/VmRSS/ { print $2 }' status")));
    std::cout << "after " << tasks << " more commands: " << figures.at(0) << " descriptors, "
              << figures.at(1) << " KiB\n";
    return std::pair(std::stoi(figures.at(0)), std::stoi(figures.at(1)));
  };
  const auto early = measure_after(commands / 10);
  const auto late = measure_after(commands);
  EXPECT_EQ(late.first, early.first);
  EXPECT_LE(late.second, early.second + early.second / 10);
}

}  // namespace
}  // namespace tq::test
