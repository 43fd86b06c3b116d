// A consumer that is alive and can reach a queue's server keeps its tasks and is never blamed for
// them, whatever its output, its other queues, the name service or the clocks do.
#include <fcntl.h>

#include <thread>

#include "os/wait.h"
#include "support/clock.h"
#include "support/name_service.h"
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

// With a lease of 1 s, a task that is not renewed for this long may be recovered.
constexpr Duration lease = 1s;
constexpr Duration past_recovery = 2 * lease + 200ms;

class LivingConsumer : public Shell {
 protected:
  LivingConsumer() {
    use(server_);
    write_file(path("busy"), "");
    write_file(path("job"), R"sh(
      echo "$TQ_QUEUE $TQ_TASK $TQ_ATTEMPT" >>started
      case $TQ_TASK in
        bad) exit 1 ;;
        long) while [ -e busy ]; do sleep 0.02; done ;;
      esac
    )sh");
  }

  // Returns once the script's consumer is running the task `long`.
  std::unique_ptr<Process> start_holder(const std::string& script, const std::string& queue = "q") {
    out(cat("tq push ", queue, " long"));
    auto holder = start(script);
    await_start(queue + " long");
    return holder;
  }

  std::unique_ptr<Process> start_holder() {
    return start_holder("exec tq watch q --lease 1s -- sh job");
  }

  void await_start(const std::string& task) {
    await(task + " to start", [&] { return contains(file("started"), task); });
  }

  // Another consumer looks for work for longer than a recovery takes.
  void expect_nothing_to_take(const std::string& queue = "q") {
    prints(cat("tq watch ", queue, " --lease 1s --timeout 3s"), "");
  }

  // Lets the long task end, and expects that it ran once, at its first attempt.
  void finish(Process& holder, const std::string& queue = "q") {
    std::filesystem::remove(path("busy"));
    comes_to_print(cat("tq stats --field running ", queue), "0\n");
    const std::string started = file("started");
    EXPECT_EQ(occurrences(started, " long "), 1U) << started << holder.err();
    prints(cat("tq peek --failed --match long ", queue), "");
  }

  // The holder stays frozen until the rival has served a task, so the rival is first to see the
  // state of the leases.
  void thaw_after_rival(Process& holder, const Process& rival) {
    const std::size_t served = occurrences(rival.out(), "probe");
    server_.call({"LPUSH", "q", "probe"});
    await("the rival", [&] { return occurrences(rival.out(), "probe") > served; });
    holder.signal(SIGCONT);
  }

  std::unique_ptr<Process> start_idle_rival() {
    auto rival = start("exec tq watch q --lease 1s");
    await("the rival", [&] { return server_.info("blocked_clients") >= 1; });
    return rival;
  }

  Clock clock_;
  Server server_{"appendonly yes", Server::Mode::plain, clock_.environment()};
};

TEST_F(LivingConsumer, ALateReplyMovesNoTaskToAQueueWithTheSameTag) {
  const auto holder = start_holder(
      "exec tq watch {app}mail {app}delete -n 2 --connect-timeout 300ms -- sh job", "{app}mail");
  out("tq push {app}mail next");
  server_.signal(SIGSTOP);
  std::filesystem::remove(path("busy"));
  await("the outage to be logged", [&] { return !holder->err().empty(); });
  server_.signal(SIGCONT);
  expect(holder->wait(), 0);
  EXPECT_EQ(file("started"), "{app}mail long 1\n{app}mail next 1\n");
}

TEST_F(LivingConsumer, ALostReplyMovesNoTaskToAQueueWithTheSameTag) {
  Proxy proxy(server_.port());
  set("PROXY", proxy.url());
  const auto holder = start_holder(
      "exec tq watch -u $PROXY {app}mail {app}delete -n 2 --lease 1h -- sh job", "{app}mail");
  out("tq push {app}mail next");
  proxy.inject(Proxy::Fault::drop_replies);
  std::filesystem::remove(path("busy"));
  expect(holder->wait(), 0);
  EXPECT_EQ(file("started"), "{app}mail long 1\n{app}mail next 1\n");
}

