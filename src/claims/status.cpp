// What the loop needs to know of the state, to decide when a consumer has finished.
#include <algorithm>

#include "claims/planner.h"

namespace tq::claims {
namespace {

using queue::Report;

bool is_paused(const QueueState& queue) { return queue.report.state == Report::State::paused; }

bool has_tasks(const Report& report) {
  return report.waiting + report.due_retries > 0 || report.has_expired_lease;
}

bool is_empty(const State& state, const QueueState& queue) {
  if (queue.is_stale()) return false;
  if (state.terms.role == LeaseTerms::Role::releaser) {
    return !queue.report.has_expired_lease && queue.report.due_in != 0s;
  }
  return is_paused(queue) ||
         (queue.report.state != Report::State::locked && !has_tasks(queue.report));
}

bool has_nothing_coming(const State& state, const QueueState& queue) {
  return state.terms.role == LeaseTerms::Role::releaser || is_paused(queue) ||
         (!queue.report.has_retry && queue.silent_holds && queue.silent_holds->empty());
}

}  // namespace

Status status_of(const State& state, const Topology& topology) {
  Status status{.is_empty = state.recoveries == 0, .is_drained = true, .backlog = 0};
  status.owes_settlement = state.has_lost_settlement || state.finishes > 0;
  bool is_busy = !state.holds.empty() || !state.to_send.empty() ||
                 state.finishes + state.leaves > 0 || state.pace.asking ||
                 !state.pace.starts.empty();
  for (const HoldPtr& hold : state.holds) {
    if (hold->stage == Hold::Stage::running) continue;
    // The retries and put-backs of an ended hold are still to come.
    if (topology.queues[hold->queue].health != Reach::Health::given_up) status.is_empty = false;
    if (hold->stage == Hold::Stage::ended && hold->batch) status.owes_settlement = true;
  }
  for (const ClaimPtr& claim : state.claims) {
    for (const queue::ClaimPart& part : claim->parts) {
      status.owes_settlement = status.owes_settlement || !part.done.keys.empty();
    }
    is_busy = is_busy || claim->rules.holds > 0;
  }
  for (QueueId id = 0; id < state.of.size(); ++id) {
    const QueueState& queue = state.of[id];
    const Reach& reach = topology.queues[id];
    *status.backlog += queue.backlog;
    if (!queue.done.keys.empty()) is_busy = status.owes_settlement = true;
    if (reach.health == Reach::Health::given_up) continue;
    if (queue.report.has_expired_lease && state.takeable(id) == 0) status.is_blocked = true;
    if (is_paused(queue) && (has_tasks(queue.report) || queue.report.has_retry)) {
      status.has_paused_tasks = true;
    }
    status.is_empty = status.is_empty && reach.is_well() && is_empty(state, queue);
    status.is_drained = status.is_drained && has_nothing_coming(state, queue);
    // A BLMOVE may have moved a task to the inbox, where it would wake nobody else.
    is_busy = is_busy || (reach.is_well() && (reach.is_parked || queue.reported < queue.woken));
  }
  status.is_drained = status.is_drained && status.is_empty;
  status.is_closed = state.is_closed && !is_busy && state.events.messages.empty();
  return status;
}

}  // namespace tq::claims
