// Sends each request to the right server: standalone, behind sentinels, or in a cluster.
// Invariant: a request is sent again only if it certainly did not run.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "redis/cluster.h"
#include "redis/dialer.h"
#include "redis/sentinel.h"

namespace tq::redis {

// A request whose answer has not been collected.
struct Pending {
  Command command;
  std::optional<os::Address> node{};  // Set if the key does not decide it.
  std::shared_ptr<Connection> connection{};
  Connection::Ticket ticket{};
  std::exception_ptr unsent{};
};

class Client {
 public:
  explicit Client(Settings settings);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  // A failure to send is thrown by receive, as is an error reply.
  Pending send(Command command, std::optional<os::Address> node = {});
  Reply receive(Pending& pending);
  Reply call(Command command, std::optional<os::Address> node = {});

  os::Address node_for(std::string_view key);

  // A new connection, for a command that blocks.
  std::shared_ptr<Connection> dial(const os::Address& node);

  // Notes a MOVED reply from such a connection. False if the reply is anything else.
  bool follow(const Reply& reply, const os::Address& from);

  // Checks the server's version and learns whether it is a cluster, and of which nodes.
  void survey();

  // Known after a survey or a redirection.
  [[nodiscard]] bool is_cluster() const { return slots_.is_cluster(); }
  [[nodiscard]] std::vector<os::Address> primaries();

  // How long it is worth trying again after this error.
  [[nodiscard]] Duration patience_for(const Error& error) const;

  // Makes every error surface at once, for a caller that has other things to attend to.
  void never_wait() { waits_ = false; }

  [[nodiscard]] Duration timeout() const { return dialer_.settings().timeout; }

  // Lets a loop that is waiting learn of a failover.
  void wait_on(os::Wait& wait) const;
  bool primary_changed(const os::Wait& wait);

 private:
  template <typename Attempt>
  auto persist(Attempt attempt);

  std::shared_ptr<Connection> connection_to(const os::Address& node);
  void dispatch(Pending& pending, const os::Address& node, bool asking = false);
  Reply collect(Pending& pending);
  void doubt(const os::Address& node);

  Dialer dialer_;
  SlotMap slots_;
  std::optional<Sentinels> sentinels_;
  std::vector<std::shared_ptr<Connection>> connections_;
  bool reached_ = false;  // Some server has answered, so the URL is right.
  bool waits_ = true;
};

}  // namespace tq::redis