// Three deaths would fail the task.
TEST_F(LivingConsumer, KeepsItsTaskThroughThreePausesOfEverything) {
  const auto holder = start_holder();
  const auto rival = start_idle_rival();
  for (int pause = 0; pause < 3; ++pause) {
    holder->signal(SIGSTOP);
    rival->signal(SIGSTOP);
    server_.signal(SIGSTOP);
    std::this_thread::sleep_for(past_recovery);
    server_.signal(SIGCONT);
    rival->signal(SIGCONT);
    thaw_after_rival(*holder, *rival);
    // By now the holder has renewed, or else the rival has finished a recovery.
    std::this_thread::sleep_for(lease + 200ms);
  }
  EXPECT_EQ(rival->out(), "probe\nprobe\nprobe\n");
  finish(*holder);
}

TEST_F(LivingConsumer, KeepsItsTaskWhenTheServersClockSteps) {
  const auto holder = start_holder();
  const auto rival = start_idle_rival();
  for (const auto step : {1h, -2h, 1h}) {
    holder->signal(SIGSTOP);
    clock_.step(step);
    thaw_after_rival(*holder, *rival);
    expect_nothing_to_take();
  }
  EXPECT_EQ(rival->out(), "probe\nprobe\nprobe\n");
  finish(*holder);
}

TEST_F(LivingConsumer, KeepsItsTaskWhenItsOwnClockSteps) {
  Clock own;
  const auto holder = start_holder(
      cat("exec ", own.prefix(), "tq watch q --lease 1s --task-timeout 10m -- sh job"));
  for (const auto step : {1h, -2h}) {
    own.step(step);
    expect_nothing_to_take();
  }
  finish(*holder);
}

TEST_F(LivingConsumer, RecoversADeadOnesTaskAfterTheClockStepsBack) {
  start_holder()->stop(SIGKILL);
  clock_.step(-1h);
  prints("tq watch q -n 1 --lease 1s --timeout 20s", "long\n");
}

TEST_F(LivingConsumer, KeepsItsRateAfterTheClockStepsBack) {
  prints("tq push q a b; tq watch q -n 1 --rate 1/s", "a\n");
  clock_.step(-1h);
  prints("timeout 20 tq watch q -n 1 --rate 1/s", "b\n");
}

TEST_F(LivingConsumer, KeepsItsTaskFromOneThatStartsJustAfterAnOutage) {
  const auto holder = start_holder();
  server_.kill();
  std::this_thread::sleep_for(past_recovery);
  holder->signal(SIGSTOP);
  server_.start();
  await("the data", [&] { return server_.call({"LLEN", "q"}) == "0"; });
  const auto newcomer = start("exec tq watch q --lease 1s");
  thaw_after_rival(*holder, *newcomer);
  expect_nothing_to_take();
  EXPECT_EQ(newcomer->out(), "probe\n");
  finish(*holder);
}

TEST_F(LivingConsumer, KeepsItsTaskWhileItsLogIsFull) {
  const auto holder = start_holder(R"sh(
    mkfifo log
    exec 7<>log
    dd if=/dev/zero of=log bs=4096 oflag=nonblock 2>/dev/null
    exec tq watch q -j 2 --lease 1s -- sh job >log 2>&1
  )sh");
  out("tq push q bad");
  await_start("q bad");
  expect_nothing_to_take();
  const auto reader = start("exec cat log");
  await("the message", [&] { return contains(reader->out(), "kept as failed"); });
  finish(*holder);
}

TEST_F(LivingConsumer, KeepsATaskThatItsReaderIsSlowToRead) {
  const auto watch = start(R"sh(
    seq 100000 | tq push q --file -
    tq watch q -n 1 --lease 1s | { TQ_TASK=long sh job; cat; }
  )sh");
  comes_to_print("counts q", "0 1 0 0\n");
  expect_nothing_to_take();
  std::filesystem::remove(path("busy"));
  const Result result = watch->wait();
  expect(result, 0);
  EXPECT_TRUE(result.out == sequence(1, 100000) + "\n");
}

