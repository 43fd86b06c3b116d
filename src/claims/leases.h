// Keeps the server up to date about holds: renews this consumer's leases, settles its ended holds,
// and recovers the holds of dead consumers.
#pragma once

#include <set>

#include "claims/holds.h"
#include "claims/readiness.h"

namespace tq::claims {

class Leases {
 public:
  // A consumer that watches its queues also renews when it holds nothing.
  enum class Attention { none, watches, wants_tasks };

  // A consumer with a `listing` is counted by `stats`.
  Leases(redis::Client& client, const Queues& queues, HoldTable& holds, Health& health,
         Readiness& readiness, Events& events, Duration lease, std::string listing);

  void receive();

  // Sends the renewals, restorations, settlements and recoveries that are due.
  void send(Attention attention, os::Wait& wait);

  // Sends finish.lua for each hold whose tasks are all done, unless a claim is finishing it.
  void send_finishes();

  // Notes a hold whose marked lease has run out. Holds must be noted latest first.
  void recover(const Queue* queue, const std::string& hold);

  // Takes the listing off the server. From now on a queue that is given up is tried only once.
  void close();

  // The longest that a busy consumer goes without renewing.
  [[nodiscard]] Duration renewal_interval() const;

  // The server's count of recovered holds, at the last renewal.
  [[nodiscard]] std::uint64_t recovered_count(const Queue* queue) {
    return of(queue).recovered_count;
  }

  // A claim has released tasks. A renewal will note when they came, even if the consumer is
  // leaving.
  void note_arrivals(const Queue* queue) {
    of(queue).needs_renewal = of(queue).has_arrivals = true;
  }

  [[nodiscard]] bool is_recovering() const { return !recoveries_.empty(); }
  [[nodiscard]] bool is_leaving() const;
  [[nodiscard]] bool has_lost_settlement() const { return has_lost_settlement_; }

  // How many tasks are left, as of the last renewals and this consumer's claims since.
  [[nodiscard]] std::uint64_t backlog() const;
  void note_taken(const Hold& hold);

 private:
  struct PerQueue {
    bool needs_renewal = false;
    bool has_arrivals = false;
    std::uint64_t recovered_count = 0;
    std::uint64_t backlog = 0;
  };

  struct Renewal {
    const Queue* queue;
    redis::RequestPtr request;
    std::set<std::string> known_holds;  // Those that the server had made before it was sent.
  };

  struct Recovery {
    const Queue* queue;
    std::string hold;
    redis::RequestPtr request{};
    std::size_t tasks = 0;
    std::size_t failed = 0;
  };

  Time next_renewal(Attention attention);
  void renew(const Queue& queue, Attention attention);
  void receive_renewal(Renewal& renewal);
  void revoke(Hold& hold, std::string message);
  void restore(Hold& hold);
  void settle(Hold& hold);
  bool receive_settlement(Hold& hold);
  bool receive_recovery(Recovery& recovery);
  bool succeeded(const Queue* queue, const redis::Request& request);
  PerQueue& of(const Queue* queue) {
    return per_queue_[static_cast<std::size_t>(queue - queues_.data())];
  }

  redis::Client& client_;
  const Queues& queues_;
  HoldTable& holds_;
  Health& health_;
  Readiness& readiness_;
  Events& events_;
  Duration lease_;
  std::string listing_;

  std::vector<PerQueue> per_queue_;
  std::list<Renewal> renewals_;
  std::list<Recovery> recoveries_;
  std::vector<redis::RequestPtr> leaving_;
  Time renewed_at_{};
  Time busy_since_ = never;
  bool is_closed_ = false;
  bool has_lost_settlement_ = false;
};

}  // namespace tq::claims
