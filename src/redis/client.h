// Sends each request to the right server: standalone, behind sentinels, or in a cluster. Each node
// answers or fails by itself. A request is sent again only if it certainly did not run, or if it is
// repeatable and the caller uses receive or call.
//
// A loop uses send, wait_on and advance, and looks at each request's is_done. Other callers use
// receive or call, which block.
#pragma once

#include <list>

#include "redis/cluster.h"
#include "redis/link.h"
#include "redis/sentinel.h"

namespace tq::redis {

class Client {
 public:
  explicit Client(Settings settings);

  // The request leaves at the next wait, together with the others sent before then. An error reply
  // becomes the request's error.
  RequestPtr send(Command command, Route route = {});

  void wait_on(os::Wait& wait);
  void advance(const os::Wait& wait);

  // Writes as much as the sockets take now, for a caller that will not wait for a while.
  void flush();

  // Blocks until the request is done.
  void await(const RequestPtr& request);

  // Awaits the request and returns its reply. During an outage, it sends the request again if it
  // did not run or is repeatable, for as long as patience_for says.
  Reply receive(RequestPtr& request);
  Reply call(Command command, Route route = {});

  // Makes sure that a server answers, and learns whether it is a cluster and of which nodes.
  void discover_nodes();
  [[nodiscard]] std::vector<os::Address> primaries();

  // The node that probably serves this key. Under Sentinel, every request goes to the primary.
  [[nodiscard]] const os::Address& node_for(std::string_view key) const {
    return slots_.node_for(key);
  }

  // True once the server has shown that one command's keys must all be in one slot.
  [[nodiscard]] bool has_slots() const { return slots_.is_cluster() || refuses_cross_slot_; }

  // From now on connections are opened on other threads.
  void never_block() { blocking_ = os::Blocking::forbidden; }

  // From now on receive throws the first error.
  void never_retry() { retries_ = false; }

  // How long it is worth trying again after this error.
  [[nodiscard]] Duration patience_for(const Error& error) const;

  [[nodiscard]] Duration timeout() const { return dialer_->settings().timeout; }

  // The shortest time that a request has taken; zero before the first reply.
  [[nodiscard]] Duration round_trip() const { return round_trip_.value_or(0s); }

  // When the key's node will have owed a reply, and been silent, for long enough to be passed over.
  [[nodiscard]] Time stalls_at(std::string_view key) const;

  // These act on a lane's connections. Closing one abandons its request.
  void hang_up(Lane lane);
  void close(Lane lane);
  std::vector<Reply> take_messages(Lane lane);  // What a subscription has brought.
  [[nodiscard]] bool is_open(Lane lane) const;

 private:
  void dispatch_to(const os::Address& node, RequestPtr request);
  void follow_sentinels();
  void free_connections_to(const os::Address& node);
  void examine(const Link& link, RequestPtr request);
  void fail(Request& request, const Error& error);
  void wait_once();

  std::shared_ptr<Dialer> dialer_;
  SlotMap slots_;
  std::optional<Sentinels> sentinels_;
  std::optional<os::Address> primary_;  // As the sentinels last named it.
  std::vector<RequestPtr> unrouted_;    // They wait for the sentinels to answer.
  std::list<Link> links_;
  os::Blocking blocking_ = os::Blocking::allowed;
  std::optional<Duration> round_trip_;
  std::uint64_t finished_ = 0;
  bool retries_ = true;
  bool has_been_answered_ = false;  // If so, the URL is right.
  bool refuses_cross_slot_ = false;
};

}  // namespace tq::redis
