// The replies of particular vendors' servers, imitated, and what their plans and URLs ask of tq.
#include "claims/state.h"
#include "redis/url.h"
#include "support/shell.h"

namespace tq::test {
namespace {

// tq goes through the proxy, and `redis` goes straight to the server.
class Vendor : public Standalone {
 protected:
  Vendor() { set("TQ_URL", proxy_.url()); }

  void answer(const std::string& command, const std::string& reply) {
    proxy_.imitate({.replies = {{command, reply + "\r\n"}}});
  }

  Proxy proxy_{server_.port()};
};

class Dragonfly : public Vendor {
 protected:
  Dragonfly() { proxy_.imitate(dragonfly()); }

  std::unique_ptr<Process> hold_a_task(const std::string& options) {
    auto holder = start(cat("tq push q held; exec tq watch q -n 1 ", options,
                            " -- sh -c 'echo $$ >pid; exec sleep 600'"));
    pid_in("pid");
    return holder;
  }
};

TEST_F(Dragonfly, TheImitationChangesTheTypes) {
  prints(R"sh(
    ask() { redis-cli -u $TQ_URL --no-raw "$@"; }
    ask time | grep -c integer
    redis zadd z 2 whole 1700000000000000.5 half >/dev/null
    ask eval "return {redis.call('ZSCORE', 'z', 'whole'), 0.5}" 0
    ask eval "return type(redis.call('ZRANGE', 'z', 0, -1, 'WITHSCORES')[4])" 0
  )sh",
         "2\n1) (integer) 2\n2) \"0.5\"\n\"number\"\n");
}

TEST_F(Dragonfly, TheClockIsRead) {
  out("tq push q a");
  comes_to_print("tq stats q --json | jq '.queues[0].oldest_seconds | . >= 1 and . < 600'",
                 "true\n");
}

TEST_F(Dragonfly, DrainDoesNotWaitForALivingConsumer) {
  const auto holder = hold_a_task("--lease 3s");
  prints("tq push q a; tq watch q --drain -- echo {}; counts q", "a\n0 1 0 0\n");
}

TEST_F(Dragonfly, ADeadConsumersTaskReturnsWithoutABusyLoop) {
  hold_a_task("--lease 500ms")->stop(SIGKILL);
  server_.call({"CONFIG", "RESETSTAT"});
  prints("tq watch q -n 1 -- echo {}; counts q", "held\n0 0 0 0\n");
  EXPECT_LT(std::stoi(out("redis info commandstats | grep -oP 'cmdstat_eval:calls=\\K\\d+'")), 100);
}

TEST_F(Dragonfly, AScanKeepsItsCursor) {
  out("seq 5000 | tq push q --delay 1h");
  prints("tq peek q --delayed --all | awk '{ print $NF }'", sequence(1, 5000));
  prints("tq requeue q --delayed --match 7; counts q", "1355 0 3645 0\n");
}

TEST_F(Dragonfly, AFullServerIsNamedAndItsAdviceWorks) {
  out("tq push q a b c; redis config set maxmemory 1");
  fails("tq push q d", 3, "raise the server's maxmemory");
  fails("tq pop q", 3, "--at-most-once");
  fails("tq watch q --drain -- echo {}", 3, "--at-most-once");
  prints("tq pop q --at-most-once; tq watch q --drain --at-most-once -- echo {}", "a\nb\nc\n");
}

TEST_F(Dragonfly, AServerThatFillsUpUnderACommandLosesNoTask) {
  for (const char* options : {"", "--retries 1 --backoff 1ms"}) {
    for (const int status : {0, 1}) {
      SCOPED_TRACE(cat(options, " with status ", status));
      fails(cat("tq push q a b; tq watch q --drain --lease 300ms ", options,
                " -- sh -c 'redis-cli $REDIS_CLI config set maxmemory 1; exit ", status, "'"),
            3, "Out of memory");
      server_.call({"CONFIG", "SET", "maxmemory", "0"});
      prints("echo $(($(counts q | tr ' ' +))); redis flushall",
             status == 0 ? "1\nOK\n" : "2\nOK\n");
    }
  }
}

TEST_F(Dragonfly, AMoveThatAFullServerRefusesLosesNoTask) {
  sh("tq push q 1 2; tq watch q --drain -- false; tq push q 3 4; tq push q 5 6 --delay 1h");
  server_.call({"CONFIG", "SET", "maxmemory", "1"});
  for (const char* options :
       {"--failed", "--delayed", "--waiting --to r", "--failed --to r --front",
        "--waiting --match 4 --to r", "--waiting --match 4 --front"}) {
    fails(cat("tq requeue q ", options), 3, "Out of memory");
    prints("counts q", "2 0 2 2\n");
  }
  prints("tq purge q --failed -y; tq purge q --delayed -y; counts q", "2 0 0 0\n");
}

TEST_F(Dragonfly, CacheModeGetsAWarning) {
  EXPECT_EQ(sh("tq push q a; tq watch q --drain -- true").err, "");
  server_.call({"CONFIG", "SET", "maxmemory-policy", "allkeys-lru"});
  fails("tq push q a; tq watch q --drain -- true", 0, "turn its cache_mode off");
}

TEST(Numbers, AreReadInEitherTypeAndNothingElseIsOne) {
  using Kind = redis::Value::Kind;
  const auto value = [](Kind kind, std::string_view text) {
    redis::Value made;
    made.kind = kind;
    made.text = text;
    made.integer = 7;
    return made;
  };
  EXPECT_EQ(value(Kind::integer, "").real(), 7);
  EXPECT_EQ(value(Kind::text, "1700000000000000.5").real(), 1700000000000000.5);
  EXPECT_EQ(value(Kind::text, "1.7e+15").number(), 1700000000000000);
  EXPECT_THROW((void)value(Kind::nil, "").number(), Error);
  EXPECT_THROW((void)value(Kind::error, "1").number(), Error);
  for (const char* text : {"", "OK", "12x", "nan", "inf"}) {
    EXPECT_THROW((void)value(Kind::text, text).number(), Error) << text;
  }
}

TEST_F(Vendor, AReplyOfTheWrongShapeIsAnError) {
  out("tq push q a");
  for (const char* reply : {"+OK", "$-1", "*1\r\n+OK", "*1\r\n*2\r\n+open\r\n+many"}) {
    SCOPED_TRACE(reply);
    proxy_.imitate({.replies = {{"EVAL", cat(reply, "\r\n")}, {"EVALSHA", cat(reply, "\r\n")}}});
    fails("tq pop q", 3, "unexpected reply");
    fails("tq watch q --drain -- true", 3, "unexpected reply");
  }
  EXPECT_EQ(server_.call({"LLEN", "q"}), "1");
}

class Login : public Vendor {
 protected:
  Login() {
    out("redis acl setuser app on '>Zq7-hidden-Xk2' '~*' '&*' +@all");
    set("TQ_URL", "redis://app:Zq7-hidden-Xk2@" + proxy_.port().address());
  }
};

TEST_F(Login, TooManyConnectionsAreNotBlamedOnThePassword) {
  answer("AUTH", "-ERR max concurrent connections exceeded");
  const Result result = sh("tq push q a --connect-timeout 1s");
  expect(result, 3, "max concurrent connections exceeded; use fewer consumers");
  EXPECT_FALSE(contains(result.err, "password")) << result.err;
}

TEST_F(Login, WatchWaitsForAConnectionToBeFree) {
  const auto watch = start("exec tq watch q -n 1 -- echo {}");
  await("a wait", [&] { return server_.info("blocked_clients") == 1; });
  answer("AUTH", "-ERR max concurrent connections exceeded");
  proxy_.inject(Proxy::Fault::cut);
  proxy_.reset_counts();
  await("refusals", [&] { return proxy_.counts().connections >= 4 || !watch->is_running(); });
  proxy_.imitate({});
  server_.call({"LPUSH", "q", "a"});
  const Result result = watch->wait();
  expect(result, 0);
  EXPECT_EQ(result.out, "a\n");
  EXPECT_FALSE(contains(result.err, "password")) << result.err;
}

TEST_F(Login, ARefusalIsShownUnlessItMayRepeatThePassword) {
  const std::map<std::string, std::string> messages{
      {"-ERR this database is suspended", "this database is suspended"},
      {"-WRONGPASS Zq7-hidden-Xk2 is wrong", "authentication failed"},
      {"-ERR invalid password Zq7-hidden-Xk2", "authentication failed"},
      {"-ERR bad token 'Zq7-hidden-Xk2'", "its reply is not shown"},
      {"-ERR bad token 'Zq7-hid...'", "its reply is not shown"},
      {"-ERR unknown command 'AUTH', with args beginning with: 'Zq7-hidden-Xk2'", "the login"},
      {"-ERR max concurrent connections exceeded for Zq7-hidden-Xk2", "no connection to spare"}};
  for (const auto& [reply, message] : messages) {
    answer("AUTH", reply);
    const Result result = sh("tq push q a --connect-timeout 1s");
    expect(result, 3, message);
    EXPECT_FALSE(contains(result.err, "Zq7")) << result.err;
  }
}

TEST(ApplicationUrl, KeepsItsMeaning) {
  const redis::Url url = redis::parse_url(
      "rediss://h/2?family=0&protocol=3&socket_timeout=5&ssl_check_hostname=false&"
      "ssl_ca_certs=%2Fca&ssl_certfile=c&ssl_keyfile=k");
  const redis::TlsSettings& tls = url.tls_settings;
  EXPECT_EQ(url.database, 2U);
  EXPECT_FALSE(tls.insecure);
  Words files;
  for (const auto& parameter : redis::tls_parameters) files.push_back(tls.*parameter.value);
  EXPECT_EQ(files, (Words{"/ca", "c", "k", ""}));
  for (const char* text : {"rediss://h?ssl_cert_reqs=", "rediss://h?ssl_cert_reqs=no",
                           "rediss://h?cacert=a&ssl_ca_certs=b", "redis://h?ssl_ca_certs=a"}) {
    EXPECT_THROW(redis::parse_url(text), Error) << text;
  }
}

TEST_F(Shell, AnApplicationsUrlSkipsVerificationOnlyIfItSaysSo) {
  const Certificates certificates;
  const Server server(certificates.settings(), Server::Mode::tls);
  const auto push = [&](const std::string& parameters) {
    return cat("env -u TQ_URL REDIS_URL='rediss://", server.port().address(), "/0?", parameters,
               "' tq push q a");
  };
  for (const char* parameters : {"family=6&protocol=3", "ssl_cert_reqs=required",
                                 "ssl_cert_reqs=CERT_OPTIONAL", "ssl_check_hostname=false"}) {
    fails(push(parameters), 3, "is not trusted");
  }
  out(push("ssl_cert_reqs=none"));
  out(push("family=0&ssl_cert_reqs=CERT_NONE"));
  out(push("ssl_cert_reqs=required&ssl_ca_certs=" + certificates.file("ca.crt")));
  EXPECT_EQ(server.call({"LLEN", "q"}), "3");
}

TEST(IdleCost, TimesGrowWithALeaseThatIsLongerThanTheDefault) {
  EXPECT_EQ(claims::LeaseTerms{.lease = 1s}.stretch(5s), 5s);
  EXPECT_EQ(claims::LeaseTerms{}.stretch(5s), 5s);
  EXPECT_EQ(claims::LeaseTerms{.lease = 1min}.stretch(5s), 20s);
  EXPECT_EQ(claims::LeaseTerms{.lease = 100000h}.stretch(30s), 48h);
}

TEST_F(Standalone, UnderALongLeaseAConsumerOfAPausedQueueFallsSilentAndStillWakes) {
  const auto watch = start("tq pause a; tq push a 2; exec tq watch a b -n 2 --lease 1h -- echo {}");
  await("a wait", [&] { return server_.info("blocked_clients") >= 1; });
  // The server counts whole seconds, so 2 could be a gap of little more than one.
  comes_to_print(
      "redis client list | grep -v cmd=client | grep -oP ' idle=\\K\\d+' | sort -n | "
      "awk 'NR == 1 { print ($1 >= 3) }'",
      "1\n");
  out("tq push b 1");
  await("the task", [&] { return watch->out() == "1\n"; });
  out("tq resume a");
  EXPECT_EQ(watch->wait().out, "1\n2\n");
}

}  // namespace
}  // namespace tq::test
