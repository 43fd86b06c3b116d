// stats, peek, requeue, purge, pause and resume.
#include "support/shell.h"

namespace tq::test {
namespace {

// Fails every waiting task of q.
const std::string fail_all =
    "tq watch q --drain --persistent --batch 1000 -- sh -c 'sed -u s/.*/no/ >&3' 2>/dev/null || "
    "true; ";

TEST_P(Anywhere, StatsFindsEveryQueueAndNoneOfItsOwnLists) {
  out("tq push q x; " + fail_all +
      "tq push a 1 2; tq push --delay 1h b 1; tq push c 1; tq pause a; redis set text 1; tq push "
      "gone 1; tq pop gone");
  const auto watch = start("exec tq watch c -- sleep 1000");
  comes_to_print("tq stats | sed -E 's/ ?[0-9]+s/ AGE/'",
                 "QUEUE  WAITING  RUNNING  DELAYED  FAILED  CONSUMERS  OLDEST\n"
                 "a            2        0        0       0          0      AGE  paused\n"
                 "b            0        0        1       0          0      AGE\n"
                 "c            0        1        0       0          1      AGE\n"
                 "q            0        0        0       1          0      AGE\n");
  prints(
      "tq stats --json new",
      R"({"queues":[{"name":"new","waiting":0,"running":0,"delayed":0,"failed":0,"consumers":0,"paused":false,"oldest_seconds":0.000}]})"
      "\n");
  prints(
      "tq push 'a[1]' x; tq stats --field waiting 'a*' a; tq stats --field waiting 'a[1]'; tq "
      "stats --field delayed '[b-c]'",
      "3\n1\n1\n");
  fails("tq stats text", 3, "not a list");
}

TEST_F(Standalone, LimitsNameTheQueue) {
  out("tq push q x; " + fail_all + "tq push q a b; tq stats --max-waiting 2 --max-failed 1");
  fails("tq stats --max-waiting 1", 1, "q has 2 waiting");
  fails("tq stats --max-failed 0", 1, "q has 1 failed");
  fails("tq stats q --min-consumers 1", 1, "q has 0 consumers");
  fails("tq stats --wait -t 50ms", 1, "q still has 2 tasks");
}

TEST_F(Standalone, MetricsEscapeNamesAndCountOutcomes) {
  out(R"(name=$'a"\\\n$(touch x)\xff'; tq push "$name" 1 2 3; tq watch "$name" --drain -- grep -qv 2 || true)");
  const std::string metrics = out("tq stats --prometheus");
  const std::string label = R"({queue="a\"\\\n$(touch x)\\xff"} )";
  EXPECT_TRUE(contains(metrics, "\ntq_done_total" + label + "2\n")) << metrics;
  EXPECT_TRUE(contains(metrics, "\ntq_failed_total" + label + "1\n")) << metrics;
  EXPECT_TRUE(contains(metrics, "# TYPE tq_done_total counter\n"));
}

TEST_P(Anywhere, AnOperatorMendsAQueue) {
  out("tq push q one bad two; tq watch q --drain -- sh -c 'echo no route >&2; exit 1' || true");
  prints("tq peek --failed q | cut -f4-",
         "exit status 1\\nno route\tone\nexit status 1\\nno route\tbad\nexit status 1\\nno "
         "route\ttwo\n");
  out("tq pause q");
  const auto watch = start("exec tq watch q -- sh -c 'echo $TQ_TASK $TQ_ATTEMPT'");
  fails("tq purge q --failed --match bad --yes", 0, "purged 1 failed task");
  fails("tq requeue q", 0, "requeued 2 failed tasks");
  fails("tq pop q", 1, "q is paused");
  comes_to_print("tq stats --field consumers q; counts q", "1\n2 0 0 0\n");
  out("tq resume q; tq stats --wait");
  EXPECT_EQ(watch->stop(SIGTERM).out, "one 1\ntwo 1\n");
  EXPECT_EQ(keys(), "");
}

TEST_P(Anywhere, PeekShowsWhatPopWouldGive) {
  out("seq 3 12000 | tq push b; tq push a 1 2; tq push --delay 1ms b 12001; tq push --delay 1h b "
      "late");
  prints("tq peek a b", sequence(1, 10));
  comes_to_print("tq peek -a a b", sequence(1, 12001));
  prints("tq peek b --match 1199 -n 2; tq peek --delayed b | cut -f5", "1199\n11199\nlate\n");
  const auto watch = start("exec tq watch a -- sleep 1000");
  comes_to_print("tq peek --running a | cut -f3", "1\n");
  EXPECT_TRUE(contains(out("tq peek --running --json a"), cat(":", watch->pid(), "\"")));
  prints("tq pop -a a b", sequence(2, 12001));
}

TEST_P(Anywhere, RequeueKeepsOrderAnywhere) {
  out("seq 12000 | tq push q; " + fail_all + "tq push b last");
  out("tq requeue q -n 7000 --to b --front; tq requeue q -n 10 --to b; tq push q first; tq requeue "
      "q");
  prints("tq pop -a b", sequence(1, 7000) + "last\n" + sequence(7001, 7010));
  out("tq push --delay 1h q late; tq requeue --delayed --front q; tq requeue --waiting q --to b");
  prints("tq pop -a b", "late\nfirst\n" + sequence(7011, 12000));
  prints("tq push q a b urgent c; tq requeue q --waiting --match urg --front; tq pop -a q",
         "urgent\na\nb\nc\n");
  EXPECT_EQ(keys(), "");
}

TEST_P(Anywhere, PurgeRemovesOnlyWhatMatches) {
  out("seq 30000 | tq push q; tq push --delay 1h q '%a.' b");
  fails("tq purge q", 2, "--yes");
  fails("tq purge q -y --match 7", 0, "purged 10317 waiting tasks");
  fails("tq purge q -y --delayed --match '%a.'", 0, "purged 1 delayed task");
  out("tq peek -a q | cmp - <(seq 30000 | grep -v 7)");
  fails("tq purge q -y; tq purge q -y --delayed", 0, "purged 19683 waiting tasks");
  EXPECT_EQ(keys(), "");
}

TEST_F(Standalone, PurgeTakesWhatIsDueForWaiting) {
  out("tq push --delay 1ms q a");
  comes_to_print("tq peek q", "a\n");
  fails("tq purge -y q", 0, "purged 1 waiting task");
}

TEST_F(Standalone, PurgeAsksOnATerminal) {
  EXPECT_TRUE(contains(sh("tq push q a b; echo n | script -qec 'tq purge q' /dev/null").out,
                       "Delete 2 waiting tasks from 'q'?"));
  prints("counts q; echo y | script -qec 'tq purge q' /dev/null >/dev/null; counts q",
         "2 0 0 0\n0 0 0 0\n");
}

TEST_F(Standalone, PurgeMissesNothingBesideProducersAndConsumers) {
  out("seq 200000 | sed '0~100s/$/ bad/' | tq push q");
  const auto watch = start("exec tq watch q --batch 3");
  const auto push = start("seq 200001 210000 | xargs -n 200 tq push q");
  await("the consumer", [&] { return !watch->out().empty(); });
  out("tq purge q -y --match bad");
  push->wait();
  write_file(path("taken"), watch->stop(SIGTERM).out);
  prints("tq pop -a q >rest; sed -n /bad/p rest", "");
  out("cat taken rest | grep -v bad | cmp - <(seq 210000 | awk '$1 % 100 || $1 > 200000')");
}

TEST_P(Anywhere, AnInterruptedMoveLosesNothing) {
  out("seq 1500000 | tq push q");
  const auto requeue = start("exec tq requeue --waiting q --to b");
  await("the move", [&] { return sh("redis exists b").out == "1\n"; });
  expect(requeue->stop(SIGINT), 128 + SIGINT, "so far");
  prints("tq pop -a b q", sequence(1, 1500000));
}

TEST_F(Standalone, StoredDataOfFormatOneOpens) {
  out(R"(redis zadd 'tq:failed:{q}:q' 1700000000000000 '1 1700000000000000 1-a.00000 2 1 web:7 5 a b ctask 1'
         redis zadd 'tq:retries:{q}:q' 1 '1 1 1-a.00001 3 0 web:7 2 noretry'
         redis zadd 'tq:delayed:{q}:q' 1 '1 1 1-a.00002 0 0 web:7 0 delayed'
         redis lpush 'tq:inbox:{q}:q' inbox
         redis rpush 'tq:held:{q}:1-a:run:web:7' held
         redis zadd 'tq:leases:{q}:q' 1 'tq:held:{q}:1-a:run:web:7'
         redis hset 'tq:history:{q}:q' 'tq:held:{q}:1-a:run:web:7' 0:5:0
         sha=$(printf inbox | sha1sum | cut -c-40); redis hset 'tq:history:{q}:q' $sha 1 $sha:1 8:0)");
  prints("counts q; tq peek --failed q",
         "4 0 0 1\n2023-11-14T22:13:20.000Z\tweb:7\t3 attempts\ta b c\ttask 1\n");
  prints("tq watch q --drain -- sh -c 'echo $TQ_TASK $TQ_ATTEMPT'",
         "retry 4\ninbox 9\ndelayed 1\nheld 7\n");
  out("redis zadd 'tq:delayed:{q}:q' 1 '2 from a later version'");
  for (const char* command : {"tq pop q", "tq peek q", "tq requeue --waiting q --to r"}) {
    fails(command, 3, "newer tq");
  }
  prints("counts q; tq purge -y q; counts q", "1 0 0 1\n0 0 0 1\n");
}

TEST_F(Standalone, StoredDataOfFormatTwoOpens) {
  out(R"(held='tq:held:{q}:1-a+200:run:web:7' cancelled='tq:held:{q}:2-a+200:run:web:7'
         aside='tq:held:{q}:3-a+200:aside:web:8'
         redis rpush $held held; redis rpush $cancelled cancelled; redis rpush $aside first second
         redis lpush q third; redis set 'tq:rate:{q}:q' 1700000000000000.5000
         moved='tq:held:{r}:4-a+200:run:web:7'; redis rpush $moved moved
         redis zadd 'tq:leases:{r}:r' 4.5 $moved; redis hset 'tq:notes:{r}:r' $moved:cancel stopped
         redis zadd 'tq:leases:{q}:q' 1.5 $held 2.5 $cancelled 3.5 $aside
         redis hset 'tq:notes:{q}:q' $held 0:5:0 $cancelled:cancel drop lock $aside aside 2
         redis lpush r a b
         redis zadd 'tq:arrivals:{r}:r' -2 waiting 1000000000002 1700000000000000:)");
  fails("tq stats r --max-age 365d", 1, "over --max-age");
  prints("tq watch q --drain --rate 1000/s -- sh -c 'echo $TQ_TASK $TQ_ATTEMPT'; tq pop -a r",
         "held 7\nfirst 1\nsecond 1\nthird 1\nmoved\na\nb\n");
}

TEST_F(Shell, TheDashboardSurvivesAResizeAndAnOutageAndRestoresTheTerminal) {
  Server server;
  use(server);
  const auto tmux = start("exec tmux -u -S tmux -f /dev/null -D");
  const std::string ask = "tmux -u -S tmux ";
  await("tmux", [&] { return std::filesystem::exists(path("tmux")); });
  out("seq 500 | tq push 通知メール; " + ask +
      "new -d -x 80 -y 10 'stty -g >before; tq stats --live; stty -g >after; echo left; sleep "
      "1000'");
  const auto comes_to_show = [&](const std::string& pattern) {
    comes_to_print(cat(ask, "capture-pane -p | grep -cE '", pattern, "'"), "1\n");
  };
  comes_to_show("^通知メール +500 .*never");
  out(ask + "resize-window -x 40");
  comes_to_show("^QUEUE +WAITING +TREND.* EMPTY$");
  server.kill();
  comes_to_show("^Stale for");
  server.start();
  comes_to_show("^No queues");
  out(ask + "send-keys q");
  comes_to_show("^left");
  EXPECT_EQ(file("before"), file("after"));
  prints(ask + "display -p '#{alternate_on}#{cursor_flag}#{wrap_flag}'", "011\n");
  tmux->stop(SIGTERM);
}

}  // namespace
}  // namespace tq::test
