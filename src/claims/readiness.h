// Knows whether a claim is worth making. It keeps what the last claims reported of each queue, and
// listens for news that makes a report outdated.
//
// Redis cannot block on several lists and also keep the task. So an idle consumer parks a BLMOVE
// for each queue, which moves one new task to the queue's inbox, where it still counts as waiting.
// That is only a wake-up: the next claim returns the task to the list, and decides who gets it.
// A new delay, a pause or a resume is published, and wakes every consumer.
#pragma once

#include "claims/health.h"
#include "claims/parking.h"
#include "queue/claim.h"

namespace tq::claims {

class Readiness {
 public:
  // Claims are numbered in the order in which they are sent.
  using ClaimNumber = std::uint64_t;

  Readiness(redis::Client& client, const Queues& queues, Health& health, Events& events,
            Duration lease);

  ClaimNumber note_claim_sent(const Group& queues);
  void note_report(const Queue* queue, ClaimNumber claim, const queue::QueueStatus& status,
                   bool listed_leases);
  void note_claim_ended(const Group& queues, ClaimNumber claim);

  // Any queue may have changed, so none counts as empty until a later claim says so.
  void note_change() { changed_before_ = next_claim_; }
  void note_tasks_taken(ClaimNumber claim);

  // The queue must be looked at soon, even if no task is wanted, as its inbox may hold one.
  void require_look(const Queue* queue);

  // Takes in wake-ups, published messages and timers.
  void receive();

  // How many tasks a claim could probably get from the queue.
  [[nodiscard]] std::uint64_t expected_tasks(const Queue* queue) const;

  // The last report is outdated, and no claim that is on its way will bring a newer one.
  [[nodiscard]] bool needs_claim(const Queue* queue) const;
  [[nodiscard]] bool needs_look(const Queue* queue) const;
  [[nodiscard]] bool is_outdated(const Queue* queue) const;
  [[nodiscard]] bool has_claim_on_its_way(const Queue* queue) const {
    return of(queue).asked_by != 0;
  }
  [[nodiscard]] bool was_asked_since(const Queue* queue, ClaimNumber claim) const {
    return of(queue).asked_by >= claim;
  }
  [[nodiscard]] ClaimNumber next_claim() const { return next_claim_; }

  [[nodiscard]] bool is_empty(const Queue* queue) const;
  [[nodiscard]] bool is_drained(const Queue* queue) const;
  [[nodiscard]] bool is_released(const Queue* queue) const;  // Nothing is due or abandoned.
  [[nodiscard]] bool has_unchecked_inbox(const Queue* queue) const {
    return of(queue).reported_by < of(queue).woken_before;
  }
  [[nodiscard]] bool is_recovering(const Queue* queue) const { return of(queue).has_expired_lease; }
  [[nodiscard]] bool is_paused(const Queue* queue) const;
  [[nodiscard]] bool has_paused_tasks(const Queue* queue) const;

  // Arranges to be woken by news of any queue, and, if `wants_tasks`, by a push to an empty one.
  void listen(bool wants_tasks);
  [[nodiscard]] bool is_parked(const Queue* queue) const { return parking_.is_parked(queue); }
  void wait_on(os::Wait& wait) const;

  // Cancels the BLMOVEs. Each one's queue needs a look when it has ended.
  void close();

 private:
  struct Knowledge {
    queue::QueueStatus::State state = queue::QueueStatus::State::open;
    std::uint64_t waiting = 0;
    bool has_retry = false;
    bool has_expired_lease = false;
    // Others' holds that have shown no sign of life since the queue ran empty, with their leases.
    std::optional<std::map<std::string, std::string>> silent_holds;

    ClaimNumber reported_by = 0;
    ClaimNumber asked_by = 0;      // The latest claim that is on its way, or 0.
    ClaimNumber woken_before = 0;  // Reports of earlier claims are outdated.
    Time next_look = never;
  };

  Knowledge& of(const Queue* queue) {
    return knowledge_[static_cast<std::size_t>(queue - queues_.data())];
  }
  [[nodiscard]] const Knowledge& of(const Queue* queue) const {
    return knowledge_[static_cast<std::size_t>(queue - queues_.data())];
  }
  void receive_subscription();

  redis::Client& client_;
  const Queues& queues_;
  Health& health_;
  Duration lease_;
  Parking parking_;
  std::vector<Knowledge> knowledge_;
  ClaimNumber next_claim_ = 1;
  ClaimNumber changed_before_ = 1;

  redis::RequestPtr subscribing_;
  bool is_subscribed_ = false;
  Time subscribe_at_{};
  bool is_closed_ = false;
};

}  // namespace tq::claims
