// Opens connections that are ready for work: verified, authenticated and on the right database.
// Nothing else is sent until the server has accepted all of that.
#pragma once

#include <memory>
#include <optional>

#include "os/local_server.h"
#include "redis/connection.h"
#include "redis/url.h"

namespace tq::redis {

struct Settings {
  Url url;
  Credentials sentinel;  // With no password, sentinels that want one get the primary's.
  TlsSettings tls;
  Duration timeout = 5s;
};

// What a server says of itself.
struct Greeting {
  bool clustered = false;
  bool primary = true;
};

class Dialer {
 public:
  explicit Dialer(Settings settings);

  [[nodiscard]] const Settings& settings() const { return settings_; }

  // The server that the URL names.
  [[nodiscard]] os::Address first_address() const;

  [[nodiscard]] std::shared_ptr<Connection> dial(const os::Address& address) const;
  [[nodiscard]] std::shared_ptr<Connection> dial_sentinel(const os::Address& address) const;

 private:
  [[nodiscard]] std::shared_ptr<Connection> open(const os::Address& address) const;

  Settings settings_;
  std::optional<TlsContext> tls_;
  std::optional<os::LocalServer> local_;
};

// Throws Fault::refused unless the server can hold queues.
Greeting greet(Connection& connection);

}  // namespace tq::redis
