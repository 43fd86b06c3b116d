// Controlling a fleet: --max-running, "try later", timed pauses, push --at, and who is consuming.
#include <thread>

#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

// It says that it has started, and runs until the file go or go.TASK exists.
constexpr std::string_view gated =
    R"( -- sh -c 'echo $1 >>started; until [ -e go -o -e go.$1 ]; do sleep 0.01; done' sh {})";

// It asks for a later run the first time, and succeeds the second.
constexpr std::string_view hesitant =
    R"( -- sh -c 'mkdir seen 2>/dev/null || exit 0; echo retry after 0 >&2; exit 75')";

constexpr std::string_view outcomes = R"(grep -oP '"outcome":"\K\w+' log | xargs)";

class Control : public Standalone {
 protected:
  std::uint64_t scripts() {
    return server_.info("cmdstat_evalsha:calls") + server_.info("cmdstat_eval:calls");
  }

  void await_listeners(int count) {
    comes_to_print("redis pubsub numsub 'tq:wake:{q}:q' | tail -1", cat(count, "\n"));
  }

  // Uses each part once. The variables $producer, $consumer, $monitor and $operator may hold
  // options.
  void use_every_part() {
    const auto first = start(cat("exec tq watch q $consumer -j 2 --max-running 1", gated));
    comes_to_print("counts q", "2 1 0 0\n");
    const auto second = start(cat("exec tq watch q $consumer -n 1 --max-running 1", gated));
    await_listeners(2);
    prints("tq stats q --consumers $monitor | awk 'NR > 1 { print $3 }' | sort", "0\n1\n");
    prints("redis hexists 'tq:notes:{q}:q' crowded", "1\n");
    first->signal(SIGTERM);
    out("touch go");
    expect(first->wait(), 0);
    expect(second->wait(), 0);
    out("tq pause q --for 1h $operator; tq stats q $monitor | grep 'paused for'");
    out("tq resume q $operator; tq pause q --for 100ms $operator");
    out(cat("tq watch q $consumer -n 1 --max-running 1 --log log", hesitant));
    prints(cat(outcomes, "; counts q"), "postponed done\n0 0 0 0\n");
    out("tq stats q --prometheus $monitor | grep '^tq_task_seconds_total.* .*[1-9]'");
  }
};

TEST_F(Control, EveryPartWorksAtMaxmemory) {
  out("tq push q a b c; redis config set maxmemory 1");
  use_every_part();
  fails("tq push q a --at 02:00", 3, "memory");
}

TEST_F(Control, EveryPartWorksUnderSentinel) {
  Monitored monitored(0);
  use(monitored.primary());
  set("TQ_URL", monitored.url());
  prints("tq push later a --at 02:00; tq push q a b c; counts later", "0 0 1 0\n");
  use_every_part();
}

TEST_F(Control, EveryPartWorksWithTheDocumentedAcls) {
  out("grep '^ACL SETUSER' $SOURCE/docs/deployment.md | sed s/mail/q/g | redis");
  const auto add = [&](std::string_view user, std::string_view row) {
    out(cat("redis acl setuser ", user, " $(grep '^| `", row,
            "' $SOURCE/docs/deployment.md | cut -d '|' -f 3 | cut -d '`' -f 2 | sed s/mail/q/g)"));
  };
  for (const char* user : {"producer", "consumer", "monitor"}) {
    set(user, cat("-u redis://", user, ":PASSWORD@", server_.port().address()));
  }
  set("operator", cat("-u redis://consumer:PASSWORD@", server_.port().address()));
  out("tq push q a b c $producer; tq pause q --for 1h");
  fails("tq pause q --for 2h $operator", 3, "");
  out("tq stats q | grep 'paused for'; tq resume q $operator");
  add("consumer", "pause --for");
  use_every_part();
  add("producer", "push --delay");
  prints("tq push q a --at 02:00 $producer; tq push q b --delay 1h $producer; counts q",
         "0 0 2 0\n");
}

TEST_P(Anywhere, MaxRunningCountsEveryConsumerAndGivesAPlaceToTheMostUrgentTask) {
  const std::string watch = cat("exec tq watch {a}high {a}low -j 4 --max-running 2", gated);
  out("tq push {a}low 1 2 3");
  const auto first = start(watch);
  comes_to_print("sort started", "1\n2\n");
  const auto second = start(watch);
  comes_to_print("tq stats --field consumers {a}low", "2\n");
  out("tq push {a}high urgent; touch go.1");
  comes_to_print("sed 1,2d started", "urgent\n");
  prints("counts {a}high; counts {a}low", "0 1 0 0\n1 1 0 0\n");
  out("touch go; tq stats --wait {a}high {a}low");
  expect(first->stop(SIGTERM), 0);
  expect(second->stop(SIGTERM), 0);
  EXPECT_EQ(keys(), "");
}

