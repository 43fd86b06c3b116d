// What hosted servers lack, limit or do differently, imitated in front of real Redis.
#include <algorithm>
#include <thread>

#include "support/name_service.h"
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

// tq goes through the proxy, and `redis` goes straight to the server.
class HostedServer : public Standalone {
 protected:
  HostedServer() { set("TQ_URL", proxy_.url()); }

  void await_blocked() {
    await("a blocked client", [&] { return server_.info("blocked_clients") >= 1; });
  }

  Proxy proxy_{server_.port()};
};

TEST_F(HostedServer, ASortThatIgnoresDescLosesNoTaskAndKeepsTheOrder) {
  proxy_.imitate({.ignores_desc = true});
  prints("seq 20000 | tq push q; tq pop --all q", sequence(1, 20000));
  prints("seq 5000 | tq push q; tq watch q --drain --batch 1000", sequence(1, 5000));
  prints("seq 5000 | tq push q; tq requeue q --waiting --front --to r; tq pop --all r",
         sequence(1, 5000));
}

TEST_F(HostedServer, EveryKindOfPushFitsIn3999Arguments) {
  proxy_.imitate({.most_arguments = 3999});
  out("seq 9000 >tasks");
  for (const char* options : {"", "--front", "--unique", "--max-length 9000"}) {
    prints(cat("tq push q <tasks ", options, "; tq pop --all q"), sequence(1, 9000));
  }
  prints("tq push q --delay 1h <tasks; counts q", "0 0 9000 0\n");
}

TEST_F(HostedServer, MovingAndFailingTasksFitsIn3999Arguments) {
  proxy_.imitate({.most_arguments = 3999, .is_sharded = true});
  out("for first in $(seq 1 1000 9000); do seq $first $((first + 999)) | tq push q; done");
  prints("tq requeue q --waiting --to r; tq requeue r --waiting --front --to q; tq peek --all q",
         sequence(1, 9000));
  fails(R"sh(
    tq watch q --drain --persistent --batch 9000 -- sh -c '
      while read -r task; do echo no >&3; done' 2>/dev/null
  )sh",
        1, "");
  prints("counts q; tq requeue q; tq purge q --yes --match 0; counts q",
         "0 0 0 9000\n6651 0 0 0\n");
}

TEST_F(HostedServer, WithoutMemoryUsageLargeTasksComeAFewAtATime) {
  const Server server("rename-command MEMORY \"\"");
  use(server);
  write_file(path("peak.py"), R"py(
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=open("printed", "w"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
)py");
  for (const char* consumer : {"pop q --all", "watch q --drain --batch 1000"}) {
    // The small tasks come first, so that the batches have grown by the time of the large ones.
    out(R"sh(
      seq 5000 | tq push q
      for task in $(seq 128); do printf '%1048576d\n' $task; done | tq push q
    )sh");
    EXPECT_LT(std::stoi(out(cat("python3 peak.py tq ", consumer))), 80) << "MiB for " << consumer;
    prints("wc -l <printed", "5128\n");
  }
}

TEST_F(HostedServer, WithoutWaitReplicasIsRefusedBeforeAnythingIsPushed) {
  proxy_.imitate({.unknown_commands = {"WAIT"}});
  for (const char* options : {"", "--unique", "--delay 1h"}) {
    fails(cat("tq push q a --replicas 1 ", options), 3, "WAIT");
  }
  prints("counts q", "0 0 0 0\n");
}

// The queues `high` and `low` are in different slots.
class ShardedServer : public HostedServer {
 protected:
  ShardedServer() { proxy_.imitate({.is_sharded = true}); }

  void expect_priority_and_waiting(const std::string& options) {
    set("OPTIONS", options);
    out("tq push low 3 4; tq push high 1 2");
    prints("tq pop high low $OPTIONS; tq pop high low --all $OPTIONS", sequence(1, 4));
    out("tq push low 2; tq push high 1");
    const auto watch = start("exec tq watch high low -n 4 $OPTIONS -- echo {}");
    await("both tasks", [&] { return watch->out() == sequence(1, 2) || !watch->is_running(); });
    ASSERT_TRUE(watch->is_running()) << watch->err();
    await_blocked();
    out("tq push low 3");
    await("a wake-up", [&] { return watch->out() == sequence(1, 3) || !watch->is_running(); });
    out("tq push high 4");
    const Result result = watch->wait();
    expect(result, 0);
    EXPECT_EQ(result.out, sequence(1, 4));
    prints("counts high; counts low", "0 0 0 0\n0 0 0 0\n");
  }
};

TEST_F(ShardedServer, PopAndWatchWorkSlotBySlot) { expect_priority_and_waiting(""); }

TEST_F(ShardedServer, AtMostOnceWorksSlotBySlot) { expect_priority_and_waiting("--at-most-once"); }

TEST_F(ShardedServer, AWaitIsServedFromEitherSlot) {
  for (const char* options : {"", "--at-most-once"}) {
    const auto pop = start(cat("exec tq pop high low --wait ", options));
    await("a wait", [&] { return server_.info("blocked_clients") >= 1 || !pop->is_running(); });
    server_.call({"LPUSH", "low", "a"});
    const Result result = pop->wait();
    expect(result, 0);
    EXPECT_EQ(result.out, "a\n");
  }
}

TEST_F(ShardedServer, RequeueCarriesTasksToAnotherSlot) {
  fails("tq push low 1; tq watch low --drain -- false", 1, "kept as failed");
  out("tq push low 2 3; tq push low 4 --delay 1h");
  prints(R"sh(
    for state in --failed --waiting --delayed; do tq requeue low $state --to high; done
    tq stats --field waiting high low
    counts low
    tq pop --all high
  )sh",
         "4\n0 0 0 0\n" + sequence(1, 4));
}

