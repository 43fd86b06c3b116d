// Servers that refuse, vanish or fill up, and links that fail.
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

using Link = Proxy::Fault;

class Proxied : public Standalone {
 protected:
  Proxied() { set("PROXY", proxy_.url()); }

  Proxy proxy_{server_.port()};
};

TEST_F(Standalone, ARefusedPushWritesNothing) {
  out("redis set text a; redis acl setuser reader on '>pw' '~*' +@read");
  fails("tq push text a", 3, "not a list");
  fails("tq push q a -u redis://reader:pw@" + server_.port().address(), 3, "'lpush'");
  fails("tq push -u $TQ_URL/9999 q a", 3, "out of range");
  const Port nowhere;
  server_.call({"REPLICAOF", "127.0.0.1", cat(nowhere.number())});
  for (const char* command : {"tq push q a", "tq pop q", "tq watch q"}) {
    fails(command, 3, "connect to the primary");
  }
  prints("redis info keyspace | grep -o 'db.*keys=.'", "db0:keys=1\n");
}

TEST_F(Shell, AServerThatIsDownAtTheStartIsAnError) {
  for (const char* command : {"tq push q a", "tq pop q", "tq watch q", "tq stats"}) {
    fails(command, 3, "--local");
  }
}

TEST_F(Standalone, ASilentServerTimesOut) {
  server_.signal(SIGSTOP);
  for (const char* command : {"push q a", "pop q", "watch q", "stats", "peek a b"}) {
    fails(cat("tq --connect-timeout 100ms ", command), 3, "no answer in 100ms");
  }
}

TEST_F(Standalone, PopGivesUpOnAServerThatHasDied) {
  const auto pop = start("tq pop q --wait --connect-timeout 500ms");
  await("the wait", [&] { return server_.info("blocked_clients") > 0; });
  server_.kill();
  expect(pop->wait(), 3, "cannot connect");
}

TEST_F(Standalone, PopNamesTheQueueThatItPassesOver) {
  const Result pop =
      sh("tq push hi a; tq push lo b; redis set 'tq:leases:{hi}:hi' x >&2; tq pop hi lo");
  expect(pop, 0, "hi is not served");
  EXPECT_EQ(pop.out, "b\n");
}

TEST_F(Standalone, ABusyPlainConsumerComesBackToAQueueThatWasRefused) {
  const auto watch = start(
      "seq 1000 | tq push lo; "
      "exec tq watch --at-most-once hi lo -- sh -c 'echo $TQ_TASK; sleep 0.3'");
  await("a task", [&] { return !watch->out().empty(); });
  out("redis set hi x");
  comes_to_log(*watch, "hi is not served");
  out("redis del hi; tq push hi urgent");
  await("the urgent task", [&] { return contains(watch->out(), "urgent"); });
  EXPECT_LT(occurrences(watch->out(), "\n"), 30U);
}

TEST_F(Shell, ARestartIsRiddenOutAndLoggedOnce) {
  Server server("appendonly yes\nappendfsync always");
  use(server);
  const auto watch = start(
      "tq push q a b; mkfifo go; exec tq watch q --lease 1s -- sh -c 'echo $TQ_TASK; [ $TQ_TASK != "
      "a ] || cat go'");
  comes_to_print("counts q", "1 1 0 0\n");
  server.kill();
  comes_to_log(*watch, "trying again");
  out(": >go");
  server.start();
  comes_to_print("counts q", "0 0 0 0\n");
  const Result result = watch->stop(SIGTERM);
  EXPECT_EQ(result.out, "a\nb\n");
  EXPECT_EQ(lines_of(result.err).size(), 2U) << result.err;
  expect(result, 0, "the server is back");
}

TEST_F(Shell, LoadingIsWaitedOut) {
  Server server("key-load-delay 1000\nrdbcompression no");
  use(server);
  const auto watch = start("tq watch q -n 1");
  await("the consumer", [&] { return server.info("blocked_clients") == 1; });
  out("for i in $(seq 1500); do echo setrange key$i 20000 x; done | redis; redis save");
  server.kill();
  server.start();
  out("tq push q a");
  EXPECT_EQ(watch->wait().out, "a\n");
  EXPECT_GT(server.info("errorstat_LOADING:count"), 0U);
}

TEST_F(Standalone, WatchOutlastsLosingItsScriptsAndItsPrimary) {
  const auto watch = start("tq watch q -n 2");
  await("the consumer", [&] { return server_.info("blocked_clients") == 1; });
  out("redis script flush; tq push q a");
  await("the task", [&] { return watch->out() == "a\n" && server_.info("blocked_clients") == 1; });
  const Port nowhere;
  server_.call({"REPLICAOF", "127.0.0.1", cat(nowhere.number())});
  comes_to_log(*watch, "READONLY");
  out("redis replicaof no one; tq push q b");
  EXPECT_EQ(watch->wait().out, "a\nb\n");
}

