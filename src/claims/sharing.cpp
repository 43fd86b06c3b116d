#include "claims/sharing.h"

#include <algorithm>
#include <numeric>

#include "claims/pace.h"

namespace tq::claims {
namespace {

using Role = LeaseTerms::Role;
using Rules = queue::ClaimRules;

// A claim names about this many holds beyond those that it expects to fill, for urgent tasks that
// have come since the last report.
constexpr std::size_t most_spare_holds = 256;

// While the breaker is open, retries are taken only if every queue has just shown nothing else.
bool takes_retries(const Planning& p) {
  for (QueueId id = 0; id < p.state.of.size() && p.demand.retries_last; ++id) {
    const QueueState& queue = p.state.of[id];
    const bool has_other =
        queue.report.state == queue::Report::State::open && queue.report.waiting > 0;
    if (p.topology.queues[id].is_servable && (queue.is_stale() || has_other)) return false;
  }
  return true;
}

Rules rules_for(const Planning& p, QueueId first) {
  const State& state = p.state;
  const bool runs_tasks = std::ranges::any_of(
      state.holds, [](const HoldPtr& hold) { return hold->stage == Hold::Stage::running; });
  Rules rules{.batch = p.demand.batch_size,
              .lease = state.terms.lease,
              .is_by_priority = !state.turns.is_weighted(),
              .retries = state.takes_retries ? Rules::Retries::first : Rules::Retries::never,
              .recovery_time = 1s + 4 * state.round_trip};
  if (state.terms.role == Role::releaser) rules.retries = Rules::Retries::release;
  if (state.terms.use == queue::Use::run) {
    const bool has_suspect = std::ranges::any_of(state.holds, [](const HoldPtr& hold) {
      return hold->stage != Hold::Stage::ended && hold->has_suspect();
    });
    rules.suspects = has_suspect ? Rules::Suspects::none : Rules::Suspects::one;
  }
  if (state.terms.max_running) {
    rules.counted = state.queues;
    rules.most_holds = *state.terms.max_running;
  }
  // Whoever else was cut off by an outage gets one lease in which to renew.
  const std::optional<Time> back = p.topology.back_since;
  if (!p.topology.queues[first].is_well() || (back && p.now < *back + state.terms.lease)) {
    rules.recovery_time = 0s;
  }
  if (state.terms.role != Role::visitor && !state.terms.drains) rules.leases = Rules::Leases::none;
  if (state.terms.drains && state.terms.role == Role::consumer && !runs_tasks) {
    rules.leases = Rules::Leases::all;
  }
  return rules;
}

Claim& add_claim(Planning& p, const Group& queues) {
  const auto claim = std::make_shared<Claim>(Claim{p.state.round, rules_for(p, queues.front())});
  for (const QueueId id : queues) {
    p.state.of[id].asked = p.state.round;
    claim->shares.push_back({id});
    claim->parts.push_back({&p.state.queues[id]});
  }
  claim->places_freed = p.state.places.freed;
  p.plan.requests.emplace_back(claim);
  return *p.state.claims.emplace_back(claim);
}

class Sharer {
 public:
  explicit Sharer(Planning& planning)
      : p_(planning), state_(planning.state), spare_(state_.of.size()) {
    for (QueueId id = 0; id < spare_.size(); ++id) {
      if (!p_.topology.queues[id].is_servable) continue;
      servable_.push_back(id);
      // The task in the inbox has come since the report.
      const bool has_more =
          state_.of[id].has_task_in_inbox && state_.of[id].lacks_report(state_.of[id].woken);
      spare_[id] = state_.takeable(id) + (has_more ? 1 : 0);
    }
    count_unstarted();
    groups_ = split_into_groups(state_.queues, servable_, p_.topology.has_slots);
  }

