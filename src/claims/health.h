// Which queues can be served. A queue is down during an outage of its server or its cluster slot,
// and given up if the server refuses its requests or an outage outlasts the client's patience. Each
// queue fails and recovers by itself.
#pragma once

#include <map>

#include "claims/topology.h"
#include "redis/client.h"

namespace tq::claims {

class Health {
 public:
  // Unless it `rides_out_outages`, a consumer gives a queue up when the client's patience ends.
  Health(const redis::Client& client, const Queues& queues, bool rides_out_outages, Events& events)
      : client_(client), queues_(queues), rides_out_outages_(rides_out_outages), events_(events) {}

  void note_failure(QueueId queue, const Error& error);

  // Any answer ends an outage. Only an answer to a claim ends a refusal.
  void note_answer(QueueId queue);
  void note_claim_answer(QueueId queue);

  [[nodiscard]] bool is_well(QueueId queue) const { return !troubles_.contains(queue); }
  [[nodiscard]] bool is_down(QueueId queue) const;
  [[nodiscard]] bool is_given_up(QueueId queue) const { return !is_well(queue) && !is_down(queue); }

  // A queue that is down holds up the less urgent ones for a moment, and for as long as it is down
  // if they are certainly on the same server.
  [[nodiscard]] std::vector<Reach> reach() const;

  // True if the queue is well, or if it is time to try it again.
  [[nodiscard]] bool may_try(QueueId queue) const;

  // Call this before and after each exchange. Tries are spaced by at most `longest_pause`.
  void begin_exchange();
  void end_exchange(os::Wait& wait, Duration longest_pause);

  // Lets the next exchange try every queue.
  void try_all_now();

  // When the last outage ended, if there has been one.
  [[nodiscard]] std::optional<Time> back_since() const { return back_since_; }

  // Sets the status's error and has_no_queue_left.
  void describe(Status& status) const;

 private:
  struct Trouble {
    Error error;
    Time since = now();
    Time next_try = never;  // `never` until end_exchange has chosen the time.
    bool is_given_up = false;
    bool is_due = false;
  };

  [[nodiscard]] bool any_down() const;

  const redis::Client& client_;
  const Queues& queues_;
  bool rides_out_outages_;
  Events& events_;
  std::map<QueueId, Trouble> troubles_;
  std::map<QueueId, std::string> logged_refusals_;
  std::optional<Time> logged_outage_since_;
  Code logged_code_ = Code::other;
  std::optional<Time> back_since_;
  bool has_been_served_ = false;
};

}  // namespace tq::claims
