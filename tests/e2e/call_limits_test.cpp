// tq call at its limits, and on servers and links that fail.
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

constexpr std::string_view echo_worker =
    "--persistent --batch 500 -- sh -c 'exec stdbuf -oL sed \"s/^/ok /\" >&3'";

class CallLimits : public Standalone {
 protected:
  // Returns once its tasks wait.
  std::unique_ptr<Process> call(const std::string& arguments) {
    auto caller = start("exec tq call q " + arguments);
    await("the tasks", [&] { return server_.call({"LLEN", "q"}) != "0"; });
    return caller;
  }

  std::string account() { return server_.call({"KEYS", "tq:account:*"}); }

  // Makes the only caller look as if it had been silent for a minute.
  void age_caller() {
    const std::string callers = "tq:callers:{q}:q";
    server_.call({"ZINCRBY", callers, "-60000000", server_.call({"ZRANGE", callers, "0", "0"})});
  }

  int peak_kib(const Process& process) {
    return std::stoi(out(cat("awk '/VmHWM/ { print $2 }' /proc/", process.pid(), "/status")));
  }
};

TEST_F(CallLimits, AnOutputOver64MibGoesToTheConsumer) {
  const auto watch = start("exec tq watch q --reply -n 3 -- head -c {} /dev/zero >kept");
  const Result result = sh("tq call q 67108864 67108865 bad | wc -c");
  EXPECT_EQ(result.out, "67108864\n");
  expect(result, 4, "the output of '67108865' went to the stdout of ");
  expect(result, 4, "it is over 64 MiB");
  expect(result, 4, "'bad' failed");
  watch->wait();
  prints("wc -c <kept; counts q", "67108865\n0 0 0 1\n");
}

TEST_F(CallLimits, AFullServerStillCarriesTheOutcome) {
  const auto caller = call("a");
  out("redis config set maxmemory 1");
  prints("tq watch q --reply --drain -- echo {}; counts q", "a\n0 0 0 0\n");
  const Result result = caller->wait();
  expect(result, 4, "the server is full");
  EXPECT_EQ(result.out, "");
  fails("tq call q b", 3, "maxmemory");
  prints("redis keys '*'", "tq:counters:{q}:q\n");
}

TEST_F(CallLimits, ACallerThatIsFarBehindGetsNoOutput) {
  const auto caller = call("a");
  server_.call({"HSET", account(), "sent", cat(256U << 20U)});
  prints("tq watch q --reply --drain -- echo {}", "a\n");
  expect(caller->wait(), 4, "too many of this call's answers were unread");
}

TEST_F(CallLimits, NoOutcomeOutranksNoOutput) {
  const auto caller = call("a b");
  server_.call({"HSET", account(), "sent", cat(256U << 20U)});
  out("tq watch q --reply -n 1 -- echo {}; tq purge q -y");
  expect(caller->wait(), 6, "were unread");
}

TEST_F(CallLimits, ASilentCallerStillGetsItsOutcome) {
  const auto caller = call("a");
  caller->signal(SIGSTOP);
  age_caller();
  prints("tq watch q --reply --drain -- echo {}", "a\n");
  caller->signal(SIGCONT);
  expect(caller->wait(), 4, "silent for too long");
}

TEST_F(CallLimits, WhatAKilledCallerLeavesExpires) {
  call("a same c")->stop(SIGKILL);
  age_caller();
  const auto living = start("exec tq call q same");
  comes_to_print("redis llen q", "4\n");
  prints("tq watch q --reply -n 2 -- echo {}", "a\n");
  EXPECT_EQ(living->wait().out, "same\n");
  prints(
      "for key in $(redis keys 'tq:*'); do [ $(redis ttl $key) -gt 0 ] && echo $key; done | "
      "cut -d: -f2 | sort | xargs",
      "account answers arrivals callers counters tickets\n");
  prints("tq stats --field waiting; tq watch q --reply --drain -- echo {}", "2\nc\nsame\n");
}

