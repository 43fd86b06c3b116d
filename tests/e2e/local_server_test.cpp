// The private server when its surroundings are not as it left them.
#include "support/shell.h"

namespace tq::test {
namespace {

class LocalServer : public Shell {
 protected:
  LocalServer() {
    set("TQ_URL", "local");
    set("XDG_STATE_HOME", path("state"));
  }
  ~LocalServer() override { sh("tq local stop"); }
};

TEST_F(LocalServer, StopsWithoutItsSocketAndSignalsNoOtherProcess) {
  out("tq push q a");
  const pid_t server = pid_in("state/tq/server.pid");
  // This process has the server's folder, its lock file and its place in the pid file.
  const auto other = start("cd state/tq; exec 3<server.lock; echo $$ >server.pid; exec sleep 1000");
  comes_to_print("cat state/tq/server.pid", cat(other->pid(), "\n"));
  fails("rm state/tq/server.sock; tq peek q", 3, "run tq local stop");
  out("tq local stop");
  EXPECT_TRUE(eventually([&] { return !exists(server, false); }));
  EXPECT_TRUE(other->is_running());
  prints("tq pop q", "a\n");
}

TEST_F(LocalServer, DoesNotKeepTheSoftLimitsOfTheCommandThatStartedIt) {
  prints("(ulimit -S -f 8; tq push q a) 2>&1; seq 10000 | tq push q; counts q", "10001 0 0 0\n");
}

TEST_F(LocalServer, AHardLimitThatItKeepsIsNamed) {
  fails("ulimit -f 1000; tq push q a", 0, "ulimit -f");
}

}  // namespace
}  // namespace tq::test
