#include "claims/planner.h"

#include <algorithm>

#include "claims/pace.h"
#include "claims/sharing.h"
#include "claims/upkeep.h"

namespace tq::claims {
namespace {

using Role = LeaseTerms::Role;
using Stage = Hold::Stage;
using queue::Report;

// A wake-up can be lost with a connection, or with a consumer that dies, so every queue is looked
// at this often whatever happens. A longer lease than the default makes these times longer too.
constexpr Duration between_looks = 5s;
constexpr Duration between_looks_without_messages = 1s;

// This is for what no message announces: the end of a lock, and what becomes of others' holds.
constexpr Duration between_close_looks = 50ms;

// A task that wakes a busy consumer goes back to the list, where it may wake the next busy one.
// Each look passes it on once, so with several it gets through any number of them in a few round
// trips.
constexpr std::uint64_t looks_to_pass_on = 4;

enum class Verdict { start, wait, give_back };

// The one rule of priority: a hold starts when each more urgent queue that can be reached has been
// found empty since its claim was sent, or when the other free jobs suffice for what was found.
Verdict judge(const State& state, const Hold& hold, const Demand& demand,
              const Topology& topology) {
  const auto runs_suspect = [](const HoldPtr& other) {
    return other->stage == Stage::running && other->has_suspect();
  };
  if (demand.is_none() || !topology.queues[hold.queue].is_servable) return Verdict::give_back;
  if (demand.batches == 0) return Verdict::wait;
  if (state.terms.use == queue::Use::run && hold.has_suspect() &&
      std::ranges::any_of(state.holds, runs_suspect)) {
    return Verdict::give_back;
  }
  std::uint64_t urgent_batches = 0;
  for (QueueId urgent = 0; urgent < hold.queue && !state.turns.is_weighted(); ++urgent) {
    const QueueState& queue = state.of[urgent];
    if (!topology.queues[urgent].is_servable || queue.empty >= hold.round) continue;
    if (queue.lacks_report(hold.round)) return Verdict::give_back;
    if (queue.reported < hold.round) return Verdict::wait;
    urgent_batches += demand.batches_for(state.takeable(urgent));
  }
  return urgent_batches < demand.batches ? Verdict::start : Verdict::give_back;
}

// The most urgent claimed hold, and of those the first that the server made.
Hold* next_claimed(const State& state) {
  Hold* next = nullptr;
  for (const HoldPtr& hold : state.holds) {
    if (hold->stage != Stage::claimed) continue;
    if (next == nullptr || hold->queue < next->queue) next = hold.get();
    if (next->queue == 0 || state.turns.is_weighted()) break;
  }
  return next;
}

void give_back(Planning& p) {
  while (const Hold* hold = next_claimed(p.state)) {
    if (judge(p.state, *hold, p.demand, p.topology) != Verdict::give_back) return;
    p.state.give_back(hold->queue);
  }
}

Time next_look(const State& state, const QueueState& queue, const Topology& topology) {
  const Report& report = queue.report;
  Duration pause =
      std::min({state.terms.lease, report.lease_in.value_or(state.terms.lease),
                state.terms.stretch(topology.misses_messages ? between_looks_without_messages
                                                             : between_looks)});
  const bool watches_holds =
      report.has_expired_lease || (queue.silent_holds && !queue.silent_holds->empty());
  if (watches_holds || report.state == Report::State::locked ||
      report.state == Report::State::held_up) {
    pause = std::min(pause, between_close_looks);
  }
  return std::min(queue.alarm, queue.reported_at + pause);
}

void notice_timers(Planning& p) {
  for (QueueId id = 0; id < p.state.of.size() && !p.state.is_closed; ++id) {
    QueueState& queue = p.state.of[id];
    if (!p.topology.queues[id].is_well()) continue;
    if (p.is_due(queue.alarm)) {
      queue.alarm = never;
      p.state.wake(id);
    }
    if (queue.asked == 0 && p.is_due(next_look(p.state, queue, p.topology))) p.state.wake(id);
  }
}

// Looks at the queues that have been woken, those that may have a task for a job that has none in
// sight, and those in trouble whose turn it is.
void look(Planning& p, bool has_idle_job) {
  Group due;
  Group to_pass_on;
  for (QueueId id = 0; id < p.state.of.size(); ++id) {
    const QueueState& queue = p.state.of[id];
    const Reach& reach = p.topology.queues[id];
    const bool is_due = reach.is_well()
                            ? queue.lacks_report(has_idle_job ? queue.changed : queue.woken)
                            : reach.may_try && queue.asked == 0 && !p.state.is_closed;
    if (is_due) due.push_back(id);
    if (is_due && reach.is_well() && queue.has_task_in_inbox) to_pass_on.push_back(id);
  }
  for (const Group& group : split_into_groups(p.state.queues, due, p.topology.has_slots)) {
    send_look(p, group);
  }
  for (const QueueId id : to_pass_on) {
    const std::uint64_t looks = std::min(looks_to_pass_on, p.state.of[id].consumers);
    for (std::uint64_t sent = 1; sent < looks; ++sent) send_look(p, {id});
  }
}

void park(Planning& p, const Sharing& sharing) {
  const bool waits = p.state.terms.role != Role::visitor;
  p.plan.listens = waits && (sharing.has_idle_job || sharing.lacks_place);
  for (QueueId id = 0; id < p.state.of.size() && waits && sharing.has_idle_job; ++id) {
    const QueueState& queue = p.state.of[id];
    const Reach& reach = p.topology.queues[id];
    if (p.state.terms.role == Role::consumer && reach.is_well() && !reach.is_parked &&
        !queue.is_stale() && queue.asked == 0 && queue.report.state == Report::State::open &&
        queue.report.waiting == 0) {
      p.plan.to_park.push_back(id);
    }
  }
}

}  // namespace

Plan plan(State& state, const Demand& demand, const Topology& topology, Time now,
          WallTime wall_now) {
  state.round_trip = topology.round_trip;
  Planning p{state, demand, topology, now, wall_now};
  give_back(p);
  renew(p);
  settle(p);
  notice_timers(p);
  const Sharing sharing = share_out(p);
  finish(p);
  keep_pace(p, sharing);
  look(p, sharing.has_idle_job);
  park(p, sharing);
  ++state.round;
  return std::move(p.plan);
}

BatchPtr start_next(State& state, const Demand& demand, const Topology& topology, Time now) {
  Hold* hold = next_claimed(state);
  if (hold == nullptr || judge(state, *hold, demand, topology) != Verdict::start) return nullptr;
  hold->stage = Stage::running;
  hold->started = now;
  state.pace.last_start = now;
  if (!state.pace.starts.empty()) state.pace.starts.pop_front();
  return hold->batch;
}

}  // namespace tq::claims
