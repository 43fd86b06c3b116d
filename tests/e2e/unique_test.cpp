// What `push --unique` does while a twin of its task runs, and while it waits for room.
#include "support/clock.h"
#include "support/proxy.h"
#include "support/shell.h"

namespace tq::test {
namespace {

// A task that is pushed while its twin runs is a follower of that twin.
class Follower : public Shell {
 protected:
  Follower() { use(server_); }

  // Each run prints the file `version`, and then waits for end_run.
  std::unique_ptr<Process> start_twin(const std::string& options) {
    write_file(path("job"), "cat version; read status <ending; exit $status\n");
    out("mkfifo ending; echo 1 >version; tq push q site");
    auto watch = start(cat("exec tq watch q ", options, " -- sh job"));
    await("the run", [&] { return watch->out() == "1\n"; });
    return watch;
  }

  void end_run(int status) { out(cat("echo ", status, " >ending")); }

  void follow(const std::string& options = {}) {
    fails("echo 2 >version; tq push -v --unique q site " + options, 0, "pushed 1 ");
  }

  void expect_one_more_run() { prints("tq watch q --drain; counts q", "site\n0 0 0 0\n"); }

  Clock clock_;
  Server server_{"", Server::Mode::plain, clock_.environment()};
};

TEST_F(Follower, CountsAsDelayedAndRunsAfterItsTwin) {
  const auto watch = start_twin("-j 2 -n 2");
  follow();
  prints("counts q; tq peek --delayed q | grep -c site", "0 1 1 0\n1\n");
  fails("tq pop q", 1, "");
  end_run(0);
  await("the second run", [&] { return watch->out() == "1\n2\n"; });
  end_run(0);
  expect(watch->wait(), 0);
  prints("counts q", "0 0 0 0\n");
}

TEST_F(Follower, ManyPushesMakeOne) {
  const auto watch = start_twin("-n 1");
  fails("tq push -v --unique q site site", 0, "pushed 1 task to q, skipped 1");
  fails("tq push -v --unique q site", 0, "pushed 0 tasks to q, skipped 1");
  end_run(0);
  expect(watch->wait(), 0);
  expect_one_more_run();
}

TEST_F(Follower, RunsAfterItsTwinHasFailedForGood) {
  const auto watch = start_twin("-n 1");
  follow();
  end_run(1);
  watch->wait();
  prints("tq watch q --drain; counts q", "site\n0 0 0 1\n");
}

TEST_F(Follower, RunsAfterItsTwinIsCancelled) {
  const auto watch = start_twin("--lease 2s");
  follow();
  fails("tq purge -y --running q", 0, "purged 1 ");
  await("the second run", [&] { return watch->out() == "1\n2\n"; });
  prints("counts q", "0 1 0 0\n");
}

TEST_F(Follower, RunsIfItsTwinWasCancelledJustBefore) {
  const auto watch = start_twin("--lease 2s");
  // The consumer is frozen, so that the cancelled hold is still there for the push.
  watch->signal(SIGSTOP);
  fails("echo 2 >version; tq purge -y --running q", 0, "purged 1 ");
  follow();
  watch->signal(SIGCONT);
  await("the second run", [&] { return watch->out() == "1\n2\n"; });
  prints("counts q", "0 1 0 0\n");
}

TEST_F(Follower, RunsIfItsTwinWasCancelledAndTheConsumerHasDied) {
  const auto watch = start_twin("--lease 1s");
  watch->signal(SIGSTOP);
  fails("tq purge -y --running q", 0, "purged 1 ");
  follow();
  watch->stop(SIGKILL);
  prints("tq pop --wait q; counts q", "site\n0 0 0 0\n");
}

TEST_F(Follower, IsDroppedWhenItsTwinIsRetried) {
  const auto watch = start_twin("--retries 1 --backoff 1h");
  follow();
  end_run(1);
  comes_to_print("counts q", "0 0 1 0\n");
  expect(watch->stop(SIGTERM), 0);
  clock_.step(3h);
  expect_one_more_run();
}

TEST_F(Follower, IsDroppedWhenItsTwinIsPutBack) {
  const auto watch = start_twin("--grace 0");
  follow();
  watch->stop(SIGTERM);
  prints("counts q", "1 0 0 0\n");
  expect_one_more_run();
}

TEST_F(Follower, IsDroppedWhenItsTwinIsRequeued) {
  const auto watch = start_twin("--lease 2s");
  follow();
  fails("tq pause q; tq requeue --running q", 0, "requeued 1 ");
  comes_to_print("counts q", "1 0 0 0\n");
}

TEST_F(Follower, IsDroppedWhenItsTwinIsRecovered) {
  const auto watch = start_twin("--lease 1s");
  follow();
  watch->stop(SIGKILL);
  prints("tq pop --wait q; counts q", "site\n0 0 0 0\n");
}

TEST_F(Follower, IsDroppedIfItsTwinsLeaseHadExpiredAlready) {
  start_twin("--lease 1s")->stop(SIGKILL);
  comes_to_print("counts q", "1 0 0 0\n");
  prints("tq push --unique q site; tq pop --wait q; counts q", "site\n0 0 0 0\n");
}

TEST_F(Follower, WaitsForItsOwnDelayAfterItsTwin) {
  const auto watch = start_twin("-n 1");
  follow("--delay 1h");
  end_run(0);
  expect(watch->wait(), 0);
  prints("tq watch q --drain; counts q", "0 0 1 0\n");
  clock_.step(61min);
  expect_one_more_run();
}

TEST_F(Follower, WaitsForItsTwinAfterItsOwnDelay) {
  const auto watch = start_twin("-n 1");
  follow("--delay 1ms");
  prints("tq pop q || counts q", "0 1 1 0\n");
  end_run(0);
  expect(watch->wait(), 0);
  expect_one_more_run();
}

TEST_F(Follower, IsAnOrdinaryTaskIfItsTwinEndsJustAfterTheSearch) {
  const auto watch = start_twin("-n 1");
  Proxy proxy(server_.port());
  proxy.inject_at("\r\nLPUSH\r\n", Proxy::Fault::stall);
  const auto push = start("tq push -v --unique q site --connect-timeout 1m -u " + proxy.url());
  await("the stall", [&] { return !proxy.is_armed(); });
  end_run(0);
  expect(watch->wait(), 0);
  proxy.heal();
  expect(push->wait(), 0, "pushed 1 ");
  prints("counts q", "1 0 0 0\n");
}

TEST_F(Follower, IsNotMadeIfAnotherTwinWaits) {
  const auto watch = start_twin("-n 1");
  fails("tq push --delay 1h q site; tq push -v --unique q site", 0, "skipped 1");
  prints("counts q", "0 1 1 0\n");
}

TEST_F(Follower, AlsoFollowsATaskThatIsBeingPrinted) {
  out("printf %02000000d 1 >task; tq push q --file task; mkfifo go");
  const auto pop = start("tq pop q | { read <go; wc -c; }");
  comes_to_print("counts q", "0 1 0 0\n");
  prints("tq push --unique q --file task; counts q; echo >go", "0 1 1 0\n");
  expect(pop->wait(), 0);
  prints("tq pop --raw q | cmp - task; counts q", "0 0 0 0\n");
}

TEST_F(Follower, ManyAreToldApartFromTheNewTasksAmongThem) {
  out("seq 1 2 6000 | tq push q");
  const auto watch = start(
      "exec tq watch q -n 3000 -j 3 --batch 1000 --persistent -- "
      "sh -c 'until [ -e go ]; do sleep 0.05; done; while read -r task; do echo ok >&3; done'");
  comes_to_print("counts q", "0 3000 0 0\n");
  fails("seq 6000 | tq push -v --unique q", 0, "pushed 6000 ");
  prints("counts q", "3000 3000 3000 0\n");
  out("tq pop --all q | cmp - <(seq 2 2 6000); touch go");
  expect(watch->wait(), 0);
  out("tq pop --all q | sort -n | cmp - <(seq 1 2 6000)");
}

TEST_F(Standalone, APushThatWaitsForRoomDoesNotSendItsInputAgainAndAgain) {
  out("seq -f %0200.0f 3000 >in");
  for (const std::string option : {"", "--unique"}) {
    const auto watch = start("tq watch q -n 3000 --batch 50 | cmp - in");
    const std::uint64_t before = server_.info("total_net_input_bytes");
    out("tq push q --max-length 50 --wait <in " + option);
    expect(watch->wait(), 0);
    EXPECT_LT(server_.info("total_net_input_bytes") - before, 10 * file("in").size()) << option;
  }
}

TEST_F(Standalone, AUniquePushSkipsTheRepeatsInItsInputAlsoAfterAWaitForRoom) {
  out("{ seq 500; seq 500; } >in");
  for (const std::string option : {"", "--front"}) {
    const auto watch = start("tq watch q -n 500 --batch 20 | sort -n");
    fails("tq push -v --unique q --max-length 20 --wait <in " + option, 0,
          "pushed 500 tasks to q, skipped 500");
    EXPECT_EQ(watch->wait().out, sequence(1, 500)) << option;
  }
}

}  // namespace
}  // namespace tq::test
