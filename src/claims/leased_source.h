// Tasks that stay on the server, in a hold with a lease, until they are settled. The planner makes
// every decision. This class only gives it the time and the news, and carries its requests.
#pragma once

#include "claims/planner.h"
#include "claims/requests.h"
#include "claims/subscription.h"

namespace tq::claims {

class LeasedSource final : public Source {
 public:
  LeasedSource(redis::Client& client, const Queues& queues, Turns turns, LeaseTerms terms,
               bool rides_out_outages);

  Events receive() override;
  BatchPtr take(const Demand& demand) override;
  void settle(Settlement settlement) override;
  void send(const Demand& demand, os::Wait& wait) override;
  void close() override;
  [[nodiscard]] Status status() const override;

 private:
  void survey();
  void listen(const Plan& plan);
  [[nodiscard]] Time stalls_at(QueueId queue) const;

  redis::Client& client_;
  State state_;
  Health health_;
  Parking parking_;
  Subscription subscription_;
  Topology topology_;
  std::list<SentRequest> sent_;
};

}  // namespace tq::claims
