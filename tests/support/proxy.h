// A loopback proxy whose links fail on demand. Each fault hits the links that are open at the time;
// new ones work.
#pragma once

#include <list>
#include <mutex>
#include <thread>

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

  [[nodiscard]] std::string url() const { return "redis://" + port_.address(); }

  void inject(Fault fault);
  void heal();

  // The next request that contains this text brings the fault on its own link.
  void inject_at(std::string text, Fault fault);
  bool is_armed();

 private:
  struct Link {
    os::Fd client;
    os::Fd server;
    std::optional<Fault> fault{};
    std::string withheld{};
  };

  void step();
  bool forward(Link& link, bool from_client);

  Port port_;
  std::uint16_t server_port_;
  std::mutex mutex_;
  std::list<Link> links_;
  std::optional<std::pair<std::string, Fault>> trap_;
  std::jthread thread_;
};

}  // namespace tq::test
