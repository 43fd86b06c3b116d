// Which server to use and how to get in, from options and the environment.
#pragma once

#include "cli/grammar.h"
#include "redis/dialer.h"

namespace tq::cli {

class ServerOptions {
 public:
  void declare(Grammar& grammar);

  // Throws Fault::usage.
  [[nodiscard]] redis::Settings settings() const;

 private:
  [[nodiscard]] redis::Url chosen_url() const;
  void choose_tls(redis::Url& url) const;

  std::string url_;
  bool local_ = false;
  std::string password_file_;
  redis::TlsSettings tls_;
  Duration timeout_ = 5s;
};

}  // namespace tq::cli
