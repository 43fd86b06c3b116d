// A real server of the test's own. $TQ_TEST_SERVER chooses the binary.
#pragma once

#include <memory>

#include "os/fd.h"
#include "support/process.h"

namespace tq::test {

// A loopback port that stays bound, so that nothing else can get it. A server may still listen on
// it; until one does, connections are refused.
class Port {
 public:
  // A cluster node also needs the port 10000 above.
  explicit Port(bool with_bus = false);

  [[nodiscard]] std::uint16_t number() const { return number_; }
  [[nodiscard]] std::string address() const { return cat("127.0.0.1:", number_); }
  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  os::Fd socket_;
  os::Fd bus_;
  std::uint16_t number_ = 0;
};

class Server {
 public:
  enum class Mode { plain, tls, cluster, sentinel };

  explicit Server(const std::string& settings = {}, Mode mode = Mode::plain,
                  Words environment = {});

  void start();
  void kill() { process_.reset(); }
  void signal(int number) { process_->signal(number); }
  [[nodiscard]] pid_t pid() const { return process_->pid(); }

  // The reply as text, with one line for each item of an array. Logs in with `password`.
  std::string call(const Words& command) const;  // NOLINT(modernize-use-nodiscard): often a write.

  // A number from INFO.
  [[nodiscard]] std::uint64_t info(std::string_view field) const;

  [[nodiscard]] const Port& port() const { return port_; }
  [[nodiscard]] std::string url() const { return "redis://" + port_.address(); }
  [[nodiscard]] Path socket() const { return folder_.path() / "socket"; }

  // The one to use in settings that require a password.
  static constexpr std::string_view password = "s3cr3t-w0rd";

 private:
  Scratch folder_;
  Port port_;
  Mode mode_;
  Words environment_;
  std::unique_ptr<Process> process_;
};

}  // namespace tq::test
