// Signals, job control and the terminal.
#include "support/shell.h"

namespace tq::test {
namespace {

TEST_F(Standalone, ASignalThatWasIgnoredStaysIgnored) {
  const auto watch = start("trap '' INT; exec nohup tq watch q -n 2 -- echo {}");
  out("tq push q before");
  await("the first task", [&] { return watch->out() == "before\n"; });
  watch->signal(SIGHUP);
  watch->signal(SIGINT);
  out("tq push q after");
  EXPECT_EQ(watch->wait().out, "before\nafter\n");
  expect(watch->wait(), 0);
}

TEST_F(Standalone, EverySubcommandEndsOnSigtermAsPidOne) {
  const std::string isolated = "unshare --user --map-root-user --pid --fork --kill-child ";
  if (sh(isolated + "true").status != 0) GTEST_SKIP() << "this user may not make namespaces";
  out("tq push q a; mkfifo never");
  for (const char* command : {"stats --wait q", "pop --wait empty", "push q --file never",
                              "push q b --max-length 1 --wait"}) {
    const std::uint64_t connections = server_.info("total_connections_received");
    const auto process = start(cat("exec ", isolated, "tq ", command));
    await("a connection", [&, asked = 0U]() mutable {
      return server_.info("total_connections_received") > connections + ++asked;
    });
    out(cat("kill $(cat /proc/", process->pid(), "/task/*/children)"));
    EXPECT_EQ(process->wait().status, 128 + SIGTERM) << command;
  }
}

}  // namespace
}  // namespace tq::test
