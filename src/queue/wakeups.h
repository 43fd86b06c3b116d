// Tells an idle consumer that a claim is worth making. A push wakes exactly one consumer: the one
// whose BLMOVE takes the task to the queue's shared inbox, where it still counts as waiting.
// A new delay, a pause or a resume is published, and wakes all.
#pragma once

#include <set>

#include "queue/parking.h"

namespace tq::queue {

class Wakeups {
 public:
  Wakeups(redis::Client& client, const Queues& queues)
      : client_(client), queues_(queues), parking_(client) {}

  // True if the subscription is new, and so something may have been missed.
  bool subscribe();
  void park(const Queue& queue);

  // True if anything has happened.
  bool notice(const os::Wait& wait);
  void wait_on(os::Wait& wait) const;

  // The ACL withholds the channels, so the consumer has to look for itself.
  [[nodiscard]] bool is_deaf() const { return deaf_; }

  // A task of this queue may be in the inbox, where it wakes nobody else until a claim returns it.
  [[nodiscard]] bool is_stirred(const Queue* queue) const { return stirred_.contains(queue); }
  [[nodiscard]] bool any_stirred() const { return !stirred_.empty(); }
  void stir_all();
  void calm(const Queue* queue) { stirred_.erase(queue); }

  void drop();
  void cancel();

 private:
  redis::Client& client_;
  const Queues& queues_;
  Parking parking_;
  std::shared_ptr<redis::Connection> subscription_;
  std::set<const Queue*> stirred_;
  bool deaf_ = false;
};

}  // namespace tq::queue