// The output of a terminal, $TERMINAL, is held with Ctrl-S.
class HeldTerminal : public LivingConsumer {
 protected:
  HeldTerminal() : keyboard_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK)) {
    if (unlockpt(keyboard_.get()) != 0) throw std::runtime_error("cannot make a terminal");
    const std::string name = ptsname(keyboard_.get());
    set("TERMINAL", name);
    terminal_ = os::Fd(open(name.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC));
    os::write_all(keyboard_.get(), "\x13");
    await("Ctrl-S to act", [&] { return !os::wait_for(terminal_.get(), POLLOUT, now()); });
  }

  void shows_after_ctrl_q(std::string_view text) {
    os::write_all(keyboard_.get(), "\x11");
    std::string shown;
    await(text, [&] { return contains(shown += os::read_available(keyboard_), text); });
  }

 private:
  os::Fd keyboard_;
  os::Fd terminal_;
};

TEST_F(HeldTerminal, AMessageHoldsUpNoRenewal) {
  const auto holder = start_holder("exec tq watch q -j 2 --lease 1s -- sh job >$TERMINAL 2>&1");
  out("tq push q bad");
  await_start("q bad");
  expect_nothing_to_take();
  shows_after_ctrl_q("kept as failed");
  finish(*holder);
}

TEST_F(HeldTerminal, APrintedTaskStaysWithItsConsumer) {
  const auto watch = start("tq push q printed; exec tq watch q -n 1 --lease 1s >$TERMINAL");
  comes_to_print("counts q", "0 1 0 0\n");
  expect_nothing_to_take();
  shows_after_ctrl_q("printed");
  expect(watch->wait(), 0);
  prints("counts q", "0 0 0 0\n");
}

TEST_F(LivingConsumer, KeepsItsTasksThroughADownloadThatOutlastsTheLease) {
  Proxy proxy(server_.port());
  proxy.set_speed(20ms, 300'000);
  const auto holder =
      start_holder(cat("exec tq watch q -j 2 --lease 1s -u ", proxy.url(), " -- sh job"));
  out("head -c 1M /dev/zero | tq push q --file -");
  comes_to_print("redis llen q; tq stats --field running q", "0\n2\n");
  prints("tq watch q --lease 1s --timeout 3s -- wc -c", "");
  finish(*holder);
  // A task of this size is not in the environment.
  EXPECT_EQ(file("started"), "q long 1\nq  1\n");
}

// The consumer has connected, and any further lookup of its server's name will hang.
TEST_F(LivingConsumer, GivesUpATaskThatWasRecoveredDuringItsDownload) {
  Proxy proxy(server_.port());
  proxy.set_speed(0s, 1'000'000);
  const auto frozen = start(cat("head -c 5000000 /dev/zero | tq push q --file -; exec tq -u ",
                                proxy.url(), " watch q --drain --lease 1s -- sleep 1000"));
  comes_to_print("counts q", "0 1 0 0\n");
  frozen->signal(SIGSTOP);
  out("tq watch q --drain --lease 1s -- true");
  frozen->signal(SIGCONT);
  expect(frozen->wait(), 0);
  prints("counts q", "0 0 0 0\n");
}

TEST_F(LivingConsumer, KeepsItsTaskWhenNoSentinelIsLeft) {
  Monitored monitored(0);
  use(monitored.primary());
  const auto holder =
      start_holder(cat("exec tq -u ", monitored.url(), " watch q --lease 1s -- sh job"));
  for (Server& sentinel : monitored.sentinels) sentinel.kill();
  Server& primary = monitored.servers.front();
  primary.call({"CLIENT", "PAUSE", "700", "WRITE"});
  await("a renewal", [&] { return primary.info("blocked_clients") > 0; });
  primary.call({"CLIENT", "KILL", "TYPE", "normal"});
  expect_nothing_to_take();
  finish(*holder);
}

TEST_F(LivingConsumer, DrainsADeadOnesTaskAlsoUnderARate) {
  const auto dead = start_holder("exec tq watch q --lease 3s -- sh job");
  dead->stop(SIGKILL);
  const auto drain = start("tq push q a b; exec tq watch q --drain --rate 1/s -- echo {}");
  await("the first task", [&] { return drain->out() == "a\n"; });
  out("redis rpop q");
  EXPECT_TRUE(drain->wait().out.ends_with("long\n"));
}

class HungLookup : public LivingConsumer {
 protected:
  void SetUp() override {
    if (!names_.is_available()) GTEST_SKIP() << "this user may not make namespaces";
    holder_ = start_holder(cat("exec ", names_.prefix(), "tq watch q -j 2 --lease 1s -u ",
                               NameService::host, ":", server_.port().number(), " -- sh job"));
    await("the free job to wait", [&] { return server_.info("blocked_clients") == 1; });
    names_.hang(*holder_);
  }

  void expect_no_harm() {
    expect_nothing_to_take();
    finish(*holder_);
    holder_->signal(SIGTERM);
    expect(holder_->wait(), 0);
  }

 private:
  NameService names_;
  std::unique_ptr<Process> holder_;
};

TEST_F(HungLookup, ReplacingAWaitingConnectionHoldsUpNoRenewal) {
  prints(R"sh(
    id=$(redis client list | sed -n 's/^id=\([0-9]*\) .* flags=b .*/\1/p')
    redis client kill id "$id"
  )sh",
         "1\n");
  expect_no_harm();
}

