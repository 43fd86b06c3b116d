// The user's private server. The server itself holds a lock in its folder for as long as it
// lives, so two never share the data, however many commands try to start one.
#pragma once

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

  // Text to add to an error's message if the server's disk is full, and otherwise "". The server
  // exits when it cannot write, and then cannot log the reason either.
  [[nodiscard]] std::string disk_problem() const;

 private:
  void make_private_folder() const;
  [[nodiscard]] Fd try_lock() const;
  void start(const Fd& lock) const;
  [[nodiscard]] std::string log_path() const { return folder_ + "/server.log"; }

  std::string folder_;
};

}  // namespace tq::os