TEST_F(Standalone, AtMostOncePutsTasksBackOnAFullServer) {
  out(R"sh({ seq 20000 | tr '\n' '\0'; printf 'two\nlines\0'; seq 20000 | tr '\n' '\0'; } |
    tq push -0 q; redis config set maxmemory 1)sh");
  fails("tq pop -a --at-most-once q >got", 4, "is still queued");
  EXPECT_EQ(file("got"), sequence(1, 20000));
  prints("tq pop -a0 q | tr '\\0' '\\n'", "two\nlines\n" + sequence(1, 20000));
}

TEST_F(Standalone, AtMostOnceWithoutScriptsPutsTasksBackOnceThereIsRoom) {
  out("tq push q a; mkfifo go; redis acl setuser default -eval -evalsha");
  const auto watch = start("exec tq watch q r --at-most-once --persistent -- sh -c 'cat go'");
  comes_to_print("redis llen q", "0\n");
  out("redis config set maxmemory 1; : >go");
  comes_to_log(*watch, "is not served for now");
  out("redis config set maxmemory 0");
  await("the task's return", [&] { return server_.info("cmdstat_rpush:calls") > 0; });
}

TEST_F(Standalone, AFullServerCanBeDrained) {
  out("seq 9000 | tq push q; tq push --delay 1ms r late; redis config set maxmemory 1");
  for (const char* options : {"", "--unique", "--delay 1s", "--max-length 99999"}) {
    fails(cat("tq push q x ", options), 3, "maxmemory");
  }
  prints("tq pop q; tq pop -n 4999 q; tq watch q -n 10 -- echo {}", sequence(1, 5010));
  fails("tq watch q -n 1 -- false", 1, "kept as failed");
  prints("counts q; tq requeue --front q; tq watch --drain q r",
         "3989 0 0 1\n" + sequence(5011, 9000) + "late\n");
  const auto watch = start("tq watch q -n 1");
  comes_to_print("tq stats --field consumers q", "1\n");
  out("redis config set maxmemory 0; tq push q again");
  EXPECT_EQ(watch->wait().out, "again\n");
}

TEST_F(Standalone, AnEvictionPolicyIsPointedOutOnce) {
  EXPECT_EQ(sh("redis config set maxmemory-policy volatile-lru; tq stats").err, "");
  out("redis config set maxmemory-policy allkeys-lru");
  for (const char* command : {"tq stats", "tq watch --drain a b"}) {
    EXPECT_EQ(occurrences(sh(command).err, "may delete queues"), 1U);
  }
}

TEST_F(Standalone, APushOutlivesAnIdleConnection) {
  const auto push = start("mkfifo in; exec 5<>in; echo a >&5; exec tq push q <in");
  comes_to_print("redis llen q; redis info commandstats | grep -c hello", "1\n1\n");
  out("redis client kill type normal; echo b >in");
  comes_to_print("redis lrange q 0 -1", "b\na\n");
}

TEST_F(Proxied, WatchLeavesADeadLink) {
  const auto watch = start("tq watch -u $PROXY --connect-timeout 300ms --lease 1s q -n 1");
  await("the consumer", [&] { return server_.info("blocked_clients") == 1; });
  proxy_.inject(Link::stall);
  out("tq push q a");
  EXPECT_EQ(watch->wait().out, "a\n");
}

TEST_F(Proxied, APushWithALostReplyIsNotResent) {
  proxy_.inject_at("LPUSH", Link::drop_replies);
  fails("tq push -u $PROXY q a", 3, "the outcome is unknown for 1 more");
  prints("tq pop -a q", "a\n");
  proxy_.inject_at("RPUSH", Link::drop_replies);
  fails("tq push -u $PROXY --front r a b", 3,
        "as far back as argument 1; resume with the whole input");
  proxy_.inject_at("\r\n300000\r\n", Link::drop_replies);
  const Result result = sh("seq 900000 >in; tq push -u $PROXY q <in");
  expect(result, 3, "the outcome is unknown");
  const auto number_after = [&](std::string_view label) {
    return std::stoi(result.err.substr(result.err.find(label) + label.size()));
  };
  // The tasks that are in have no gap, and end either before the unknown ones or with the last of
  // them.
  const std::string pushed = out("tq pop -a q");
  EXPECT_TRUE(pushed == sequence(1, number_after("resume at line ") - 1) ||
              pushed == sequence(1, number_after("as far as line ")))
      << result.err;
}

TEST_F(Proxied, ALostConnectionLetsNoQueueOvertakeAnother) {
  for (const auto& [options, is_sharded] :
       {std::pair<std::string, bool>{"", false}, {"--at-most-once", false}, {"", true}}) {
    proxy_.imitate({.is_sharded = is_sharded});
    set("OPTIONS", options);
    const auto watch = start(R"sh(rm -f go; mkfifo go; seq 20 | tq push hi; seq 21 25 | tq push lo
      tq watch -u $PROXY hi lo --drain $OPTIONS -- sh -c 'echo $1; [ $1 != 2 ] || cat go' sh {})sh");
    await("two tasks", [&] { return watch->out() == "1\n2\n"; });
    proxy_.inject_at(options.empty() ? "first" : "RPOP", Link::cut);
    out(": >go");
    EXPECT_EQ(watch->wait().out, sequence(1, 25)) << options;
    EXPECT_FALSE(proxy_.is_armed());
  }
}