TEST_F(HungLookup, TheLastAddressServesWhenEveryConnectionIsLost) {
  EXPECT_NE(server_.call({"CLIENT", "KILL", "TYPE", "normal"}), "0");
  expect_no_harm();
}

// The queue `high` goes out of service while a task of `low`, on another node, is running.
class PartOfACluster : public LivingConsumer {
 protected:
  void expect_no_harm_from(const std::function<void(Server&)>& outage) {
    Cluster cluster(false, "cluster-require-full-coverage no");
    Server& doomed = cluster.primary_of("high");
    ASSERT_NE(&doomed, &cluster.primary_of("low"));
    use(cluster.primary_of("low"));
    const auto holder = start_holder(
        "exec tq watch high low -j 2 --lease 1s --connect-timeout 2s -- sh job", "low");
    outage(doomed);
    expect_nothing_to_take("low");
    out("tq push low next");
    await_start("low next");
    finish(*holder, "low");
  }
};

TEST_F(PartOfACluster, AnUnservedSlotHoldsUpNoOtherQueue) {
  expect_no_harm_from([](Server& node) {
    EXPECT_EQ(node.call({"CLUSTER", "DELSLOTS", node.call({"CLUSTER", "KEYSLOT", "high"})}), "OK");
  });
}

TEST_F(PartOfACluster, ADeadNodeHoldsUpNoOtherQueue) {
  expect_no_harm_from([](Server& node) { node.kill(); });
}

TEST_F(PartOfACluster, ASilentNodeHoldsUpNoOtherQueue) {
  expect_no_harm_from([](Server& node) { node.signal(SIGSTOP); });
}

TEST_F(PartOfACluster, ASilentNodeStopsNeitherWakeUpsNorARate) {
  Cluster cluster(false, "cluster-require-full-coverage no");
  Server& living = cluster.primary_of("high");
  Server& silent = cluster.primary_of("low");
  use(living);
  const auto watch = start("exec tq watch high low --rate 100/s --connect-timeout 1h");
  await("a wait",
        [&] { return living.info("blocked_clients") + silent.info("blocked_clients") == 2; });
  silent.signal(SIGSTOP);
  for (int task = 1; task <= 3; ++task) {
    living.call({"LPUSH", "high", cat(task)});
    await("the task", [&] { return watch->out() == sequence(1, task); });
    await("the next wait", [&] { return living.info("blocked_clients") == 1; });
  }
}

TEST_F(PartOfACluster, WaitingForASilentNodeTakesNoProcessorTime) {
  Cluster cluster(false);
  use(cluster.primary_of("low"));
  const auto holder =
      start_holder("exec tq watch high -j 2 --lease 1s --connect-timeout 3s -- sh job", "high");
  cluster.primary_of("high").signal(SIGSTOP);
  comes_to_log(*holder, "trying again");
  const std::string ticks = out(cat("awk '{ print $14 + $15 }' /proc/", holder->pid(), "/stat"));
  EXPECT_LT(std::stoi(ticks), 30);
}

}  // namespace
}  // namespace tq::test
