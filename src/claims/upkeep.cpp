#include "claims/upkeep.h"

#include <algorithm>

namespace tq::claims {
namespace {

using Role = LeaseTerms::Role;

// Renewals are this frequent whatever the lease, because they also bring cancellations and news of
// due tasks, count other clients' pushes, and show a draining consumer who is alive.
constexpr Duration longest_between_renewals = 1s;

bool is_watching(const State& state) {
  return state.terms.role != Role::visitor && !state.is_closed;
}

Time next_renewal(Planning& p) {
  State& state = p.state;
  const bool is_busy =
      !state.holds.empty() || std::ranges::any_of(state.claims, [](const ClaimPtr& claim) {
        return claim->rules.holds > 0;
      });
  state.busy_since = is_busy ? std::min(state.busy_since, p.now) : never;
  const Duration lease = state.terms.lease;
  const Time for_holds =
      is_busy ? std::max(state.renewed_at, state.busy_since) + renewal_interval(lease) : never;
  if (!is_watching(state)) return for_holds;
  // Tasks can pile up only in a queue that no BLMOVE is waiting on, or is about to. In a paused
  // queue they can, but nobody is then in a hurry to know their age.
  bool is_idle = true;
  for (QueueId id = 0; id < state.of.size(); ++id) {
    const bool parks_soon = !p.demand.is_none() && state.of[id].report.waiting == 0;
    const bool is_paused = state.of[id].report.state == queue::Report::State::paused;
    is_idle = is_idle && (p.topology.queues[id].is_parked || parks_soon || is_paused);
  }
  return std::min(for_holds, state.renewed_at + (is_idle ? lease / 3 : renewal_interval(lease)));
}

// A hold that a claim on its way may have made is renewed too, as its reply can take long to
// arrive.
std::vector<std::string> holds_in(const State& state, QueueId queue) {
  std::vector<std::string> keys;
  for (const HoldPtr& hold : state.holds) {
    if (hold->queue == queue && hold->lease != Hold::Lease::lost) keys.push_back(hold->key);
  }
  for (const ClaimPtr& claim : state.claims) {
    for (const queue::ClaimPart& part : claim->parts) {
      if (part.queue == &state.queues[queue]) {
        keys.insert(keys.end(), part.holds.begin(), part.holds.end());
      }
    }
  }
  return keys;
}

// A consumer that is leaving tries only once to reach a queue that it has given up.
bool has_given_up(const Planning& p, QueueId queue) {
  const Reach& reach = p.topology.queues[queue];
  return p.state.is_closed && reach.health == Reach::Health::given_up && !reach.may_try;
}

}  // namespace

Duration renewal_interval(Duration lease) { return std::min(lease / 3, longest_between_renewals); }

// A renewal does not wait for the reply to the last one, which may be behind a long download.
void renew(Planning& p) {
  State& state = p.state;
  const bool is_due = next_renewal(p) <= p.now;
  if (is_due) state.renewed_at = p.now;
  p.is_due(next_renewal(p));
  const bool is_listed = is_watching(state) && state.terms.role == Role::consumer;
  for (QueueId id = 0; id < state.of.size(); ++id) {
    const Reach& reach = p.topology.queues[id];
    const bool is_down = reach.health == Reach::Health::down;
    bool& is_needed = state.of[id].needs_renewal;
    is_needed = is_needed || is_due || is_down;
    if (!is_needed || (is_down && !reach.may_try)) continue;
    is_needed = false;
    const std::vector<std::string> keys = holds_in(state, id);
    if (keys.empty() && !is_watching(state)) continue;
    auto next = keys.begin();
    do {
      const auto first = next;
      next += std::min<std::ptrdiff_t>(keys.end() - next, redis::most_listed);
      p.plan.requests.emplace_back(
          Renew{id, is_listed ? state.identity.listing() : "", {first, next}});
    } while (next != keys.end());
  }
}

void settle(Planning& p) {
  State& state = p.state;
  std::erase_if(state.holds, [&](const HoldPtr& hold) {
    if (hold->is_awaiting_reply || !has_given_up(p, hold->queue)) return false;
    state.has_lost_settlement = state.has_lost_settlement || hold->batch;
    return true;
  });
  // The latest goes first, so that after they have all gone back, the earliest task is at the head.
  for (auto each = state.holds.rbegin(); each != state.holds.rend(); ++each) {
    Hold& hold = **each;
    const bool is_lost = hold.lease == Hold::Lease::lost;
    if (!is_lost && hold.stage != Hold::Stage::ended) continue;
    if (!p.topology.queues[hold.queue].may_try || std::exchange(hold.is_awaiting_reply, true)) {
      continue;
    }
    p.plan.requests.push_back(is_lost ? Request(Restore{*each}) : Request(Settle{*each}));
  }
  for (Request& request : std::exchange(state.to_send, {})) {
    // A server that is down would only make the consumer wait, and the listing expires anyway.
    const Leave* leave = std::get_if<Leave>(&request);
    if (leave != nullptr && p.topology.queues[leave->queue].health == Reach::Health::down) {
      --state.leaves;
    } else {
      p.plan.requests.push_back(std::move(request));
    }
  }
}

void finish(Planning& p) {
  for (QueueId id = 0; id < p.state.of.size(); ++id) {
    queue::DoneHolds& done = p.state.of[id].done;
    if (done.keys.empty()) continue;
    if (has_given_up(p, id)) {
      p.state.has_lost_settlement = true;
      done = {};
    }
    while (!done.keys.empty() && p.topology.queues[id].may_try) {
      const auto first = done.keys.end() - std::min<std::ptrdiff_t>(std::ssize(done.keys),
                                                                    queue::most_holds_in_claim);
      ++p.state.finishes;
      p.plan.requests.emplace_back(
          Finish{id, {{first, done.keys.end()}, done.has_batches, std::exchange(done.took, {})}});
      done.keys.erase(first, done.keys.end());
    }
    if (done.keys.empty()) done = {};
  }
}

}  // namespace tq::claims
