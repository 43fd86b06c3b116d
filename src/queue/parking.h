// Blocking commands, each on a connection of its own, so that the caller never blocks on one.
// Whatever ends one is only a wake-up: the next ordinary request will show any real trouble.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "queue/keys.h"
#include "redis/client.h"

namespace tq::queue {

class Parking {
 public:
  struct Wake {
    const Queue* queue;
    redis::Reply reply;  // Nil if the command timed out, an error if it failed.
  };

  explicit Parking(redis::Client& client) : client_(client) {}

  [[nodiscard]] bool is_parked(const Queue& queue) const;
  [[nodiscard]] bool any_parked() const;

  // `command` lacks its last argument, the timeout.
  void park(const Queue& queue, redis::Command command, Duration timeout);

  std::vector<Wake> collect(const os::Wait& wait);
  void wait_on(os::Wait& wait) const;

  void drop_all() { spots_.clear(); }

  // Returns once the server has cancelled every command. A reply on its way is lost.
  void hang_up();

 private:
  struct Spot {
    std::shared_ptr<redis::Connection> connection;  // Null while it rests after a failure.
    Time deadline = never;                          // `never` while it is not in use.
  };

  std::optional<redis::Reply> check(Spot& spot, const Queue& queue, const os::Wait& wait);

  redis::Client& client_;
  std::map<const Queue*, Spot> spots_;
};

}  // namespace tq::queue
