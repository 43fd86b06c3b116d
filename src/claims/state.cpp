#include "claims/state.h"

#include <bit>

namespace tq::claims {

State::State(const Queues& all_queues, Turns order, const LeaseTerms& lease_terms, Time now,
             std::uint32_t seed)
    : queues(all_queues),
      turns(std::move(order)),
      terms(lease_terms),
      identity(terms.lease),
      random(seed),
      of(queues.size()) {
  for (QueueState& queue : of) queue.reported_at = now;
  renewed_at = now - terms.lease;
  places.reported = terms.max_running.value_or(0);
}

std::uint64_t State::takeable(QueueId queue) const {
  const queue::Report& report = of[queue].report;
  if (report.state != queue::Report::State::open) return 0;
  return report.waiting + (takes_retries ? report.due_retries : 0);
}

std::uint64_t State::free_places() const {
  if (!terms.max_running) return queue::unlimited;
  std::uint64_t free = places.reported + places.freed - places.freed_before_report;
  for (const ClaimPtr& claim : claims) free -= std::min<std::uint64_t>(free, claim->rules.holds);
  return free;
}

void State::give_back(QueueId queue) {
  for (const HoldPtr& hold : holds) {
    if (hold->queue == queue && hold->stage == Hold::Stage::claimed) {
      hold->stage = Hold::Stage::ended;
    }
  }
  for (const ClaimPtr& claim : claims) {
    for (std::size_t i = 0; i < claim->shares.size(); ++i) {
      Claim::Share& share = claim->shares[i];
      if (share.queue != queue || std::exchange(share.is_given_back, true)) continue;
      for (const std::string& key : claim->parts[i].holds) {
        holds.push_back(std::make_shared<Hold>(Hold{queue, key}));
      }
    }
  }
}

// Each consumer draws a place in the fleet, and each doubling of its place costs one step.
Duration State::stagger(std::uint64_t consumers) {
  const std::uint64_t place = random() % std::max<std::uint64_t>(consumers, 1);
  return static_cast<Duration::rep>(std::bit_width(place / 2)) * (12ms + 3 * round_trip / 2);
}

}  // namespace tq::claims