  Sharing run() {
    const std::size_t free = p_.demand.more_batches(batches_, tasks_);
    const std::size_t in_sight = expected_batches(servable_, free);
    const auto places =
        static_cast<std::size_t>(std::min<std::uint64_t>(free, state_.free_places()));
    const std::size_t allowed =
        std::min(places, starts_due(p_) - std::min(starts_due(p_), batches_));
    if (state_.turns.is_weighted()) {
      share_by_weight(allowed);
    } else if (in_sight > 0) {
      share_by_priority(allowed);
    } else if (allowed > 0) {
      try_stale_queues();
    }
    // A trial that waits for the rate must hear of any task that could spare a retry.
    const bool awaits_trial = p_.demand.retries_last && allowed < free;
    return {batches_, std::min(in_sight, places) - std::min(in_sight, allowed),
            expected_batches(servable_, 1) > 0, in_sight < free || awaits_trial, places < free};
  }

 private:
  // A claim to a node that has gone silent does not keep a job from the other nodes' tasks.
  void count_unstarted() {
    for (const HoldPtr& hold : state_.holds) {
      if (hold->stage != Hold::Stage::claimed) continue;
      ++batches_;
      tasks_ += hold->batch->tasks.size();
    }
    for (const ClaimPtr& claim : state_.claims) {
      bool is_awaited = false;
      for (const Claim::Share& share : claim->shares) {
        if (share.is_given_back || !p_.topology.queues[share.queue].is_servable) continue;
        spare_[share.queue] -= std::min(spare_[share.queue], share.tasks);
        is_awaited = true;
      }
      batches_ += is_awaited ? claim->rules.holds : 0;
      tasks_ += is_awaited ? claim->rules.tasks : 0;
    }
  }

  [[nodiscard]] std::size_t expected_batches(const Group& queues, std::size_t most) const {
    std::uint64_t batches = 0;
    for (const QueueId id : queues) batches += p_.demand.batches_for(spare_[id]);
    return static_cast<std::size_t>(std::min<std::uint64_t>(batches, most));
  }

  // The tasks of a bulk are read right behind its claim, so it has a claim to itself.
  [[nodiscard]] std::size_t most_holds() const {
    return p_.demand.batch_size >= queue::least_bulk ? 1 : queue::most_holds_in_claim;
  }

  // Each group gets as many jobs as it probably has tasks for, the most urgent group first.
  void share_by_priority(std::size_t jobs) {
    for (auto group = groups_.begin(); group != groups_.end() && jobs > 0; ++group) {
      while (const std::size_t holds = expected_batches(*group, std::min(jobs, most_holds()))) {
        claim_by_priority(group, holds);
        jobs -= holds;
      }
    }
  }

  // No task is in sight, but one may have come. Asking for it saves a round trip over a look.
  void try_stale_queues() {
    const auto group = std::ranges::find_if(groups_, [&](const Group& queues) {
      return std::ranges::any_of(
          queues, [&](QueueId id) { return state_.of[id].lacks_report(state_.of[id].changed); });
    });
    if (group != groups_.end()) claim_by_priority(group, 1);
  }

  // The server applies priority within a group. The more urgent groups are asked in the same round,
  // because no hold may start until they have answered.
  void claim_by_priority(std::vector<Group>::const_iterator group, std::size_t holds) {
    for (auto urgent = groups_.cbegin(); urgent != group; ++urgent) {
      if (state_.of[urgent->back()].asked != state_.round) send_look(p_, *urgent);
    }
    // Queues behind those that have plenty of tasks are left out, so that naming many costs little.
    Group queues;
    std::uint64_t in_sight = 0;
    for (const QueueId id : *group) {
      if (in_sight < 2 * holds || frees_place(id)) queues.push_back(id);
      in_sight += p_.demand.batches_for(spare_[id]);
    }
    Claim& claim = add_claim(p_, queues);
    const std::size_t fewest = std::min(holds, most_spare_holds / queues.size());
    std::size_t left = holds;
    for (std::size_t i = 0; i < queues.size(); ++i) {
      const std::size_t expected = expected_batches({queues[i]}, left);
      left -= expected;
      claim.shares[i].tasks = take_from_spare(queues[i], expected);
      name_holds(claim.parts[i], std::max(expected, fewest));
    }
    complete(claim, holds);
  }

