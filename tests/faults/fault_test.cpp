// $TQ_FAULTS and $TQ_TASKS make a run longer.
#include <algorithm>
#include <iostream>
#include <thread>

#include "faults/workload.h"
#include "support/clock.h"
#include "support/proxy.h"

namespace tq::test {
namespace {

enum class Blow {
  // These leave every consumer alive and able to reach the server.
  terminate,
  pause_everything,
  step_clock,
  stall_output,
  slow_link,
  // These do not.
  kill,
  stop,
  crash_server,
  cut,
  stall,
  drop_replies,
};

class Faults : public Workload {
 protected:
  Faults() {
    use(server_);
    // The leak checker stops a process as it exits, and hangs if a SIGCONT cancels that.
    set("LSAN_OPTIONS", "detect_leaks=0");
  }

  Audit endure(const std::vector<Blow>& blows, const std::string& options, std::size_t faults) {
    const std::size_t tasks = setting("TQ_TASKS", 50 * faults);
    server_may_be_down_ = std::ranges::count(blows, Blow::crash_server) > 0;
    const std::string link =
        "-u " + proxy_.url() + (server_may_be_down_ ? " --connect-timeout 300ms" : "");
    start_consumers(cat(link, " ", options));
    std::size_t dealt = 0;
    for (; dealt < faults || confirmed() < tasks; ++dealt) {
      const Blow blow = draw(blows);
      // A consumer cannot be expected to keep a lease that it has had no time to renew.
      if (!server_may_be_down_ && (blow == Blow::pause_everything || blow == Blow::step_clock)) {
        std::this_thread::sleep_until(last_jump_ + lease_);
      }
      produce(tasks / std::max<std::size_t>(faults, 1) + 1, link);
      if (below(2) == 0) start_chore(link);
      let_work();
      deal(blow);
      // Stopped consumers and stalled or slow links come back after a few more faults.
      if (below(8) == 0) heal();
      if (now() > output_stalled_until_) resume_output();
      restart_those_that_ended();
    }
    heal();
    resume_output();
    std::cout << dealt << " faults, ";
    return audit();
  }

  // The option that sets this lease, by which pauses and stalls are then measured.
  std::string with_lease(Duration lease) {
    lease_ = lease;
    return "--lease " + format_duration(lease);
  }

  void expect_no_harm(const Audit& audit) {
    EXPECT_EQ(audit.lost, 0U) << audit.examples;
    EXPECT_EQ(audit.repeated, 0U);
    EXPECT_EQ(audit.blamed, 0U);
    EXPECT_GT(ledger_.audit("ordered").confirmed, 0U);
    EXPECT_EQ(ledger_.audit("ordered").out_of_order, 0U);
  }

 private:
  // As from a shuffled deck, so that even a short run has every kind.
  Blow draw(const std::vector<Blow>& blows) {
    if (deck_.empty()) deck_ = blows;
    std::swap(deck_[below(deck_.size())], deck_.back());
    const Blow blow = deck_.back();
    deck_.pop_back();
    return blow;
  }