TEST_P(Anywhere, MaxRunningNeedsOneSlotOnlyOnACluster) {
  const bool is_refused = GetParam() == Topology::cluster;
  fails("tq watch high low --drain --max-running 2", is_refused ? 2 : 0,
        is_refused ? "'{app}high' and '{app}low'" : "");
}

TEST_F(Control, MaxRunningRefusesWhatItCannotCount) {
  Proxy proxy(server_.port());
  proxy.imitate({.is_sharded = true});
  fails("tq watch high low --drain --max-running 2 -u " + proxy.url(), 2, "hash tag");
  out("tq watch {a}high {a}low --drain --max-running 2 -u " + proxy.url());
  fails("tq watch q --max-running 0", 2, "--max-running");
  fails("tq watch q --max-running 1 --at-most-once", 2, "--max-running");
  fails("tq watch q --max-running 1 --release-only", 2, "--max-running");
  fails("tq watch q{1..101} --max-running 1", 2, "at most 100 queues");
  prints("tq push q100 a; tq watch q{1..100} --max-running 1 --drain", "a\n");
}

TEST_F(Control, AProviderThatAllowsFourConnectionsRefusesNoneOfThreeConsumers) {
  write_file(path("send"), R"sh(
    exec 8>lock
    flock 8
    for line in 1 2 3 4 none; do mkdir line$line 2>/dev/null && break; done
    flock -u 8
    [ $line != none ] || exit 1
    sleep 0.05
    rmdir line$line
    echo "$1" >>sent)sh");
  out("seq 60 | tq push q; seq 3 | xargs -P 3 -I @ "
      "tq watch q --drain -j 4 --max-running 4 -- sh send {}");
  prints("sort -n sent", sequence(1, 60));
}

TEST_F(Control, AConsumerThatWaitsForAPlaceIsToldOfItAndDoesNotPoll) {
  const auto holder = start(cat("tq push q a b; exec tq watch q -n 1 --lease 1h", gated));
  comes_to_print("cat started", "a\n");
  // It may have subscribed before it had its task, and would then count as a listener.
  out("redis client kill type pubsub");
  const auto listener = start("exec redis-cli $REDIS_CLI subscribe 'tq:wake:{q}:q'");
  const auto waiter = start("exec tq watch q --drain --max-running 1 --lease 1h");
  await_listeners(2);
  const std::uint64_t before = scripts();
  const Time started = now();
  std::this_thread::sleep_for(1s);  // Nothing is to happen, so there is no condition to wait for.
  // Each of the two renews about once a second, and the waiter looks once it has subscribed.
  EXPECT_LE(scripts() - before, 3 + 2 * static_cast<std::uint64_t>((now() - started) / 1s));
  EXPECT_EQ(waiter->out(), "");
  out("touch go");
  EXPECT_EQ(waiter->wait().out, "b\n");
  await("the message", [&] { return contains(listener->out(), "place\n"); });
}

TEST_F(Control, ADeadConsumersPlacesComeBackWithItsTasks) {
  const auto doomed = start(cat("tq push q a b c; exec tq watch q -j 2 --lease 300ms", gated));
  comes_to_print("counts q", "1 2 0 0\n");
  doomed->stop(SIGKILL);
  prints("tq watch q --drain --max-running 1 | sort", "a\nb\nc\n");
}

TEST_F(Control, ABatchTakesOnePlace) {
  const auto watch = start(
      "seq 50 | tq push q; "
      "exec tq watch q -j 4 --batch 10 --max-running 2 --persistent -- sleep 1000");
  comes_to_print("counts q", "30 20 0 0\n");
  prints("tq stats q --consumers | awk 'NR > 1 { print $3 }'", "20\n");
}

TEST_F(Control, MaxRunningKeepsTheWeightsAndWorksWithARate) {
  out("yes a | head -40 | tq push a || :; yes b | head -40 | tq push b || :");
  const std::string watch = "tq watch a b -j 4 -n 20 --max-running 1 --weights 3,1 ";
  const std::string alone = " -- sh -c 'mkdir busy && echo $1 && rmdir busy' sh {} | grep -c a";
  prints(watch + alone, "15\n");
  prints(cat(watch, "--rate 200/s", alone), "15\n");
}

