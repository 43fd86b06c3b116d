// Likely mistakes, help, and the private server.
#include "support/shell.h"

namespace tq::test {
namespace {

TEST_F(Standalone, LikelyMistakesAreRefusedBeforeAnythingChanges) {
  out("tq push q a; redis set text 1");
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"tq", "name a subcommand"},
      {"tq psuh q a", "unknown subcommand 'psuh'; did you mean 'push'?"},
      {"tq push", "name a queue"},
      {"tq push '' a", "queue name is empty"},
      {"tq push q b ''", "task 2 is empty"},
      {"tq push q -007", "put -- before a task"},
      {"tq push q b --json", "with tasks as arguments"},
      {"tq push q b --wait", "needs --max-length"},
      {"tq push q b --delay soon", "such as 250ms"},
      {"tq push 'tq:failed:{q}:q' b", "tq's own keys"},
      {"tq pop q -u ''", "--url is empty"},
      {"tq pop q -u", "'-u' needs a value"},
      {"tq pop q --local -u x", "cannot be used together"},
      {"tq pop q 5", "for a count use -n"},
      {"tq pop q -n -1", "whole number"},
      {"tq pop q -n 0x10", "whole number"},
      {"tq pop q --all=no", "takes no value"},
      {"tq pop q -a --raw", "cannot keep several tasks apart"},
      {"tq pop q --jsno", "unknown option '--jsno'; did you mean '--json'?"},
      {"tq purge q -y --match a --match b", "--match was given twice"},
      {"tq pop q -n 1 --count 2", "--count was given twice"},
      {"tq watch q ./cmd", "a command goes after --"},
      {"tq watch q echo {}", "a command goes after --"},
      {"touch work.py; tq watch q python3 work.py", "a command goes after --"},
      {"tq pause 'q*'", "only stats takes globs"},
      {"tq peek 'q*'", "only stats takes globs"},
      {"tq pop 'q?'", "only stats takes globs"},
      {"tq watch '[qr]' -- true", "only stats takes globs"},
      {"tq purge -y 'q*'", "only stats takes globs"},
      {"tq requeue --waiting q --to 'r*'", "only stats takes globs"},
      {"tq watch q gzip", "add --print"},
      {"tq watch q --drain wc", "a command goes after --"},
      {"tq watch q --print -- true", "cannot be used with a command"},
      {"tq watch q --fields csv -- true", "mlr"},
      {"tq watch q --persistent --tag -- cat", "not --persistent"},
      {"tq watch q --log no/folder -- true", "cannot open the log"},
      {"tq purge q -y --reason x", "add --failed"},
      {"tq purge q -y --older-than 1h", "needs --failed or --running"},
      {"tq peek q --summary", "needs --failed"},
      {"tq watch q --", "no command after --"},
      {"tq watch q -j 2", "needs a command"},
      {"tq watch q --batch 2 -- true", "--persistent"},
      {"tq watch q --persistent -- cat {}", "from stdin"},
      {"tq watch q --at-most-once --retries 1 -- true", "--at-most-once"},
      {"tq watch q --weights 1,2", "one for each"},
      {"tq watch q --rate 5", "such as 100/s"},
      {"tq purge q -y --match ''", "--match is empty"},
      {"tq purge q -y --match=", "--match is empty"},
      {"tq purge q a -y", "use --match"},
      {"tq stats --field size", "needs waiting"},
      {"tq stats --live", "needs a terminal"},
      {"tq local start", "tq local url"},
  };
  for (const auto& [command, message] : mistakes) fails(command, 2, message);
  for (const char* command : {"tq pop q text", "tq pop text", "tq watch q text", "tq purge -y text",
                              "tq requeue --waiting q --to text"}) {
    fails(command, 3, "not a list");
  }
  prints("redis lrange q 0 -1; counts q", "a\n1 0 0 0\n");
}

TEST_F(Standalone, OptionValuesAreTakenLiterally) {
  prints("seq 20 | tq push q; tq pop q -n 010 | wc -l; tq pop -0n2 q | tr '\\0' ,", "10\n11,12,");
  prints(
      "tq push q '[a,b]' -- -x ++; tq peek q --match '[a,b]'; tq peek q --match -x; tq peek q "
      "--match=++",
      "[a,b]\n-x\n++\n");
  prints("tq push q 'run --level=3'; tq peek q --match --level=3", "run --level=3\n");
  prints("tq push 5 numbered; tq pop none 5", "numbered\n");
}

