// Tasks by plain RPOP and BRPOP, with no script and no other key. A task that may have had an
// effect is never put back, so none repeats.
#pragma once

#include <deque>

#include "queue/parking.h"
#include "queue/source.h"
#include "queue/turns.h"

namespace tq::queue {

class PlainSource final : public Source {
 public:
  PlainSource(redis::Client& client, const Queues& queues, std::vector<std::uint64_t> weights);

  void notice(const os::Wait& wait) override;
  std::optional<Batch> claim(Demand demand) override;
  void settle(Settlement settlement) override;
  std::vector<std::string> maintain() override;
  void park(Time until) override;
  void wait_on(os::Wait& wait, bool hungry) const override;
  [[nodiscard]] bool is_empty() const override { return empty_; }
  [[nodiscard]] bool has_unsent() const override;
  void reconnect() override { empty_ = false; }
  void close() override;

 private:
  std::optional<Batch> take_arrival();
  std::optional<Batch> pop(const Queue& queue, Demand demand);
  std::optional<Batch> collect(const Queue& queue, redis::Pending& pending);
  void put_back();

  redis::Client& client_;
  Turns turns_;
  Parking parking_;
  bool empty_ = false;
  std::vector<Batch> arrivals_;  // From BRPOP, and not yet handed out.
  std::deque<Batch> returning_;
  std::optional<redis::Pending> ahead_;
};

}  // namespace tq::queue
