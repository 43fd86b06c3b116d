// Getting in: addresses, passwords, TLS, ACLs, Sentinel and Cluster.
#include <sys/socket.h>

#include "os/wait.h"
#include "support/shell.h"

namespace tq::test {
namespace {

const std::string password(Server::password);

TEST_F(Shell, EveryFormOfAddressConnects) {
  if (!contains(read_file("/proc/net/if_inet6"), "lo")) GTEST_SKIP() << "no IPv6 loopback";
  Server server("bind 127.0.0.1 ::1");
  const std::string port = cat(server.port().number());
  for (const std::string& url :
       {cat("redis://[::1]:", port, "/2"), cat("valkey://localhost:", port, "/2"),
        cat("127.0.0.1:", port, "?db=2"), cat("unix://", server.socket().string(), "?db=2")}) {
    prints(cat("tq -u '", url, "' push q a; redis-cli -p ", port, " -n 2 rpop q"), "a\n");
  }
  prints(cat("TQ_URL= REDIS_URL=", server.url(), " tq push q a; tq pop q --url=", server.url()),
         "a\n");
}

TEST_F(Standalone, ADeadAddressOfAHostIsPassedOver) {
  const std::string isolated = "unshare --user --map-root-user --mount ";
  if (sh(isolated + "true").status != 0) GTEST_SKIP() << "this user may not make namespaces";
  write_file(path("hosts"), "::1 twofold\n127.0.0.1 twofold\n");
  prints(cat(isolated, "sh -c 'mount --bind hosts /etc/hosts && tq push -u twofold:",
             server_.port().number(), " q a'; tq pop q"),
         "a\n");
}

TEST_F(Shell, PasswordsComeInOrderAndAreNeverPrinted) {
  Server server("requirepass " + password);
  use(server);
  const std::string address = server.port().address();
  write_file(path("pw"), cat(byte_order_mark, password, "\r\n\r\n"));
  out(cat("TQ_PASSWORD=no tq push q 1 --password-file pw -u redis://:no@", address));
  out(cat("TQ_PASSWORD=no tq push q 2 -u redis://default:", password, "@", address));
  out(cat("TQ_PASSWORD=", password, " REDISCLI_AUTH=no tq push q 3; tq push q 4 -u redis://",
          password, "@", address));
  prints(cat("REDISCLI_AUTH=", password, " tq pop -a q"), sequence(1, 4));
  fails("tq pop q", 3, "$TQ_PASSWORD");
  set("URL", "redis://me:hunter2@" + address);
  for (const char* command :
       {"tq push -v q a -u $URL", "tq watch -v q -u $URL", "TQ_PASSWORD=hunter2 tq stats",
        "tq $URL", "tq stats $URL", "tq stats --uri=$URL", "tq stats -u $URL/x",
        "tq stats -u redis://me:hunter2", "tq -a hunter2 stats", "tq stats -phunter2",
        "tq stats '--password hunter2'", "tq stats REDIS://:hunter2@h",
        "tq stats -u unix:///:hunter2@/nowhere", "tq stats --password-file hunter2",
        "tq pop q -n $URL", "tq stats -u x$URL"}) {
    const Result result = sh(command);
    EXPECT_GE(result.status, 2) << command;
    EXPECT_FALSE(contains(result.out + result.err, "hunter2")) << result.err;
  }
}

TEST_F(Shell, CertificatesAreVerifiedBeforeThePasswordIsSent) {
  const Certificates certificates;
  certificates.issue("other", "DNS:other.example");
  Server good(certificates.settings(), Server::Mode::tls);
  Server misnamed(certificates.settings("other"), Server::Mode::tls);
  set("CA", certificates.file("ca.crt"));
  out(cat("tq push q a --cacert $CA -u valkeys://localhost:", good.port().number()));
  fails("tq pop q -u rediss://:pw@" + good.port().address(), 3, "is not trusted");
  fails("tq pop q --cacert $CA -u rediss://:pw@" + misnamed.port().address(), 3,
        "another host name");
  fails(cat("tq pop q --cacert $CA -u rediss://:pw@localhost:", misnamed.port().number()), 3,
        "another host name");
  for (Server* server : {&good, &misnamed}) {
    EXPECT_FALSE(contains(server->call({"INFO", "commandstats"}), "auth"));
  }
  out("tq push q a --insecure -u rediss://" + misnamed.port().address());
  fails("tq pop q -u " + good.url(), 3, "rediss://");
  fails("tq pop q --cacert missing -u rediss://" + good.port().address(), 2,
        "file named by --cacert");
  fails("tq pop q --cacert $CA -u " + good.url(), 2, "not TLS");
}

TEST_F(Shell, AClientCertificateIsShown) {
  const Certificates certificates;
  certificates.issue("client", "DNS:client.example");
  const Server server(certificates.settings("server", true), Server::Mode::tls);
  set("TQ_URL", "rediss://" + server.port().address());
  const std::string stats = "tq stats --field waiting --cacert " + certificates.file("ca.crt");
  prints(cat(stats, " --cert ", certificates.file("client.crt"), " --key ",
             certificates.file("client.key")),
         "0\n");
  fails(stats, 3, "certificate");
  out("openssl pkey -aes128 -passout pass:word -out locked -in " + certificates.file("client.key"));
  fails(cat("echo word | ", stats, " --key locked --cert ", certificates.file("client.crt")), 2,
        "no passphrase");
  const Result inline_key =
      sh(cat("TQ_KEY=$(cat locked) ", stats, " --cert ", certificates.file("client.crt")));
  expect(inline_key, 2, "file named by --key");
  EXPECT_FALSE(contains(inline_key.err, "PRIVATE"));
}

TEST_F(Standalone, APlainConnectionLoadsNoTls) {
  prints(
      "LD_DEBUG=files tq push q a 2>loaded; grep -q libc.so loaded; sed -nE '/libssl|libcrypto/p' "
      "loaded",
      "");
  fails("tq pop q --connect-timeout 200ms -u rediss://" + server_.port().address(), 3,
        "use redis://");
}

// This stands in for another kind of server, and for a Redis that is too old.
TEST_F(Shell, AServerThatCannotHoldQueuesIsNamed) {
  const std::map<std::string, std::string> answers{
      {"HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak the Redis protocol"},
      {"-ERR unknown command 'EVAL'\r\n", "needs Redis 6.2"}};
  for (const auto& [answer, message] : answers) {
    const Port port;
    listen(port.fd(), 1);
    const auto pop = start("tq pop q -u " + port.address());
    ASSERT_TRUE(os::wait_for(port.fd(), POLLIN, now() + patience));
    const os::Fd client(accept(port.fd(), nullptr, nullptr));
    os::write_all(client.get(), answer);
    expect(pop->wait(), 3, message);
  }
}

TEST_P(Anywhere, EverythingWorksWithoutDangerousCommands) {
  on_every_node({"ACL", "SETUSER", "default", "-@dangerous"});
  out("seq 9000 | tq push --unique a; tq push --delay 1ms b 9001; tq pause c; tq resume c");
  prints("tq pop -n 8999 a; tq watch -n 2 a b", sequence(1, 9001));
  fails("tq push a x y; tq watch a --drain -- false", 1, "");
  prints(
      "tq purge -y --failed a --match x; tq requeue a --to b; tq push c z; tq stats --field "
      "waiting; tq peek b",
      "2\ny\n");
}

TEST_F(Shell, StatsNeverCountsPartOfACluster) {
  Cluster cluster;
  use(cluster.nodes.front());
  out("for queue in a b c d; do tq push mail$queue 1; done");
  for (Server& node : cluster.nodes) {
    node.call({"ACL", "SETUSER", "default", "-cluster", "resetkeys", "~mail*", "~tq:*"});
  }
  prints("tq stats --field waiting", "4\n");
  for (Server& node : cluster.nodes) {
    node.call({"ACL", "SETUSER", "default", "resetkeys", "~mail*", "~tq:*:{mail*"});
  }
  fails("tq stats", 3, "+cluster|slots");
  prints("tq stats --field waiting maila mailb mailc maild", "4\n");
}

TEST_F(Standalone, WithoutScriptsOnlyThePlainModeWorks) {
  out("redis acl setuser default -@scripting; tq push q a b");
  fails("tq watch q -- true", 3, "--at-most-once");
  prints("counts q; tq pop -a --at-most-once q", "2 0 0 0\na\nb\n");
}

TEST_F(Standalone, ARefusalInsideAScriptNamesTheCommandAndLosesNothing) {
  out("tq push q a; redis acl setuser default -lmove");
  fails("tq pop q", 3, "LMOVE q");
  prints("counts q", "1 0 0 0\n");
}

TEST_F(Standalone, ADelayIsNoticedWithoutChannels) {
  out("redis acl setuser default resetchannels");
  const auto watch = start("tq watch q -n 1");
  await("the consumer", [&] { return server_.info("blocked_clients") == 1; });
  out("tq push --delay 1ms q a");
  EXPECT_EQ(watch->wait().out, "a\n");
}

TEST_F(Shell, SentinelsAreTriedInTurnWithTheirOwnPassword) {
  Monitored monitored(0, "requirepass " + password,
                      cat("requirepass other\nsentinel auth-pass main ", password));
  monitored.sentinels.front().kill();
  set("TQ_URL", monitored.url(":" + password + "@"));
  fails("tq push q a", 3, "authentication failed");
  set("TQ_SENTINEL_PASSWORD", "other");
  prints("tq push q a; tq pop q", "a\n");
  fails("tq push q a -u ${TQ_URL}x", 3, "knows no primary named 'mainx'");
  fails("tq push q a -u redis://:other@" + monitored.sentinels.back().port().address(), 3,
        "is a sentinel");
}

TEST_F(Shell, WatchAndALongPushFollowAManualFailover) {
  Monitored monitored(1);
  set("TQ_URL", monitored.url());
  const auto watch = start("tq watch q -n 2");
  const auto push = start("mkfifo in; exec 5<>in; echo before >&5; exec tq push q <in");
  await("the first task",
        [&] { return watch->out() == "before\n" && sh("counts q").out == "0 0 0 0\n"; });
  await("a failover", [&] {
    return monitored.sentinels.front().call({"SENTINEL", "FAILOVER", "main"}) == "OK";
  });
  await("the new primary", [&] { return &monitored.primary() == &monitored.servers.back(); });
  out("echo after >in");
  EXPECT_EQ(watch->wait().out, "before\nafter\n");
  EXPECT_EQ(monitored.servers.front().info("cmdstat_lpush:calls"), 1U);
}

TEST_F(Shell, AnIdleConsumerWaitsOnTheNewPrimaryWhenTheOldOneIsSilent) {
  Monitored monitored(1);
  set("TQ_URL", monitored.url());
  Server& old_primary = monitored.servers.front();
  Server& new_primary = monitored.servers.back();
  const auto watch = start("exec tq watch q");
  await("a subscription", [&] {
    return old_primary.call({"PUBLISH", "tq:wake:{q}:q", ""}) == "1";
  });
  old_primary.signal(SIGSTOP);
  await("a new subscription", [&] {
    return new_primary.call({"PUBLISH", "tq:wake:{q}:q", ""}) == "1";
  });
  await("a new wait", [&] { return new_primary.info("blocked_clients") == 1; });
}

TEST_F(Standalone, APushThatNoReplicaConfirmsIsNotASuccess) {
  fails("tq push --replicas 1 --connect-timeout 200ms q a", 3, "only 0 of 1 replica");
  fails("tq push --replicas 1 --connect-timeout 200ms --unique q a", 3, "only 0 of 1 replica");
}

}  // namespace
}  // namespace tq::test
