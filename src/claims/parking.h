// Commands that block until a task arrives, each on a connection of its own. When such a command
// is refused, or the server or this process has no connection to spare, a short timer stands in for
// it, so the consumer polls.
#pragma once

#include <map>

#include "claims/source.h"
#include "redis/client.h"

namespace tq::claims {

class Parking {
 public:
  // A command that has ended. With neither a reply nor a refusal, the queue is simply worth a look.
  struct WakeUp {
    QueueId queue;
    std::optional<redis::Reply> reply{};  // Nil if the command timed out.
    std::optional<Error> refusal{};       // The server will never run this command.
  };

  // The lane after the main one is left for a subscription.
  static constexpr redis::Lane subscription_lane = 1;

  // Only the first `most_parked` queues get a connection.
  Parking(redis::Client& client, Events& events, std::size_t most_parked)
      : client_(client), events_(events), most_parked_(most_parked) {}

  // True while a command or a timer is waiting for this queue.
  [[nodiscard]] bool is_parked(QueueId queue) const { return spots_.contains(queue); }
  [[nodiscard]] bool is_empty() const { return spots_.empty(); }

  // `command` lacks its last argument, which is the timeout.
  void park(QueueId queue, redis::Command command, Duration timeout);

  std::vector<WakeUp> collect();
  void wait_on(os::Wait& wait) const;

  // Cancels the commands, which then end with an error. A reply that is on its way may be lost.
  void hang_up();
  void hang_up(QueueId queue);

  // Ends the timers, and starts no more.
  void stop();

  // Further connections are not opened for a while after this has been told of such an error.
  void note_connection_error(const Error& error);
  [[nodiscard]] bool may_connect() const { return now() >= no_connections_until_; }

 private:
  struct Spot {
    redis::RequestPtr request;  // Null while only the timer runs.
    Time wake_at = never;
  };

  static redis::Lane lane_of(QueueId queue) { return subscription_lane + 1 + queue; }

  redis::Client& client_;
  Events& events_;
  std::size_t most_parked_;
  std::map<QueueId, Spot> spots_;
  std::map<QueueId, int> lost_connections_;  // It counts each queue's losses in a row.
  Time no_connections_until_{};
  bool has_said_limit_ = false;
  bool is_stopped_ = false;
};

}  // namespace tq::claims
