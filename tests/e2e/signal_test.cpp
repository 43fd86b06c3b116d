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

TEST_F(Standalone, ASecondHangUpDoesNotEndTheGrace) {
  const auto watch = start(
      "mkfifo go; tq push q a; exec tq watch q --grace 1h -- sh -c 'echo $$ >pid; exec cat go'");
  pid_in("pid");
  watch->signal(SIGHUP);
  comes_to_log(*watch, "stopping");
  for (int renewal = 0; renewal < 2; ++renewal) {
    const std::string leases = "redis zrange 'tq:leases:{q}:q' 0 -1 withscores";
    const std::string before = out(leases);
    watch->signal(SIGHUP);
    await("a renewal", [&] { return out(leases) != before; });
  }
  prints(": >go; tq stats q --wait >/dev/null; counts q", "0 0 0 0\n");
}

TEST_F(Standalone, ASignalEndsAConsumerWhoseLastMessageIsStalled) {
  const auto watch = start(R"sh(mkfifo log; exec 5<>log; tq push q a
    dd if=/dev/zero of=log bs=1 oflag=nonblock 2>/dev/null
    exec tq watch q --log /dev/full -- true 2>&5)sh");
  comes_to_print("redis hget 'tq:counters:{q}:q' done", "1\n");
  await("the exit", [&] {
    watch->signal(SIGTERM);
    return !watch->is_running();
  });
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

TEST_F(Standalone, PopAsPidOneWaitsForItsReader) {
  const std::string isolated = "unshare --user --map-root-user --pid --fork --kill-child ";
  if (sh(isolated + "true").status != 0) GTEST_SKIP() << "this user may not make namespaces";
  out("tq push q a; mkfifo pipe");
  const auto pop = start("exec 5<>pipe; exec " + isolated + "tq pop q --lease 500ms >&5");
  comes_to_print("counts q", "0 1 0 0\n");
  // Any other pop exits after 1s, and this one's lease would then run out.
  fails("tq pop -t 2.5s q", 1, "");
  ASSERT_TRUE(pop->is_running());
  prints("head -n 1 pipe", "a\n");
  expect(pop->wait(), 0);
  prints("counts q", "0 0 0 0\n");
}

// An interactive shell in a terminal, to type at.
class Terminal : public Standalone {
 protected:
  Terminal() {
    await("tmux", [&] { return std::filesystem::exists(path("tmux")); });
    out("tmux -S tmux new -d -x 100 -y 50 env PS1=ready: bash --norc -i");
    comes_to_show("ready:");
  }
  ~Terminal() override { tmux_->stop(SIGTERM); }

  void type(const std::string& line) {
    write_file(path("keys"), line + "\n");
    out("tmux -S tmux load-buffer keys; tmux -S tmux paste-buffer");
  }
  void press(const std::string& key) { out("tmux -S tmux send-keys " + key); }
  std::string screen() { return out("tmux -S tmux capture-pane -p"); }
  void comes_to_show(const std::string& text, std::size_t times = 1) {
    EXPECT_TRUE(eventually([&] { return occurrences(screen(), text) >= times; }))
        << text << " is not in:\n"
        << screen();
  }

  // A command that asks for a password as ssh and sudo do.
  void write_asker() {
    write_file(path("ask"), R"sh(exec </dev/tty
      stty -echo && printf 'password for %s: ' "$1" >/dev/tty && read -r word && stty echo &&
        echo "$1 $word" >>answers)sh");
  }

 private:
  std::unique_ptr<Process> tmux_ = start("exec tmux -S tmux -f /dev/null -D");
};

TEST_F(Terminal, CommandsThatPromptGetTheirAnswersInTurn) {
  write_asker();
  type("tq push q a b; tq watch q --drain -j 2 -- sh ask {}; echo status=$?");
  comes_to_show("password for");
  type("secret");
  comes_to_show("password for", 2);
  type("secret");
  comes_to_show("status=0");
  comes_to_show("2 done and 0 failed");
  prints("sort answers", "a secret\nb secret\n");
  EXPECT_FALSE(contains(screen(), "secret"));
}

TEST_F(Terminal, APromptGetsItsAnswerInACommandSubstitution) {
  write_file(path("ask"), "printf 'name? ' >/dev/tty; read -r name </dev/tty && echo hello $name");
  type("tq push q a; said=$(tq watch q --drain -- sh ask); echo \"<$said>\"");
  comes_to_show("name?");
  type("ada");
  comes_to_show("<hello ada>");
}

TEST_F(Terminal, Status131AfterAPromptIsOnlyAFailure) {
  write_file(path("ask"), "printf 'name? ' >/dev/tty; read -r name </dev/tty; exit 131");
  type("tq push q a; tq watch q --drain -- sh ask");
  comes_to_show("name?");
  type("ada");
  comes_to_show("0 done and 1 failed");
}

TEST_F(Terminal, ClosingItFailsNoTask) {
  type("mkfifo go; tq push q a; tq watch q -- sh -c 'echo $PPID >pid; cat go; echo result'");
  const pid_t watch = pid_in("pid");
  out("tmux -S tmux kill-session");
  // The shell passes SIGHUP on, but not at a moment that the test can know.
  kill(watch, SIGHUP);
  out(": >go");
  comes_to_print("counts q", "1 0 0 0\n");
}

TEST_F(Terminal, ProgressDoesNotEraseAPrompt) {
  // The prompt has to outlast several redraws before the command says that it is ready.
  write_file(path("ask"), R"sh(exec </dev/tty >/dev/tty
    stty sane; printf 'Continue? '; sleep 0.6; printf '(y/n)'; read -r answer)sh");
  type("tq push q a; tq watch q --drain --progress -- sh ask {}");
  comes_to_show("Continue? (y/n)");
  type("y");
  comes_to_show("1 done and 0 failed");
}

TEST_F(Terminal, APromptInTheBackgroundFailsWithTheReason) {
  write_asker();
  type("tq push q a; tq watch q --drain -- sh ask {} &");
  comes_to_show("asked for input on the terminal");
  comes_to_print("counts q", "0 0 0 1\n");
}

TEST_F(Terminal, CtrlCAtAPromptStopsTheConsumerAndRestoresTheEcho) {
  write_asker();
  type(
      "tq push q a b; sh -c 'trap : INT; tq watch q -- sh ask {}; echo status=$?; stty -a | grep "
      "-o .echo.'");
  comes_to_show("password for a");
  press("C-c");
  comes_to_show("status=130");
  comes_to_show("\n echo\n");
  prints("counts q", "2 0 0 0\n");
}

TEST_F(Terminal, CtrlCWaitsForASecondOneAndCountsTheTasksStopped) {
  type("tq push q a b c; tq watch q -j 2 -- sleep 1000");
  comes_to_print("counts q", "1 2 0 0\n");
  press("C-c");
  comes_to_show("stopping; waiting for 2 tasks, or for a second Ctrl-C");
  prints("counts q", "1 2 0 0\n");
  press("C-c");
  comes_to_show("stopped and put back 2 tasks");
  comes_to_print("counts q", "3 0 0 0\n");
}

TEST_F(Terminal, CtrlCOutlastsTheDefaultGraceEvenIfItEndsTheReader) {
  type("mkfifo go; tq push q a; tq watch q -- cat go 2>err | cat");
  comes_to_print("counts q", "0 1 0 0\n");
  press("C-c");
  comes_to_print("grep -c 'second Ctrl-C' err", "1\n");
  // This would get the task if it were put back after 25s.
  ASSERT_EQ(sh("tq pop -t 27s q").status, 1);
  out(": >go");
  comes_to_print("counts q", "0 0 0 0\n");
}

TEST_F(Terminal, CtrlCKeepsToAGraceThatIsGiven) {
  type("tq push q a; tq watch q --grace 100ms -- sleep 1000");
  comes_to_print("counts q", "0 1 0 0\n");
  press("C-c");
  comes_to_show("stopped and put back 1 task");
}

TEST_F(Terminal, WatchAsksBeforeItPrintsWaitingTasks) {
  type("tq push q first second; tq watch q 2>/dev/null; echo status=$?");
  comes_to_show("tq peek only shows them.\nTake 2 waiting tasks? [y/N]");
  type("");
  comes_to_show("status=1");
  prints("counts q", "2 0 0 0\n");
  type("tq watch q --drain");
  comes_to_show("[y/N]", 2);
  type("y");
  comes_to_show("first\nsecond\n");
}

TEST_F(Terminal, WatchDoesNotAskWhenTheIntentIsPlainOrNothingWaits) {
  type("seq 4 | tq push q; tq watch q -n 1 --print; tq watch q -n 1 | cat");
  comes_to_print("counts q", "2 0 0 0\n");
  type(
      "tq watch q -n 1 </dev/null; tq watch q --release-only --drain; tq watch q -n 1 -- true; "
      "tq watch q --drain; echo status=$?");
  comes_to_show("status=0");
  prints("counts q", "0 0 0 0\n");
  EXPECT_FALSE(contains(screen(), "[y/N]"));
}

TEST_F(Terminal, CtrlZStopsTheCommandsTooAndFgContinuesThem) {
  type(
      "mkfifo go; tq push q a; tq watch q --drain --task-timeout 2s -- sh -c 'echo $$ >pid; exec "
      "cat go'");
  const std::string state = cat("cut -d' ' -f3 /proc/", pid_in("pid"), "/stat");
  press("C-z");
  comes_to_print(state, "T\n");
  // The time for which it is stopped must not count against the timeout.
  type("sleep 2.5; fg; echo status=$?");
  comes_to_print(state, "S\n");
  out("echo >go");
  comes_to_show("status=0");
}

TEST_F(Terminal, ProgressStaysBelowTheOutputAndLeavesNoTrace) {
  type(
      "mkfifo go; seq 3 | tq push q; clear; tq watch q --drain --progress -- sh -c '[ $1 = 3 ] && "
      "cat go; echo out$1' sh {}");
  comes_to_show("out1\nout2\n2 done, 0 failed, 1 left");
  out(": >go");
  comes_to_show("out1\nout2\nout3\ntq: 3 done and 0 failed in");
}

TEST_F(Standalone, EveryProgressLineAddsUpToTheTasksPushed) {
  prints(R"sh(seq 12 | tq push q
    script -qec 'stty cols 80; tq watch q --drain --progress -j 4 -- sleep 0.3' /dev/null |
      grep -oE '[0-9]+ done, 0 failed, [1-9][0-9]* left' | awk '{ print $1 + $5 }' | sort -u)sh",
         "12\n");
}

TEST_F(Terminal, FailuresAreReadableAndAnEmptyAnswerExplainsItself) {
  fails("seq 12 | tq push mail; tq watch mail --drain -- sh -c 'echo no route >&2; exit 3'", 1, "");
  type("tq peek mail --failed; tq peek mail; tq requeue mial; tq peek mail --failed --summary");
  comes_to_show("FAILED  ATTEMPTS  BY");
  comes_to_show("  10\n    exit status 3\n    no route\ntq: and 2 more");
  comes_to_show("tq: mail has 12 failed, and none waiting");
  comes_to_show("there is no queue 'mial'; did you mean 'mail'?");
  comes_to_show("TASKS  REASON\n   12  exit status 3: no route");
  EXPECT_EQ(sh("tq peek mail; tq pop mial").err, "");
}

}  // namespace
}  // namespace tq::test
