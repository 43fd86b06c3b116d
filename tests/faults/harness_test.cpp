// The tools that other tests rely on. If one of them did nothing, those tests would pass in vain.
#include <sys/socket.h>

#include "os/socket.h"
#include "support/clock.h"
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

class Harness : public Standalone {
 protected:
  Harness() { set("REDIS_CLI", cat("-p ", proxy_.port().number())); }

  Proxy proxy_{server_.port()};
};

TEST_F(Harness, OnlyAChainOfRequestsAddsRoundTrips) {
  proxy_.set_speed(200ms);
  prints("redis -r 3 incr n", sequence(1, 3));
  EXPECT_EQ(proxy_.counts().round_trips, 3U);
  proxy_.reset_counts();
  out("for i in $(seq 1000); do echo incr n; done | redis --pipe");
  EXPECT_EQ(proxy_.counts().round_trips, 1U);
  EXPECT_EQ(proxy_.counts().connections, 1U);
}

TEST_F(Harness, ASlowLinkDeliversEveryByteAndNoneEarly) {
  proxy_.set_speed(100ms, 1'000'000);
  const Time started = now();
  prints("seq 50000 | redis -x echo", sequence(1, 50000) + "\n");
  EXPECT_GE(now() - started, 100ms + 2 * 288ms);
}

TEST_F(Harness, AClientThatDoesNotReadHoldsUpNoOther) {
  server_.call({"SETRANGE", "large", "40000000", "x"});
  const os::Fd client = os::connect_to({"127.0.0.1", proxy_.port().number()}, patience);
  os::write_all(client.get(), "GET large\r\n");
  await("the proxy to fill", [&] { return server_.info("total_net_output_bytes") > 16'000'000; });
  prints("redis ping", "PONG\n");
}

TEST_F(Harness, AnIdleLinkDiesWithoutAWord) {
  proxy_.set_idle_limit(300ms);
  const os::Fd client = os::connect_to({"127.0.0.1", proxy_.port().number()}, patience);
  await("the link to die", [&] { return proxy_.counts().idle_deaths == 1; });
  os::write_all(client.get(), "SET key lost\r\n");
  prints("redis exists key", "0\n");
  char byte = 0;
  EXPECT_EQ(recv(client.get(), &byte, 1, MSG_DONTWAIT), -1);
  EXPECT_EQ(errno, EAGAIN);
}

TEST_F(Harness, LongAndUnknownCommandsAreRefused) {
  proxy_.imitate({.most_arguments = 4, .unknown_commands = {"WAIT"}, .version = "4.0.0"});
  prints("redis lpush q a b", "2\n");
  fails("redis -e lpush q a b c", 1, "too many arguments");
  fails("redis -e wait 0 0", 1, "unknown command 'WAIT'");
  prints("redis llen q; redis hello 2 | sed -n 4p", "2\n4.0.0\n");
}

TEST_F(Harness, KeysInTwoSlotsAreRefused) {
  proxy_.imitate({.is_sharded = true});
  for (const char* request : {"brpop a b 1", "lmove a b left left", "eval 'return 1' 2 a b"}) {
    fails(cat("redis -e ", request), 1, "CROSSSLOT");
  }
  // The key 49747 has the same slot as foo{}, whose empty braces are no tag.
  prints("redis eval 'return 1' 2 a '{a}b' c; redis exists 'foo{}' 49747", "1\n0\n");
  const std::string replies = out(R"sh(printf '%s\n' multi 'incr a' 'incr b' exec | redis)sh");
  EXPECT_TRUE(contains(replies, "CROSSSLOT") && contains(replies, "EXECABORT")) << replies;
  prints("redis exists a; redis incr b", "0\n1\n");
}

TEST_F(Harness, SortIgnoresDescHoweverItIsCalled) {
  set("SCRIPT", "return redis.call('SORT', 'q', 'DESC', 'BY', 'nosort')");
  server_.call({"RPUSH", "q", "1", "2"});
  prints(R"sh(redis eval "$SCRIPT" 0)sh", "2\n1\n");
  proxy_.imitate({.ignores_desc = true});
  prints(R"sh(
    redis sort q by nosort desc
    redis eval "$SCRIPT" 0
    redis evalsha "$(printf %s "$SCRIPT" | sha1sum | cut -c -40)" 0
    redis evalsha "$(redis script load "$SCRIPT ")" 0
  )sh",
         "1\n2\n1\n2\n1\n2\n1\n2\n");
}

TEST_F(Harness, AClockStepsBothWays) {
  Clock clock;
  const Server server({}, Server::Mode::plain, clock.environment());
  const auto hours_ahead = [](const std::string& seconds) {
    const WallTime time{std::chrono::seconds(std::stoll(seconds))};
    return std::chrono::round<std::chrono::hours>(time - wall_now()).count();
  };
  // Valkey 9 may give the old time for a moment.
  clock.step(2h);
  EXPECT_TRUE(eventually([&] { return hours_ahead(server.call({"TIME"})) == 2; }));
  clock.step(-5h);
  EXPECT_TRUE(eventually([&] { return hours_ahead(server.call({"TIME"})) == -3; }));
  EXPECT_EQ(hours_ahead(out(clock.prefix() + "date +%s")), -3);
}

}  // namespace
}  // namespace tq::test