  // Turns are counted when they are asked for, so a queue on a distant node loses none.
  void share_by_weight(std::size_t jobs) {
    if (std::ranges::any_of(servable_, [&](QueueId id) { return state_.of[id].reported == 0; })) {
      return;
    }
    while ((jobs = expected_batches(servable_, jobs)) > 0) {
      std::vector<std::size_t> turns(spare_.size());
      std::vector<std::uint64_t> tasks(spare_.size());
      for (std::size_t dealt = 0; dealt < most_holds() && jobs > 0; ++dealt, --jobs) {
        const QueueId id = *std::ranges::find_if(state_.turns.order(),
                                                 [&](QueueId each) { return spare_[each] > 0; });
        const std::uint64_t batch = take_from_spare(id, 1);
        state_.turns.note_served(id, batch);
        ++turns[id];
        tasks[id] += batch;
      }
      for (const Group& group : groups_) claim_turns(group, turns, tasks);
    }
  }

  // A queue that seems empty is looked at along with the others, so that it rejoins at once.
  void claim_turns(const Group& group, const std::vector<std::size_t>& turns,
                   const std::vector<std::uint64_t>& tasks) {
    Group queues;
    std::size_t holds = 0;
    for (const QueueId id : group) {
      const bool may_rejoin =
          state_.takeable(id) == 0 && state_.of[id].lacks_report(state_.of[id].changed);
      if (turns[id] > 0 || may_rejoin || frees_place(id)) queues.push_back(id);
      holds += turns[id];
    }
    if (queues.empty()) return;
    Claim& claim = add_claim(p_, queues);
    for (std::size_t i = 0; i < queues.size(); ++i) {
      claim.shares[i].tasks = tasks[queues[i]];
      name_holds(claim.parts[i], turns[queues[i]]);
    }
    complete(claim, holds);
  }

  // The claim must finish this queue's done holds, in order to get their places.
  [[nodiscard]] bool frees_place(QueueId id) const {
    return state_.terms.max_running && !state_.of[id].done.keys.empty();
  }

  std::uint64_t take_from_spare(QueueId id, std::size_t batches) {
    const std::uint64_t tasks = std::min(spare_[id], std::uint64_t{batches} * p_.demand.batch_size);
    spare_[id] -= tasks;
    return tasks;
  }

  void name_holds(queue::ClaimPart& part, std::size_t count) {
    while (part.holds.size() < count) {
      part.holds.push_back(
          part.queue->hold_key(state_.identity.next_hold_name(state_.terms.use, p_.wall_now)));
    }
  }

  // The claim also finishes the holds that are done, which saves the server a call.
  void complete(Claim& claim, std::size_t holds) {
    claim.rules.holds = holds;
    claim.rules.tasks =
        std::min(p_.demand.limit - tasks_, std::uint64_t{holds} * p_.demand.batch_size);
    claim.rules.batch =
        static_cast<std::size_t>(std::min<std::uint64_t>(claim.rules.batch, claim.rules.tasks));
    batches_ += holds;
    tasks_ += claim.rules.tasks;
    std::size_t room = queue::most_holds_in_claim;
    for (std::size_t i = 0; i < claim.shares.size(); ++i) {
      queue::DoneHolds& done = state_.of[claim.shares[i].queue].done;
      if (done.keys.size() > room) continue;
      room -= done.keys.size();
      claim.parts[i].done = std::exchange(done, {});
    }
  }

  Planning& p_;
  State& state_;
  std::vector<std::uint64_t>
      spare_;  // The tasks that each queue probably has, less those asked for.
  Group servable_;
  std::vector<Group> groups_;
  std::size_t batches_ = 0;  // This and tasks_ count what is claimed or asked for, and not started.
  std::uint64_t tasks_ = 0;
};

}  // namespace

Sharing share_out(Planning& p) {
  if (p.state.terms.role == Role::releaser) return {.has_idle_job = !p.demand.is_none()};
  if (p.state.terms.interval > 0s) {
    p.demand.batch_size = 1;
    p.demand.prefetch = 0;
  }
  p.state.takes_retries = takes_retries(p);
  return Sharer(p).run();
}

void send_look(Planning& p, const Group& queues) { add_claim(p, queues); }

}  // namespace tq::claims