TEST_F(CallLimits, MemoryStaysBoundedOnBothSides) {
  const auto watch = start("exec tq watch q --reply -j 4 -- head -c {} /dev/zero");
  const auto caller = start("mkfifo slow; exec 5<>slow; exec tq call q 60M 60M 60M 60M >slow");
  comes_to_print("redis hget 'tq:counters:{q}:q' done; redis keys 'tq:a[nc]*'", "4\n\n");
  // Each side has had all 240 MiB at once. The sanitizers need about 50 MiB of their own.
  EXPECT_LT(peak_kib(*watch), 120'000);
  EXPECT_LT(peak_kib(*caller), 120'000);
}

TEST_F(CallLimits, AnOutputThatMayBeIncompleteIsNotSent) {
  const auto watch = start(
      "exec tq watch q --reply -- sh -c 'echo first; "
      "(until [ -e go ]; do sleep 0.05; done; echo second) &' >own");
  const Result result = sh("tq call q a");
  expect(result, 4, "kept the command's stdout open");
  EXPECT_EQ(result.out, "");
  comes_to_print("touch go; cat own", "first\nsecond\n");
}

TEST_F(CallLimits, AtMost100000TasksAreOutAtOnce) {
  out("seq 120000 >in");
  const auto caller = call("<in >got");
  await("the tasks", [&] { return std::stoi(server_.call({"LLEN", "q"})) > 95'000; });
  out("tq pop q");
  comes_to_log(*caller, "sends only outcomes");
  EXPECT_LE(std::stoi(server_.call({"LLEN", "q"})), 100'000);
  const auto watch = start(cat("exec tq watch q --reply ", echo_worker));
  expect(caller->wait(), 0);
  out("tail -n +2 in | cmp - got");
}

TEST_F(Shell, ACallToAServerThatIsDownIsAnError) { fails("tq call q a", 3, "cannot connect"); }

TEST_F(Shell, ACallWaitsThroughARestart) {
  Server server("appendonly yes\nappendfsync always");
  use(server);
  const auto watch =
      start("mkfifo go; exec tq watch q --reply -- sh -c '[ $1 != a ] || cat go; echo $1' sh {}");
  const auto call = start("exec tq call q a b");
  comes_to_print("counts q", "1 1 0 0\n");
  server.kill();
  comes_to_log(*call, "trying again");
  out(": >go");
  server.start();
  const Result result = call->wait();
  expect(result, 0, "the server is back");
  EXPECT_EQ(result.out, "a\nb\n");
}

TEST_F(CallLimits, AServerThatHasLostItsDataLeavesNoOutcome) {
  const auto caller = call("a");
  server_.kill();
  server_.start();
  expect(caller->wait(), 6, "'a' has no outcome");
}

TEST_F(CallLimits, AnOutageDoesNotHoldUpASignal) {
  const auto caller = call("a b --connect-timeout 1s");
  server_.kill();
  comes_to_log(*caller, "trying again");
  expect(caller->stop(SIGTERM), 128 + SIGTERM, "2 could not be withdrawn, and may still run");
}

TEST_F(Shell, ACallWaitsThroughAFailover) {
  Monitored monitored(1);
  set("TQ_URL", monitored.url());
  const auto call = start("seq 20 | tq call q");
  await("the replica", [&] { return monitored.servers.back().call({"LLEN", "q"}) == "20"; });
  monitored.servers.front().kill();
  await("a promotion", [&] { return &monitored.primary() != &monitored.servers.front(); });
  prints("tq watch q --reply -n 20 -- echo {}", "");
  const Result result = call->wait();
  expect(result, 0);
  EXPECT_EQ(result.out, sequence(1, 20));
}

class CallLink : public CallLimits {
 protected:
  CallLink() { set("FAR", "-u " + proxy_.url()); }

  Proxy proxy_{server_.port()};
};

TEST_F(CallLink, ALostReplyNeitherDoublesATaskNorLosesAnAnswer) {
  const auto watch = start("exec tq watch q --reply -- sh -c 'echo $1 | tee -a ran' sh {}");
  // This loads the scripts, so that the reply that is lost is not a mere NOSCRIPT.
  out("tq call q first");
  for (const char* request : {"\r\nback\r\n", "\r\nread\r\n", "\r\nleave\r\n", "BLMOVE"}) {
    SCOPED_TRACE(request);
    proxy_.inject_at(request, Proxy::Fault::drop_replies);
    prints("rm ran; seq 20 | tq call q $FAR", sequence(1, 20));
    EXPECT_FALSE(proxy_.is_armed());
    prints("cat ran; counts q", sequence(1, 20) + "0 0 0 0\n");
  }
}

TEST_F(CallLink, AConsumerThatLosesAReplySendsNothingTwice) {
  const auto watch = start("exec tq watch q --reply $FAR -- seq {}");
  out("tq call q 1");
  for (const char* request : {"part 0 ", "done 0 "}) {
    SCOPED_TRACE(request);
    proxy_.inject_at(request, Proxy::Fault::drop_replies);
    prints("tq call q 300000 2", sequence(1, 300'000) + sequence(1, 2));
    EXPECT_FALSE(proxy_.is_armed());
  }
  EXPECT_EQ(watch->stop(SIGTERM).out, "");
}

TEST_F(CallLink, AWithdrawalWhoseReplyIsLostTakesNothingTwice) {
  fails("tq call q first -t 200ms", 6, "");
  const auto caller = call("twin twin $FAR");
  out("tq push q twin");
  proxy_.inject_at("\r\n1 0 \r\n", Proxy::Fault::drop_replies);
  expect(caller->stop(SIGTERM), 128 + SIGTERM, "withdrew 2 tasks");
  EXPECT_FALSE(proxy_.is_armed());
  prints("tq pop -a q", "twin\n");
}

TEST_F(CallLink, ManyTasksCostAFewRoundTrips) {
  proxy_.set_speed(20ms);
  const auto caller = call("$FAR < <(seq 10000)");
  comes_to_print("redis llen q", "10000\n");
  // How often it collects depends on the consumer's pace, which is left out here.
  caller->signal(SIGSTOP);
  out(cat("tq watch q --reply --drain ", echo_worker));
  caller->signal(SIGCONT);
  EXPECT_EQ(caller->wait().out, sequence(1, 10'000));
  EXPECT_LE(proxy_.counts().round_trips, 15U);
}

// The users of docs/deployment.md.
class CallRights : public Standalone {
 protected:
  CallRights() {
    out("grep '^ACL SETUSER' $SOURCE/docs/deployment.md | redis");
    for (const char* user : {"caller", "consumer", "producer"}) {
      set(user, cat("-u redis://", user, ":PASSWORD@", server_.port().address()));
    }
  }
};

TEST_F(CallRights, TheDocumentedUsersSuffice) {
  const auto watch = start(
      "exec tq watch mail $consumer --reply --retries 1 --backoff 10ms -n 3 -- sh -c 'echo $1; [ "
      "$1 != bad ]' sh {}");
  const Result call = sh("tq call mail $caller a bad && exit; tq call mail $caller --front b");
  expect(call, 0, "'bad' failed");
  EXPECT_EQ(call.out, "a\nbad\nb\n");
  watch->wait();
  fails("tq push mail other; tq call mail $caller c d -t 1s", 6, "withdrew 2 tasks");
  prints("tq pop -a mail", "other\n");
  const auto purged = start("exec tq call mail $caller e f");
  comes_to_print("redis llen mail", "2\n");
  out("redis rpop mail; tq pop mail $consumer");
  expect(purged->wait(), 6, "'e' has no outcome");
  prints("redis acl log 100 | sed -n '/^caller$/p'", "");
  fails("tq call other a $caller", 3, "'other'");
  fails("tq call mail a $producer", 3, "evalsha");
}

TEST_F(CallRights, AMissingRightIsNamedAndLeavesNoTask) {
  for (const std::string right : {"eval", "hset", "zadd", "expire", "lpush", "blmove"}) {
    SCOPED_TRACE(right);
    out("redis acl setuser caller -" + right);
    fails("tq call mail $caller a b 2>&1 | tr A-Z a-z >&2", 3, right);
    prints("redis llen mail; redis acl setuser caller +" + right, "0\nOK\n");
  }
}

TEST_F(CallRights, ARightThatIsMissingForAWithdrawalIsNamedAfterASignal) {
  for (const std::string right : {"LPOS", "LSET", "LREM"}) {
    SCOPED_TRACE(right);
    out("redis acl setuser caller -" + right);
    const auto call = start("exec tq call mail $caller a b");
    comes_to_print("redis llen mail", "2\n");
    const Result result = call->stop(SIGTERM);
    expect(result, 128 + SIGTERM, right);
    expect(result, 128 + SIGTERM, "2 could not be withdrawn");
    prints("tq pop -a mail; redis acl setuser caller +" + right, "a\nb\nOK\n");
  }
}

}  // namespace
}  // namespace tq::test
