// The user's private server. The server itself holds a lock in its folder for as long as it
// lives, so two never share the data, however many commands try to start one.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "os/socket.h"

namespace tq::os {

class LocalServer {
 public:
  LocalServer();

  [[nodiscard]] Address address() const { return {folder_ + "/server.sock"}; }

  // Connects, starting the server if it is not running.
  [[nodiscard]] Fd connect(Duration timeout) const;

  [[nodiscard]] bool is_running() const;

  // Sends SIGTERM to the server, for when its socket is gone. Returns false if it was not found.
  [[nodiscard]] bool terminate() const;

  // Text to add to an error's message if the server's disk is full, and otherwise "". The server
  // exits when it cannot write, and then cannot log the reason either.
  [[nodiscard]] std::string disk_problem() const;

 private:
  void make_private_folder() const;
  [[nodiscard]] Fd try_lock() const;
  void start(const Fd& lock) const;
  [[nodiscard]] std::optional<pid_t> find_process() const;
  void lift_limits() const;
  [[nodiscard]] std::string lock_path() const { return folder_ + "/server.lock"; }
  [[nodiscard]] std::string log_path() const { return folder_ + "/server.log"; }

  std::string folder_;
};

}  // namespace tq::os