TEST_F(Standalone, ANameThatLooksLikeAMistakeIsFineOnceItIsAQueue) {
  prints("tq push q a; tq watch --drain --print q sync", "a\n");
  prints("tq push sync b; tq watch --drain q sync; tq watch --drain q sync", "b\n");
  prints("tq push 'q*' c; tq peek 'q*'; tq pop q 'q*' gzip", "c\nc\n");
}

class Private : public Shell {
 protected:
  ~Private() override {
    const std::string pid = file(".local/state/tq/server.pid");
    if (!pid.empty()) kill(std::stoi(pid), SIGKILL);
  }
};

TEST_F(Private, TenCommandsStartOneServer) {
  prints("for i in $(seq 10); do tq --local push q $i & done; wait; tq --local pop -a q | sort -n",
         sequence(1, 10));
  prints("grep -c 'eady to accept' .local/state/tq/server.log; stat -c %a .local/state/tq",
         "1\n700\n");
  prints(
      "for key in port appendonly appendfsync maxmemory-policy; do redis-cli -s $(tq local url | "
      "cut -c8-) config get $key; done | xargs",
      "port 0 appendonly yes appendfsync always maxmemory-policy noeviction\n");
}

TEST_F(Private, TasksOutliveAStopAndAKill) {
  out("tq local stop; test ! -e .local; tq --local push q a");
  const pid_t first = pid_in(".local/state/tq/server.pid");
  out("tq local stop");
  EXPECT_TRUE(eventually([&] { return !exists(first, false); }));
  out("TQ_URL=local tq push q b");
  kill(pid_in(".local/state/tq/server.pid"), SIGKILL);
  out("flock .local/state/tq/server.lock true");  // This waits until the server has died.
  prints("tq --local peek q", "a\nb\n");
}

TEST_F(Private, AConsumerStartsItAgain) {
  const auto watch = start("exec tq --local watch q -n 1");
  comes_to_print("tq --local stats --field consumers q", "1\n");
  const Result stop = sh("tq local stop");
  EXPECT_TRUE(stop.status == 0 || contains(stop.err, "stop that first")) << stop.err;
  out("tq --local push q a");
  EXPECT_EQ(watch->wait().out, "a\n");
}

TEST_F(Private, ItWorksUnderCronAndKeepsNoDescriptor) {
  prints(
      "env -i HOME=$HOME $(command -v tq) --local push q a 2>&1 7>&1 | cat; tq -u $(tq local url) "
      "pop q",
      "a\n");
}

TEST_F(Private, ALongPathWithSpacesWorks) {
  set("XDG_STATE_HOME", path("a b?" + std::string(120, 'x')));
  prints("trap 'tq local stop' EXIT; tq --local push q a; tq -u $(tq local url) pop q", "a\n");
}

TEST_F(Private, AFullDiskIsNamed) {
  const std::string isolated = "unshare --user --map-root-user --mount ";
  if (sh(isolated + "true").status != 0) GTEST_SKIP() << "this user may not make namespaces";
  write_file(path("script"), R"sh(
    mkdir disk && mount -t tmpfs -o size=2m none disk && export XDG_STATE_HOME=$PWD/disk || exit
    trap 'rm disk/filler; tq local stop' EXIT
    tq --local push q a
    cat /dev/zero >disk/filler 2>/dev/null
    tq --local push q "$(printf %09000d 1)"
  )sh");
  fails(isolated + "bash script", 3, "the disk that holds");
}

TEST_F(Private, AServerThatCannotStartPointsToItsLog) {
  out("mkdir bin; printf '#!/bin/sh\\necho broken' >bin/redis-server; chmod +x bin/redis-server");
  fails("PATH=$HOME/bin:$PATH tq --local push q a", 3, "server.log");
  prints("cat .local/state/tq/server.log", "broken\n");
}

}  // namespace
}  // namespace tq::test