TEST_F(HostedServer, ALowVersionNumberIsNoObstacle) {
  proxy_.imitate({.version = "4.0.0"});
  prints("tq push q a b; tq stats --field waiting; tq pop q; tq watch q --drain -- echo {}",
         "2\na\nb\n");
}

TEST_F(HostedServer, AMissingCommandIsNamedWhetherOrNotTasksWait) {
  for (const std::string command : {"BLMOVE", "LMOVE"}) {
    const Server server(cat("rename-command ", command, " \"\""));
    use(server);
    for (const int waiting : {0, 1}) {
      SCOPED_TRACE(cat(command, " with ", waiting, " waiting"));
      if (waiting > 0) out("tq push q a");
      const Result result = sh("tq watch q -n 1 --timeout 5s");
      expect(result, 3, command);
      EXPECT_EQ(lines_of(result.err).size(), 1U) << result.err;
      EXPECT_EQ(server.call({"LLEN", "q"}), cat(waiting));
    }
  }
}

TEST_F(HostedServer, AtMostOnceNeedsOnlyListCommands) {
  proxy_.imitate({.unknown_commands = {"EVAL", "EVALSHA", "SCRIPT", "HELLO", "COMMAND", "INFO",
                                       "LMOVE", "BLMOVE", "MULTI", "SUBSCRIBE", "CLUSTER"}});
  prints("tq push q a b c; tq pop q --at-most-once; tq pop q r --all --at-most-once", "a\nb\nc\n");
  const auto watch = start("exec tq watch q r -n 1 --at-most-once -- echo {}");
  await("a wait", [&] { return server_.info("blocked_clients") >= 1 || !watch->is_running(); });
  out("tq push r d");
  const Result result = watch->wait();
  expect(result, 0);
  EXPECT_EQ(result.out, "d\n");
}

TEST_F(HostedServer, AtMaxclientsWatchWorksOnWithFewerConnections) {
  const auto doomed = start(R"sh(
    tq push q1 abandoned
    exec tq watch q1 --lease 1s -- sh -c 'echo $$ >pid; exec sleep 600'
  )sh");
  pid_in("pid");
  doomed->stop(SIGKILL);
  // This client keeps one of the three connections, since the test could not make another later.
  const auto client = start(R"sh(
    mkfifo requests
    exec 5<>requests
    echo config set maxclients 3 >&5
    exec redis-cli $REDIS_CLI <requests
  )sh");
  await("the limit", [&] { return client->out() == "OK\n"; });
  proxy_.reset_counts();

  const auto watch = start("exec tq watch q1 q2 q3 q4 q5 q6 --lease 1s");
  std::string served = "abandoned\n";
  ASSERT_TRUE(eventually([&] { return watch->out() == served; }))
      << proxy_.counts().connections << " connections\n"
      << watch->err().substr(0, 1000);
  for (const char* queue : {"q6", "q3", "q1"}) {
    out(cat("echo lpush ", queue, " ", queue, " >requests"));
    served += cat(queue, "\n");
    await(queue, [&] { return watch->out() == served; });
  }
  const Result result = watch->stop(SIGTERM);
  expect(result, 0);
  const auto names_connections = [](const auto& line) { return contains(line, "connections"); };
  EXPECT_EQ(std::ranges::count_if(lines_of(result.err), names_connections), 1) << result.err;
  EXPECT_LE(proxy_.counts().connections, 30U);
}

