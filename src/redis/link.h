// A connection to one node that is opened when a request needs it, and again after it has failed.
// Requests wait here, in order, until it is ready.
#pragma once

#include "os/background.h"
#include "redis/dialer.h"

namespace tq::redis {

class Link {
 public:
  Link(std::shared_ptr<Dialer> dialer, os::Address node, Lane lane)
      : dialer_(std::move(dialer)), node_(std::move(node)), lane_(lane) {}

  void send(RequestPtr request, os::Blocking blocking);

  void wait_on(os::Wait& wait);

  // Returns the requests that have got their reply or their error.
  std::vector<RequestPtr> advance(const os::Wait& wait, os::Blocking blocking);

  // Cancels a blocked command. Its request finishes once the server has closed the connection.
  void hang_up();

  // Drops the connection if it is idle, so that the next request opens a new one.
  void reconnect() {
    if (is_idle()) connection_.reset();
  }

  // What a subscription has brought since the last call.
  std::vector<Reply> take_messages() { return std::exchange(messages_, {}); }

  [[nodiscard]] const os::Address& node() const { return node_; }
  [[nodiscard]] Lane lane() const { return lane_; }
  [[nodiscard]] const Connection* connection() const { return connection_.get(); }
  [[nodiscard]] bool is_idle() const;
  [[nodiscard]] Time silent_since() const {
    return connection_ ? connection_->last_progress() : dialed_at_;
  }

 private:
  void collect();
  void forward_waiting(os::Blocking blocking);
  void fail_waiting(const Error& error);

  std::shared_ptr<Dialer> dialer_;
  os::Address node_;
  Lane lane_;
  std::optional<os::Background<std::unique_ptr<Connection>>> dialing_;
  Time dialed_at_;
  std::unique_ptr<Connection> connection_;
  RequestPtr ping_;  // While this is unanswered, the waiting requests stay here.
  Time ping_deadline_ = never;
  std::vector<RequestPtr> waiting_;
  std::vector<RequestPtr> finished_;
  std::vector<Reply> messages_;
};

}  // namespace tq::redis
