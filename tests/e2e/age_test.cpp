// The age of the oldest waiting task. Time passes by steps of the server's clock.
#include <nlohmann/json.hpp>

#include "support/clock.h"
#include "support/shell.h"
#include "unit/random.h"

namespace tq::test {
namespace {

class Age : public Shell {
 protected:
  Age() { use(server_); }

  void pass(std::chrono::seconds time) {
    clock_.step(time);
    stepped_ += time;
  }
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(now().time_since_epoch() + stepped_).count();
  }

  std::optional<double> age() {
    const nlohmann::json value =
        nlohmann::json::parse(out("tq stats --json q"))["queues"][0]["oldest_seconds"];
    return value.is_null() ? std::nullopt : std::optional(value.get<double>());
  }

  // The times between which something happened.
  struct Span {
    double from;
    double to;
  };

  // The age is right if the oldest task was pushed within this span.
  void expect_age_since(Span pushed) {
    const double least = seconds() - pushed.to - 2;
    const double found = age().value_or(-1);
    EXPECT_GE(found, least);
    EXPECT_LE(found, seconds() - pushed.from + 2);
  }

  Span push(const std::string& script) {
    const double from = seconds();
    out(script);
    return {from, seconds()};
  }

  Clock clock_;
  Server server_{"", Server::Mode::plain, clock_.environment()};
  Duration stepped_{};
};

TEST_F(Age, IsRightWithNoConsumerWhoeverTakesTheTasks) {
  const Span first = push("seq 10 | tq push q");
  pass(100s);
  const Span second = push("tq push q a b c");
  pass(50s);
  const Span third = push("tq push q x y z");
  pass(20s);
  expect_age_since(first);
  fails("tq stats q --max-age 2m", 1, "over --max-age 2m");
  out("redis rpop q 4; tq push --front q urgent; tq purge -y q --task y --task b");
  expect_age_since(first);
  out("tq pop -n 7 q");
  expect_age_since(second);
  out("tq stats q --max-age 2m; tq stats --prometheus | grep -q "
      "'^tq_oldest_waiting_seconds{queue=\"q\"} [78]'");
  out("redis acl setuser monitor on nopass '~*' +llen +zcard +exists +hmget +zrange +time; redis "
      "rpop q 2");
  set("TQ_URL", "redis://monitor:any@" + server_.port().address());
  expect_age_since(third);
}

TEST_F(Age, OutlastsWhatOthersDoBehindAndAheadOfTheOldestTask) {
  const Span first = push("tq push q old");
  pass(100s);
  for (const char* script : {
           "redis config set maxmemory 1; ! tq push q refused; redis config set maxmemory 0",
           "redis rpush q urgent",
           "tq push q new",
           "for i in 1 2; do yes | head -n 20000 | tq push q & done; wait",
       }) {
    SCOPED_TRACE(script);
    out(script);
    expect_age_since(first);
  }
}

// The first push waits for a replica between its tasks and their count, and meanwhile another
// client counts them. Neither kind of task here can be told from its neighbours.
TEST_F(Age, CountsNoTaskTwice) {
  const Span first = push("tq push q old");
  pass(100s);
  const std::string blocked = "redis client list | awk -F '[= ]' '/flags=b/ { print $2 }'";
  for (const std::string& task : Words{"same", std::string(20'000, 'x')}) {
    set("TASK", task);
    for (const std::string other : {"tq push q $TASK", "tq purge -y q --task none"}) {
      SCOPED_TRACE(cat(other, ", with ", task.size(), " bytes"));
      out("tq push q $TASK");
      const auto slow = start("tq push --replicas 1 --connect-timeout 1m q $TASK $TASK");
      await("a push that waits", [&] { return !out(blocked).empty(); });
      out(cat(other, "; redis client unblock $(", blocked, ")"));
      slow->wait();
      expect_age_since(first);
    }
  }
}

TEST_F(Age, OutlastsAPurgeThatRenumbersThousandsOfMarks) {
  out("seq 9000 | xargs redis-cli -u $TQ_URL lpush q");
  const Span marked = push(R"sh(seq 9000 | awk -v now="$(redis time | head -n 1)" '
    { printf "zadd tq:arrivals:{q}:q %.0f %.0f000000:\n", 1e12 + $1, now - 9000 + $1 - 1 }
    END { print "zadd tq:arrivals:{q}:q -9000 waiting" }' | redis)sh");
  expect_age_since({marked.from - 9000, marked.to - 9000});
  out("tq purge -y q --match 5");
  expect_age_since({marked.from - 9000, marked.to - 8992});
}

TEST_F(Age, OfDelayedTasksIsKnownAfterAShortLivedConsumerHasReleasedThem) {
  for (const std::string consumer :
       {"tq pop q", "tq watch q -n 1 -- true", "tq watch q --release-only --drain"}) {
    out("tq purge -y q; tq push --delay 1s q a b c");
    pass(2s);
    const Span released = push(consumer);
    pass(100s);
    expect_age_since(released);
  }
}

TEST_F(Age, IsNotInheritedAfterAPurge) {
  for (const std::string task : {"b", "c"}) {
    out("tq purge -y q; tq push q a b c; tq purge -y q --task " + task);
    pass(100s);
    out("redis rpop q 2; redis lpush q fresh");
    EXPECT_FALSE(age()) << task;
  }
}

TEST_F(Age, OfAnotherClientsTasksIsCountedWhileTheBreakerIsOpen) {
  const auto watch = start("tq push q a; exec tq watch q --lease 1h --breaker 1 -- false");
  comes_to_print("counts q", "0 0 0 1\n");
  const Span pushed = push("seq 100 | xargs redis-cli -u $TQ_URL lpush q");
  await("an age", [&] { return age().has_value(); });
  expect_age_since({pushed.from, seconds()});
}

TEST_F(Age, OfAnotherClientsTasksIsKnownOnlyWhileAConsumerLives) {
  out("redis lpush q a b");
  EXPECT_FALSE(age());
  fails("tq stats q --max-age 0", 0, "is unknown");
  prints("tq stats q | awk 'END { print $NF }'", "-\n");
  const double started = seconds();
  const auto watch = start("exec tq watch q --lease 1h -- sleep 1000");
  await("an age", [&] { return sh("counts q").out == "1 1 0 0\n" && age().has_value(); });
  const Span seen{started, seconds()};
  pass(100s);
  expect_age_since(seen);
}

TEST_F(Age, KeepsLittleDataWhichGoesWithTheQueue) {
  const Time start = now();
  out("for task in $(seq 40); do tq push q $task; done");
  EXPECT_LE(std::stoi(out("redis zcard 'tq:arrivals:{q}:q'")), 2 + (now() - start) / 1s);
  prints("tq pop -a q >/dev/null; tq push r a; tq purge -y r; redis keys 'tq:arrivals:*'", "\n");
}

// Each task is named after the number of the step at which it was first pushed.
TEST_F(Age, IsNeverTooHigh) {
  Random random(1);
  std::vector<double> pushed_at;
  std::size_t known = 0;
  for (int step = 0; step < 150; ++step) {
    const std::string tasks = cat("$(seq -f ", step, ".%g ", 1 + random.below(6), ")");
    const std::string some = cat(1 + random.below(5));
    const Words actions{"tq push q " + tasks,
                        "tq push q " + tasks,
                        "tq push --unique q " + tasks,
                        "tq push --front q " + tasks,
                        "tq push --delay 20s q " + tasks,
                        "redis lpush q " + tasks,
                        "redis rpop q " + some,
                        cat("redis rpop q ", some, "; redis lpush q ", tasks),
                        "tq pop q -n " + some,
                        cat("tq watch q -t 1ms -n 2 --retries 1 --backoff 15s -- ",
                            "sh -c '[ $TQ_ATTEMPT = 1 ] && kill $PPID; false'"),
                        "tq watch q -t 1ms -n 1 --lease 200ms -- sh -c 'kill -KILL $PPID'",
                        "tq watch q -t 1ms -n 1 -- false",
                        "tq requeue q",
                        "tq requeue q --front",
                        "tq requeue q --waiting -n " + some,
                        "tq purge -y q --match ." + some};
    const std::string& action = actions[random.below(actions.size())];
    pushed_at.push_back(seconds());
    sh(action);
    pass(std::chrono::seconds(random.below(30)));
    const std::optional<double> found = age();
    double earliest = seconds();
    for (const std::string& task : lines_of(out("tq peek -a q"))) {
      earliest = std::min(earliest, pushed_at.at(std::stoul(task)));
    }
    ASSERT_LE(found.value_or(0), seconds() - earliest + 2)
        << "after step " << step << ": " << action;
    if (found > 0) ++known;
  }
  EXPECT_GT(known, 80U);
}

}  // namespace
}  // namespace tq::test