// The claim gets NOSCRIPT and is sent again, behind the request that puts its hold back.
TEST_F(Proxied, AClaimThatIsOvertakenByItsPutBackStrandsNoTask) {
  const auto watch = start(R"sh(mkfifo a b; tq push q a b c d
    exec tq watch -u $PROXY q -j 2 --lease 1h --connect-timeout 1m --grace 1m \
      --log log -- cat {})sh");
  comes_to_print("counts q", "2 2 0 0\n");
  proxy_.inject_at("first", Link::stall);
  out(": >a");
  await("the next claim", [&] { return !proxy_.is_armed(); });
  watch->signal(SIGTERM);
  comes_to_log(*watch, "stopping");
  out("redis script flush; : >b");
  // The put-back is sent in the same turn as the last task is logged.
  comes_to_print("wc -l <log", "2\n");
  proxy_.heal();
  expect(watch->wait(), 0);
  prints("counts q", "2 0 0 0\n");
}

TEST_F(Standalone, AServerThatRefusesWritesIsOneOutageForAllQueues) {
  out("seq 5 | tq push hi; redis config set min-replicas-to-write 1");
  if (!contains(out("redis eval 'return redis.call(\"del\", KEYS[1])' 1 none"), "NOREPLICAS")) {
    GTEST_SKIP() << "this server lets scripts write without replicas";
  }
  fails("tq pop hi lo --connect-timeout 500ms", 3, "NOREPLICAS");
  const auto watch = start("exec tq watch hi lo --drain");
  comes_to_log(*watch, "trying again");
  const std::uint64_t refused = server_.info("total_commands_processed");
  await("more tries", [&] { return server_.info("total_commands_processed") > refused + 200; });
  EXPECT_EQ(occurrences(watch->err(), "trying again"), 1U);
  out("redis config set min-replicas-to-write 0");
  EXPECT_EQ(watch->wait().out, sequence(1, 5));
}

TEST_F(Proxied, AClaimWithALostReplyIsPutBack) {
  const auto watch = start(
      "mkfifo go; tq push q 1 2 3; tq watch -u $PROXY --lease 1h q --drain -- sh -c 'echo $TQ_TASK "
      "$TQ_ATTEMPT; [ $TQ_TASK != 1 ] || cat go'");
  comes_to_print("counts q", "2 1 0 0\n");
  proxy_.inject_at("tq:held", Link::drop_replies);
  out(": >go");
  EXPECT_EQ(watch->wait().out, "1 1\n2 1\n3 1\n");
  EXPECT_FALSE(proxy_.is_armed());
}

TEST_F(Proxied, AClaimThatArrivesLateStrandsNothing) {
  out("tq pop q || true");
  proxy_.inject_at("tq:held", Link::stall);
  const auto watch = start(
      "mkfifo go; tq push q a b; tq watch -u $PROXY --connect-timeout 200ms --lease 1s q -n 2 -- "
      "sh -c 'echo $TQ_TASK; [ $TQ_TASK != a ] || cat go'");
  await("the first task", [&] { return watch->out() == "a\n"; });
  proxy_.heal();
  comes_to_log(*watch, "the server is back");
  comes_to_print("redis llen q", "0\n");
  out(": >go");
  EXPECT_EQ(watch->wait().out, "a\nb\n");
}

// The command freezes the server as it starts, and tq would wait an hour for an answer.
class SilentServer : public Standalone {
 protected:
  std::unique_ptr<Process> start_watch(const std::string& options) {
    set("SERVER", cat(server_.pid()));
    set("OPTIONS", options);
    return start(R"sh(
      tq push q a
      exec tq watch q --lease 1s --connect-timeout 1h $OPTIONS -- sh -c '
        kill -STOP $SERVER
        echo $$ >pid
        exec sleep 600'
    )sh");
  }

  void expect_to_end(pid_t command) {
    EXPECT_TRUE(eventually([&] { return !exists(command, false); }));
    server_.signal(SIGCONT);
  }
};

TEST_F(SilentServer, DoesNotHoldUpTheTaskTimeout) {
  const auto watch = start_watch("-n 1 --task-timeout 1s");
  expect_to_end(pid_in("pid"));
  expect(watch->wait(), 1, "timed out");
  prints("counts q", "0 0 0 1\n");
}

TEST_F(SilentServer, DoesNotHoldUpTheEndOfTheGrace) {
  const auto watch = start_watch("--grace 1s");
  const pid_t command = pid_in("pid");
  watch->signal(SIGTERM);
  expect_to_end(command);
  watch->wait();
  prints("tq pop q --timeout 20s", "a\n");
}

}  // namespace
}  // namespace tq::test
