// Listens for what the scripts publish: a pause, a resume, the end of a lock, and when a delayed
// task or a retry is due.
#pragma once

#include "claims/events.h"
#include "claims/parking.h"

namespace tq::claims {

class Subscription {
 public:
  Subscription(redis::Client& client, const Queues& queues, Parking& parking)
      : client_(client), queues_(queues), parking_(parking) {}

  // Subscribes, unless that has been done or must wait.
  void open();
  void close();

  // Applies the messages that have come.
  void receive(State& state);

  [[nodiscard]] bool has_failed() const { return !is_open_ && retry_at_ != Time{}; }

 private:
  void apply_message(State& state, std::string_view channel, std::string_view text) const;

  redis::Client& client_;
  const Queues& queues_;
  Parking& parking_;
  std::map<std::string, QueueId, std::less<>> channels_;
  redis::RequestPtr request_;
  bool is_open_ = false;
  Time retry_at_{};
};

}  // namespace tq::claims
