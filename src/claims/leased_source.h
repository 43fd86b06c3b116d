// Tasks that stay on the server, in a hold with a lease, until they are settled. This class makes
// the claims. HoldTable remembers the holds, Leases renews and settles them, Readiness knows which
// queues are worth asking, and Health knows which can be reached.
//
// If the reply to a claim is lost, its hold is put back in case it was made. If a claim reaches
// the server later still, nobody renews its hold, and it is recovered when its lease runs out.
#pragma once

#include "claims/leases.h"
#include "claims/turns.h"

namespace tq::claims {

struct LeaseTerms {
  enum class Role {
    visitor,   // It takes what there is and leaves.
    consumer,  // It waits for tasks, and `stats` counts it.
    releaser,  // It takes nothing, and only makes due and abandoned tasks wait in the list.
  };

  Role role = Role::visitor;
  queue::Use use = queue::Use::pass;
  Duration lease = 15s;
  Duration interval{};  // The time between starts under --rate, or zero.
  bool drains = false;  // Status::is_drained is needed.
};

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
  // A call of claim.lua on its way. One that wants no task is called a look, and has no hold.
  struct Claim {
    Group queues;
    std::vector<std::string> holds;  // The key for each queue.
    Readiness::ClaimNumber number;
    queue::ClaimRules rules;
    redis::RequestPtr request;
    bool finishes_hold;
    // The claims numbered after this look and below this number are for queues of lower priority.
    // If the look finds a task, their holds are put back.
    Readiness::ClaimNumber outranks_until = 0;
  };

  void receive_claim(Claim& claim);
  void receive_failure(const Claim& claim, Hold* hold, const Error& error);
  void accept_tasks(const Claim& claim, Hold& hold, queue::ClaimReply reply);
  void receive_tasks(Hold& hold);
  void read_tasks(Hold& hold, const std::string& key);

  void send_claims(const Demand& demand);
  bool send_next_claim(const Demand& demand, Readiness::ClaimNumber first_of_exchange);
  void send_looks(bool wants_tasks);
  Claim& send_claim(Group queues, std::size_t wanted, bool retries_last);
  [[nodiscard]] bool expects_reply() const;
  [[nodiscard]] Group reachable(const Group& order) const;
  [[nodiscard]] Time stalls_at(const Queue* queue) const;
  [[nodiscard]] bool is_stalled(const Queue* queue) const { return now() >= stalls_at(queue); }
  [[nodiscard]] Turns predict_turns() const;

  redis::Client& client_;
  const Queues& queues_;
  Turns turns_;
  LeaseTerms terms_;
  queue::Identity identity_;
  Events events_;
  HoldTable holds_;
  Health health_;
  Readiness readiness_;
  Leases leases_;
  std::list<Claim> claims_;
  Time rate_allows_at_{};
  bool is_closed_ = false;
};

}  // namespace tq::claims
