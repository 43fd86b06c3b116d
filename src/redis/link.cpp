#include "redis/link.h"

namespace tq::redis {
namespace {

// A load balancer may drop an idle connection and tell neither end. A request that is sent into it
// has an unknown outcome, so a connection that has been idle for this long is first tested.
constexpr Duration longest_trusted_idle = 500ms;

// A new connection is tried if the test takes longer than this and ten round trips.
constexpr Duration ping_timeout = 1s;

}  // namespace

void Link::send(RequestPtr request, os::Blocking blocking) {
  if (connection_ && connection_->idle_time() > 1ms && blocking == os::Blocking::allowed) {
    connection_->read();  // No loop has been watching for the server to close it.
    collect();
  }
  if (connection_ && !request->command.is_repeatable() &&
      connection_->idle_time() > longest_trusted_idle) {
    ping_ = std::make_shared<Request>(Request{Command("PING")});
    ping_deadline_ = now() + ping_timeout + 10 * connection_->round_trip().value_or(0s);
    connection_->send(ping_);
  }
  waiting_.push_back(std::move(request));
  forward_waiting(blocking);
}

void Link::wait_on(os::Wait& wait) {
  if (!finished_.empty()) wait.skip();
  if (dialing_) dialing_->wait_on(wait);
  if (connection_) connection_->wait_on(wait);
  if (ping_) wait.until(ping_deadline_);
}

std::vector<RequestPtr> Link::advance(const os::Wait& wait, os::Blocking blocking) {
  if (connection_) {
    connection_->advance(wait);
    collect();
  }
  if (ping_ && now() >= ping_deadline_) {
    ping_.reset();
    connection_.reset();
  }
  forward_waiting(blocking);
  return std::exchange(finished_, {});
}

void Link::collect() {
  for (RequestPtr& request : connection_->take_finished()) {
    // Any answer to the test will do, even that this user may not run PING.
    if (request == ping_) {
      ping_.reset();
    } else {
      finished_.push_back(std::move(request));
    }
  }
  for (Reply& message : connection_->take_messages()) messages_.push_back(std::move(message));
  if (connection_->has_failed()) connection_.reset();
}

void Link::forward_waiting(os::Blocking blocking) {
  if (waiting_.empty() || ping_) return;
  if (!connection_) {
    try {
      if (!dialing_) {
        dialed_at_ = now();
        dialing_.emplace([dialer = dialer_, node = node_] { return dialer->dial(node); }, blocking);
      }
      if (!dialing_->is_done()) return;
      connection_ = std::exchange(dialing_, std::nullopt)->take();
    } catch (const Error& error) {
      fail_waiting(error);
      return;
    }
  }
  for (RequestPtr& request : waiting_) {
    if (request->is_asking) {
      connection_->send(std::make_shared<Request>(Request{Command("ASKING")}));
    }
    connection_->send(std::move(request));
  }
  waiting_.clear();
}

void Link::fail_waiting(const Error& error) {
  dialing_.reset();
  for (RequestPtr& request : std::exchange(waiting_, {})) {
    request->error = error;
    finished_.push_back(std::move(request));
  }
}

void Link::hang_up() {
  fail_waiting(Error(Fault::unreachable, "the request was cancelled"));
  if (connection_) connection_->hang_up();
}

bool Link::is_idle() const {
  return waiting_.empty() && finished_.empty() && (!connection_ || connection_->is_idle());
}

}  // namespace tq::redis