  void deal(Blow blow) {
    switch (blow) {
      case Blow::terminate: any_consumer().terminate(); break;
      case Blow::pause_everything: pause_everything(); break;
      case Blow::step_clock:
        clock_step_ = -clock_step_;
        clock_.step(clock_step_);
        last_jump_ = now();
        break;
      case Blow::stall_output:
        if (std::filesystem::exists(path("stalled"))) break;
        stall_output();
        output_stalled_until_ = now() + 3 * lease_;
        break;
      case Blow::slow_link: proxy_.set_speed(40ms, 500'000); break;
      case Blow::kill: any_consumer().kill(); break;
      case Blow::stop: stop(any_consumer()); break;
      case Blow::crash_server:
        server_.kill();
        server_.start();
        break;
      case Blow::cut: proxy_.inject(Proxy::Fault::cut); break;
      case Blow::stall: proxy_.inject(Proxy::Fault::stall); break;
      case Blow::drop_replies: proxy_.inject(Proxy::Fault::drop_replies); break;
    }
  }

  // As when a laptop sleeps, every lease runs out while nothing can renew it.
  void pause_everything() {
    std::vector<pid_t> groups = process_groups();
    groups.push_back(server_.pid());
    for (const pid_t group : groups) kill(-group, SIGSTOP);
    std::this_thread::sleep_for(lease_ + lease_ / 5);
    for (const pid_t group : groups) kill(-group, SIGCONT);
    last_jump_ = now();
  }

  static void stop(Consumer& consumer) {
    consumer.stopped = true;
    consumer.process->signal(SIGSTOP);
  }

  void heal() {
    proxy_.heal();
    proxy_.set_speed(0s);
    for (Consumer& consumer : consumers()) {
      if (std::exchange(consumer.stopped, false)) consumer.process->signal(SIGCONT);
    }
  }

  Clock clock_;
  Server server_{"appendonly yes\nappendfsync always", Server::Mode::plain, clock_.environment()};
  Proxy proxy_{server_.port()};
  std::vector<Blow> deck_;
  Duration lease_{};
  std::chrono::seconds clock_step_ = -5s;
  Time last_jump_;  // The end of the last pause, or the last step of the clock.
  Time output_stalled_until_;
};

TEST_F(Faults, NoTaskIsLost) {
  const std::vector blows{Blow::terminate,    Blow::pause_everything,
                          Blow::step_clock,   Blow::stall_output,
                          Blow::slow_link,    Blow::kill,
                          Blow::kill,         Blow::stop,
                          Blow::crash_server, Blow::cut,
                          Blow::stall,        Blow::drop_replies};
  const Audit audit = endure(blows, with_lease(500ms), setting("TQ_FAULTS", 72));
  EXPECT_EQ(audit.lost, 0U) << audit.examples;
}

TEST_F(Faults, LivingConsumersRepeatAndFailNoTask) {
  const std::vector blows{Blow::terminate,  Blow::terminate,    Blow::pause_everything,
                          Blow::step_clock, Blow::stall_output, Blow::slow_link};
  expect_no_harm(endure(blows, with_lease(1s), setting("TQ_FAULTS", 30)));
}

TEST_F(Faults, SigtermRepeatsNoTask) {
  expect_no_harm(endure({Blow::terminate}, "", setting("TQ_FAULTS", 150)));
}

TEST_F(Faults, TheCheckerSeesWhatAtMostOnceLoses) {
  const Audit audit = endure({Blow::kill}, "--at-most-once", 60);
  EXPECT_GT(audit.lost, 0U);
  EXPECT_EQ(audit.repeated, 0U);
}

TEST(Checker, SeesEachKindOfHarm) {
  Ledger ledger;
  for (const char* task : {"first", "second", "lost", "moved"}) ledger.confirm("q", task);
  ledger.note_uncertain("q", "unknown");
  for (const char* task : {"second", "first", "first", "unknown"}) ledger.find("q", task);
  ledger.find("r", "moved");
  const Audit audit = ledger.audit();
  EXPECT_EQ(audit.lost, 2U);
  EXPECT_EQ(audit.moved, 1U);
  EXPECT_EQ(audit.repeated, 1U);
  EXPECT_EQ(audit.out_of_order, 1U);
  EXPECT_EQ(ledger.audit("q").moved, 0U);
}

TEST(Checker, TakesNoCrashForASignalThatItSent) {
  const Consumer signalled{.script = "", .terminated = true, .killed = true};
  for (const int signal : {SIGSEGV, SIGABRT, SIGPIPE}) {
    EXPECT_FALSE(signalled.may_end_with({128 + signal, "", ""}, true));
  }
  EXPECT_TRUE(signalled.may_end_with({128 + SIGKILL, "", ""}, true));
  EXPECT_FALSE(Consumer{}.may_end_with({128 + SIGKILL, "", ""}, true));
}

// Reads /proc after the first tenth of the commands and after the last.
TEST_F(Standalone, MemoryAndDescriptorsStayFlat) {
  const std::size_t commands = setting("TQ_TASKS", 4000);
  const auto watch =
      start("exec tq watch q -j 2 --retries 1 --backoff 0 -- test {} -gt 9 2>/dev/null");
  const auto measure_after = [&](std::size_t tasks) {
    EXPECT_EQ(start(cat("seq ", tasks, " | tq push q; tq stats --wait q"))->wait(1h).status, 0);
    await("the consumer to be idle", [&] { return server_.info("blocked_clients") == 1; });
    const Words figures = lines_of(
        out(cat("cd /proc/", watch->pid(), "; ls fd | wc -l; awk '/VmRSS/ { print $2 }' status")));
    std::cout << "after " << tasks << " more commands: " << figures.at(0) << " descriptors, "
              << figures.at(1) << " KiB\n";
    return std::pair(std::stoi(figures.at(0)), std::stoi(figures.at(1)));
  };
  const auto early = measure_after(commands / 10);
  const auto late = measure_after(commands);
  EXPECT_EQ(late.first, early.first);
  EXPECT_LE(late.second, early.second + early.second / 10);
}

}  // namespace
}  // namespace tq::test
