// Runs scripts as a user would, with the built `tq` on the path and `redis` as redis-cli.
// `counts QUEUE` prints its waiting, running, delayed and failed tasks. $TQ_URL always names
// something of the test's own.
#pragma once

#include <gtest/gtest.h>

#include <csignal>
#include <map>

#include "support/deployment.h"
#include "support/proxy.h"

namespace tq::test {

class Shell : public testing::Test {
 protected:
  Shell();
  void TearDown() override;

  void set(const std::string& variable, const std::string& value) { variables_[variable] = value; }

  // With TQ_TEST_IMITATE=dragonfly, tq reaches the server through that imitation.
  void use(const Server& server);

  // Start a command with `exec` to signal it.
  std::unique_ptr<Process> start(const std::string& script);
  Result sh(const std::string& script) { return start(script)->wait(); }

  // The output of a script that must succeed.
  std::string out(const std::string& script);

  // Expectations, which name the script when they fail.
  void prints(const std::string& script, const std::string& expected);
  void comes_to_print(const std::string& script, const std::string& expected);
  void fails(const std::string& script, int status, std::string_view message);
  static void expect(const Result& result, int status, std::string_view message = {});
  static void comes_to_log(const Process& process, std::string_view message);

  [[nodiscard]] Path path(const std::string& name) const { return scratch_.path() / name; }
  [[nodiscard]] std::string file(const std::string& name) const { return read_file(path(name)); }

  // Waits for a command to write its pid into this file.
  pid_t pid_in(const std::string& name);

 private:
  Scratch scratch_;
  Port nowhere_;
  std::list<Proxy> imitations_;
  std::map<std::string, std::string> variables_;
  int started_ = 0;
};

class Standalone : public Shell {
 protected:
  Standalone() { use(server_); }

  Server server_;
};

enum class Topology { standalone, tls, cluster };

// Tests that must hold with only the URL changed.
class Anywhere : public Shell, public testing::WithParamInterface<Topology> {
 protected:
  Anywhere();

  // Every key on every node but the counters and arrivals, which expire. They are sorted.
  std::string keys();
  void on_every_node(const Words& command);
  void await_blocked(std::uint64_t clients);

  // This does nothing to an imitated Dragonfly, where no script can move a task once it is full.
  void fill_servers();

 private:
  std::optional<Certificates> certificates_;
  std::optional<Cluster> cluster_;
  std::deque<Server> single_;
  std::deque<Server>* servers_ = &single_;
};

}  // namespace tq::test