TEST_P(Anywhere, TryLaterSpendsNoAttemptAndDrainWaitsForIt) {
  out(cat("tq push q a; tq watch q --drain --max-failures 1 --log log", hesitant));
  prints(cat(outcomes, "; grep -c '\"attempt\":1,' log"), "postponed done\n2\n");
  prints("tq stats q --prometheus | awk '/^tq_(done|failed|retries)_total/ { print $2 }' | xargs",
         "1 0 0\n");
  EXPECT_EQ(keys(), "");
}

TEST_F(Control, TryLaterDelaysForAsLongAsIsAskedAndNotForTheBreaker) {
  const auto watch = start(R"(tq push q a b c; exec tq watch q -v --breaker 1 -- sh -c '
    printf "busy\nretry after 7200\r\n" >&2; exit 75')");
  comes_to_print("counts q", "0 0 3 0\n");
  const Result result = watch->stop(SIGTERM);
  expect(result, 0, "postponed 'c' by 2h");
  EXPECT_EQ(occurrences(result.err, "in a row"), 0U) << result.err;
  prints(R"(redis zcount 'tq:retries:{q}:q' $(($(date +%s) + 7000))e6 $(($(date +%s) + 7201))e6)",
         "3\n");
  prints("tq requeue q --delayed; tq watch q --drain -- printenv TQ_ATTEMPT", "1\n1\n1\n");
}

TEST_F(Control, TheBreakerGoesOnAfterATrialThatIsPostponed) {
  fails(cat("tq push q bad good; tq watch q --drain --breaker 1 --log log -- sh -c '",
            "[ $TQ_TASK = good ] || exit 1; mkdir seen || exit 0; ",
            "echo retry after 0 >&2; exit 75'"),
        1, "in a row");
  prints(cat(outcomes), "failed postponed done\n");
}

TEST_F(Control, AWorkerAsksForALaterRunAndItsCallerGetsTheLastAnswer) {
  const auto watch = start(R"(exec tq watch q --reply --persistent --log log -- sh -c '
    read -r task; echo exit 75 retry after 1ms >&3; read -r task; echo ok "$task" >&3; cat')");
  prints("tq call q hello", "hello\n");
  comes_to_print(cat(outcomes), "postponed done\n");
}

TEST_F(Control, Exit75IsOtherwiseAnOrdinaryFailure) {
  for (const char* command :
       {"exit 75", "echo retry after 1s; exit 75", "echo retry after soon >&2; exit 75",
        "echo retry after >&2; exit 75", "echo retry after 1s >&2; echo bye >&2; exit 75",
        "echo retry after 1s >&2; exit 1"}) {
    fails(cat("tq push q a; tq watch q --drain -- sh -c '", command, "'"), 1, "exit status");
  }
  fails(cat("tq push q a; tq watch q --drain --at-most-once --log log", hesitant), 1, "status 75");
  prints(cat(outcomes, "; counts q"), "failed\n0 0 0 6\n");
}

TEST_P(Anywhere, ATimedPauseEndsByItself) {
  const auto watch = start("tq pause q --for 1h; tq push q a; exec tq watch q -n 1");
  comes_to_print("tq stats --field consumers q", "1\n");
  fails("tq watch q --drain", 1, "paused");
  EXPECT_EQ(watch->stop(SIGKILL).out, "");
  prints("tq resume q; tq pause q --for 300ms; tq pop q --wait", "a\n");
  prints("tq stats q --json | grep -o '\"pause[^,]*'", "\"paused\":false\n");
}

TEST_F(Control, APauseNeverShortensAnother) {
  const auto hours_after = [&](std::string_view command) {
    return out(cat(command, R"(; tq stats q --json | python3 -c 'import json, sys
row = json.load(sys.stdin)["queues"][0]
print(row["paused"], round((row.get("pause_seconds") or 0) / 3600), end="")')"));
  };
  EXPECT_EQ(hours_after("tq pause q --for 2h; tq pause q --for 1ms"), "True 2");
  EXPECT_EQ(hours_after("tq pause q --for 3h"), "True 3");
  EXPECT_EQ(hours_after("tq pause q; tq pause q --for 1ms"), "True 0");
  prints("redis ttl 'tq:paused:{q}:q'; tq stats q | grep -o 'paused.*'", "-1\npaused\n");
  // Version 2 pauses with a string.
  EXPECT_EQ(hours_after("redis set 'tq:paused:{q}:q' 1 >set; tq pause q --for 1ms"), "True 0");
  fails("tq pop q; tq resume q; tq pause q --for 0", 2, "--for");
}

TEST_P(Anywhere, PushAtHoldsTasksUntilThatTime) {
  set("TZ", "CET-1CEST,M3.5.0,M10.5.0/3");
  out("tq push q a --at '2097-03-31 02:30'; tq push q a b --unique --at 2097-07-01T02:00:00+05:00");
  prints(R"(tq peek q --delayed --json | grep -oP '"due":"\K.{19}')",
         "2097-03-31T01:30:00\n2097-06-30T21:00:00\n");
  prints("tq push q past --at '2001-01-01 00:00'; redis lrange q 0 -1", "past\n");
  prints(R"sh(tq push soon a --at "$(date --rfc-3339=ns -d '0.3 seconds')"; tq pop soon -w)sh",
         "a\n");
  prints("tq push night a --at $(date +%R -d '1 minute ago'); counts night", "0 0 1 0\n");
}

TEST_F(Control, PushAtRefusesWhatItCannotDo) {
  fails("tq push q a --at tomorrow", 2, "such as 02:00");
  fails("tq push q a --at '9999-01-01 00:00'", 2, "100 years");
  fails("tq push q a --at 02:00 --delay 1s", 2, "--delay");
  fails("tq push q a --at '2001-01-01 00:00' --front", 2, "--front");
  fails("tq push q a b --at 02:00 --max-length 1", 5, "");
}

TEST_P(Anywhere, StatsListsEachLivingConsumerOnce) {
  prints("tq stats --consumers --json", "{\"consumers\":[]}\n");
  const auto busy = start(cat("tq push a 1; tq push b 2 3; exec tq watch a b -j 3", gated));
  const auto idle = start("exec tq watch c --lease 500ms");
  const std::string host = lines_of(out("uname -n")).at(0);
  const auto listed = [&](const Process& process, std::string_view rest) {
    return cat(R"({"consumers":[{"host":")", host, R"(","pid":)", process.pid(), rest,
               R"(,"silent_seconds":N}]})", "\n");
  };
  const std::string json = "tq stats --consumers --json | sed -E 's/(seconds.:)[0-9.]+/\\1N/g'";
  comes_to_print("tq stats --consumers c | awk '{ print $1, $2, $3, $5 }'",
                 cat("HOST PID RUNNING QUEUES\n", host, " ", idle->pid(), " 0 c\n"));
  idle->stop(SIGKILL);
  comes_to_print(json, listed(*busy, R"(,"queues":["a","b"],"running":3)"));
  prints("tq stats --consumers b | awk 'NR > 1 { print $3, $5, NF }'", "2 b 5\n");
  fails("tq stats --consumers c --min-consumers 1", 1, "consumer");
  fails("tq stats --consumers --prometheus", 2, "--consumers");
}

TEST_F(Control, AFrozenConsumerIsSeenToBeSilent) {
  const auto watch = start("exec tq watch q --lease 1h");
  comes_to_print("tq stats --field consumers q", "1\n");
  watch->signal(SIGSTOP);
  comes_to_print("tq stats --consumers | awk 'NR > 1 { print ($4 + 0 >= 1 && $4 + 0 < 1000) }'",
                 "1\n");
}

TEST_F(Control, TheRecordsSayWhoRanATaskAndForHowLong) {
  const auto watch = start(
      "tq push q 0 0 1; exec tq watch q --drain -j 3 --log log -- "
      "sh -c 'sleep 0.1; echo $TQ_SLOT; exit $1' sh {}");
  expect(watch->wait(), 1);
  prints(cat(R"(grep -oP "\"consumer\":\"$(uname -n):)", watch->pid(),
             R"(\",\"slot\":\K\d+" log | sort)"),
         "1\n2\n3\n");
  prints("tq stats --prometheus | awk '/^tq_task_seconds_total/ { print ($2 >= 0.3 && $2 < 300) }'",
         "1\n");
  out("tq stats --prometheus | grep -x '# TYPE tq_task_seconds_total counter'");
}

}  // namespace
}  // namespace tq::test
