// Tasks that stay on the server, in a hold, until they are settled. Each hold has a name that is
// never used again and a lease of its own. So a settlement can be repeated safely, and a claim
// whose reply was lost, or that arrives late, needs no fence: nobody renews it, and it is
// recovered.
#pragma once

#include <deque>
#include <map>

#include "queue/leases.h"
#include "queue/wakeups.h"

namespace tq::queue {

class LeasedSource final : public Source {
 public:
  enum class Role {
    visitor,   // Takes what there is and leaves.
    consumer,  // Waits for tasks, and is counted by `stats`.
    releaser,  // Takes nothing.
  };

  LeasedSource(redis::Client& client, const Queues& queues, std::vector<std::uint64_t> weights,
               Terms terms, Role role);

  void notice(const os::Wait& wait) override;
  std::optional<Batch> claim(Demand demand) override;
  void settle(Settlement settlement) override;
  std::vector<std::string> maintain() override;
  void park(Time until) override;
  void wait_on(os::Wait& wait, bool hungry) const override;
  [[nodiscard]] bool is_empty() const override { return state_ == State::empty; }
  bool is_drained() override;
  [[nodiscard]] bool has_unsent() const override { return !unsent_.empty(); }
  [[nodiscard]] std::size_t failed_in_recovery() const override { return failed_in_recovery_; }
  void reconnect() override;
  void close() override;

 private:
  enum class State { unknown, empty, limited };

  Claim send_claim(const Group& group, std::size_t wanted);
  Answer receive_answer(Claim& claim);
  std::optional<Batch> claim_from(const Group& group, Demand demand);
  Batch accept(Claim& claim, Taken taken, Demand demand);
  void doubt(Claim& claim);
  void cancel_ahead();
  void send_verdicts(bool simple_too);
  void return_stirred();
  void renew_if_due();
  [[nodiscard]] Duration shared_age() const;
  [[nodiscard]] Time tidying() const;
  [[nodiscard]] Time renewal() const;

  redis::Client& client_;
  const Queues& queues_;
  Turns turns_;
  Leases leases_;
  Wakeups wakeups_;
  Role role_;

  State state_ = State::unknown;
  Time next_due_ = never;
  bool retry_pending_ = false;
  Group paused_;
  const Queue* last_served_ = nullptr;

  std::vector<Hold> held_;
  std::vector<std::string> lost_;
  std::deque<Verdict> unsent_;
  std::deque<Verdict> doubtful_;  // Claims that may have run; to be put back, if they did.
  std::optional<Claim> ahead_;
  Time ahead_until_ = never;

  Time renewed_;
  Time tidied_ = now();
  std::optional<Time> recover_from_ = Time{};  // Unset during an outage.
  std::size_t failed_in_recovery_ = 0;

  // Others' holds, with their expiry, that have shown no sign of life since the queues ran empty.
  std::optional<std::map<std::string, std::int64_t>> suspects_;
};

}  // namespace tq::queue