TEST_F(Standalone, AtMaxclientsSpareConnectionsMakeRoomForTheMainOne) {
  const auto watch = start("tq push q a; exec tq watch q -j 2 -- sleep 1000");
  await("a wait", [&] { return server_.info("blocked_clients") == 1; });
  comes_to_print("redis pubsub channels | wc -w; counts q", "1\n0 1 0 0\n");
  // There is room for this client and one more, and the consumer has two spare connections.
  const auto client = start(R"sh(
    main=$(redis client list | awk -F '[= ]' '/cmd=eval/ { print $2 }')
    printf 'config set maxclients 2\nclient kill id %s\nblpop none 0\n' $main | redis
  )sh");
  comes_to_log(*watch, "the server is back");
}

// A load balancer forgets idle links, and tells neither end.
class IdleLinks : public HostedServer {
 protected:
  static constexpr Duration idle_limit = 2s;

  IdleLinks() { proxy_.set_idle_limit(idle_limit); }

  // There is no event to wait for, since tq may keep its links from ever being idle.
  static void stay_idle() { std::this_thread::sleep_for(idle_limit + 500ms); }

  // Each task is pushed after the consumer has waited for longer than the limit.
  void expect_to_get(const std::string& consumer, const Words& tasks) {
    const auto process = start(cat("exec tq --connect-timeout 1s ", consumer));
    await_blocked();
    std::string expected;
    for (const std::string& task : tasks) {
      stay_idle();
      server_.call({"LPUSH", "q", task});
      expected += task + "\n";
      await(task, [&] { return process->out() == expected || !process->is_running(); });
    }
    const Result result = process->wait();
    expect(result, 0);
    EXPECT_EQ(result.out, expected);
    prints("counts q", "0 0 0 0\n");
  }
};

TEST_F(IdleLinks, CostWatchNothing) { expect_to_get("watch q -n 2 -- echo {}", {"a", "b"}); }

TEST_F(IdleLinks, CostAWaitingPopNothing) { expect_to_get("pop q --wait", {"a"}); }

TEST_F(IdleLinks, CostAtMostOnceNothing) {
  expect_to_get("watch q -n 2 --at-most-once", {"a", "b"});
  expect_to_get("pop q --wait --at-most-once", {"a"});
}

TEST_F(IdleLinks, CostNothingAfterALongCommand) {
  for (const char* options : {"", "--at-most-once"}) {
    set("OPTIONS", options);
    prints(R"sh(
      tq push q 2.5 0
      tq watch q --drain --connect-timeout 1s $OPTIONS -- sh -c 'sleep $TQ_TASK; echo $TQ_TASK'
      counts q
    )sh",
           "2.5\n0\n0 0 0 0\n");
  }
}

TEST_F(IdleLinks, CostALongPushNothing) {
  const auto push = start(R"sh(
    mkfifo input
    { echo a; cat input; } | tq push q --connect-timeout 1s
  )sh");
  comes_to_print("redis llen q", "1\n");
  stay_idle();
  out("echo b >input");
  expect(push->wait(), 0);
  prints("tq pop --all q", "a\nb\n");
}

TEST_F(IdleLinks, CostAWaitingStatsNothing) {
  server_.call({"LPUSH", "q", "a"});
  const auto stats = start("exec tq stats q --wait --field waiting --connect-timeout 1s");
  await("a connection", [&] { return proxy_.counts().connections > 0; });
  stay_idle();
  // A command that polls is never idle for long, so its link is silenced by hand.
  proxy_.inject(Proxy::Fault::stall);
  server_.call({"DEL", "q"});
  const Result result = stats->wait();
  expect(result, 0);
  EXPECT_EQ(result.out, "0\n");
}

TEST_F(HostedServer, TheConnectTimeoutCoversTheNameLookup) {
  const NameService names;
  if (!names.is_available()) GTEST_SKIP() << "this user may not make namespaces";
  set("TQ_URL", cat(NameService::host, ":", server_.port().number()));
  out(names.prefix() + "tq push q a");
  for (const char* command : {"push q a", "watch q"}) {
    fails(
        cat("timeout -s KILL 15 ", names.hanging_prefix(), "tq --connect-timeout 200ms ", command),
        3, NameService::host);
  }
}

}  // namespace
}  // namespace tq::test
