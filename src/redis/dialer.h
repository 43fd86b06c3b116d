// Opens connections that are ready for work: verified, logged in and on the right database.
// Nothing else is sent until the server has accepted all of that. Dialing blocks, and may be done
// on several threads at once.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "os/local_server.h"
#include "redis/connection.h"
#include "redis/url.h"

namespace tq::redis {

struct Settings {
  Url url;
  Credentials sentinel{};  // With no password, sentinels that want one get the primary's.
  Duration timeout = 5s;
  // Gives the current password, if it can have changed and can be read.
  std::function<std::optional<std::string>()> reread_password{};
};

// What a server says of itself in its reply to HELLO, which no ACL withholds.
struct ServerRole {
  bool is_cluster = false;
  bool is_primary = true;
};

// Throws Fault::refused for a sentinel. A server that lacks HELLO counts as a lone primary.
ServerRole parse_hello(const Reply& reply, const os::Address& from);

class Dialer {
 public:
  explicit Dialer(Settings settings);

  [[nodiscard]] const Settings& settings() const { return settings_; }

  // The server that the URL names.
  [[nodiscard]] os::Address first_address() const;

  std::unique_ptr<Connection> dial(const os::Address& address);
  std::unique_ptr<Connection> dial_sentinel(const os::Address& address);

  // Text to add to the message of an outage, if this machine shows its cause.
  [[nodiscard]] std::string explain_outage() const { return local_ ? local_->disk_problem() : ""; }

 private:
  [[nodiscard]] std::unique_ptr<Connection> open(const os::Address& address) const;
  Credentials current_credentials();

  Settings settings_;
  std::optional<TlsContext> tls_;
  std::optional<os::LocalServer> local_;
  std::mutex mutex_;  // Guards credentials_.
  Credentials credentials_;
  std::atomic<bool> has_logged_in_ = false;
};

}  // namespace tq::redis
