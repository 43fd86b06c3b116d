// A loopback proxy whose links are slow, fail on demand, or lead to an imitated hosted server.
// Each fault hits the links that are open at the time; new ones work. No link waits for another.
#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "support/imitation.h"
#include "support/server.h"

namespace tq::test {

class Proxy {
 public:
  enum class Fault {
    cut,           // Closed at once.
    stall,         // Nothing is forwarded, and nothing closed, until `heal` delivers it all late.
    drop_replies,  // Requests arrive; the link closes in place of the next reply.
  };

  explicit Proxy(const Port& server);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  [[nodiscard]] const Port& port() const { return port_; }
  [[nodiscard]] std::string url() const { return "redis://" + port_.address(); }

  void inject(Fault fault);
  void heal();

  // The next request that contains this text brings the fault on its own link.
  void inject_at(std::string text, Fault fault);
  bool is_armed();

  // Each direction of each link has this bandwidth to itself. Zero means no delay, or no limit.
  void set_speed(Duration round_trip, std::size_t bytes_per_second = 0);

  // A link that is idle for this long forwards nothing more, and neither end is told.
  void set_idle_limit(Duration limit);

  // Links that are opened from now on lead to a server with these quirks.
  void imitate(Quirks quirks);

  struct Counts {
    // The longest chain of requests, over all links, in which each was sent after the reply to the
    // one before. Set a delay, or else a quick reply can split a pipeline that takes two writes.
    std::size_t round_trips = 0;
    std::size_t connections = 0;
    std::size_t idle_deaths = 0;
  };

  // Since the start, or since the last reset. Reset only while no request is under way.
  Counts counts();
  void reset_counts();

 private:
  class Channel;
  struct Link;

  void step();
  void accept_link();

  // Returns false when the link is to be closed.
  bool serve(Link& link, bool client_is_ready, bool server_is_ready);
  void read_requests(Link& link);
  void read_replies(Link& link) const;

  Port port_;
  std::uint16_t server_port_;
  std::mutex mutex_;
  std::list<Link> links_;
  std::optional<std::pair<std::string, Fault>> trap_;
  Duration one_way_delay_{};
  std::size_t bytes_per_second_ = 0;
  std::optional<Duration> idle_limit_;
  std::shared_ptr<ImitatedServer> imitated_;
  Counts counts_;
  std::jthread thread_;
};

}  // namespace tq::test
