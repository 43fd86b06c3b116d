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

bool owes_settlement(const State& state) {
  const auto has_done_holds = [](const auto& owner) { return !owner.done.keys.empty(); };
  return state.has_lost_settlement || state.finishes > 0 ||
         std::ranges::any_of(state.of, has_done_holds) ||
         std::ranges::any_of(state.claims,
                             [&](const ClaimPtr& claim) {
                               return std::ranges::any_of(claim->parts, has_done_holds);
                             }) ||
         std::ranges::any_of(state.holds, [](const HoldPtr& hold) {
           return hold->stage == Hold::Stage::ended && hold->batch;
         });
}

bool has_left(const State& state, const Topology& topology) {
  for (QueueId id = 0; id < state.of.size(); ++id) {
    const QueueState& queue = state.of[id];
    const Reach& reach = topology.queues[id];
    // A BLMOVE may have moved a task to the inbox, where it would wake nobody else.
    const bool may_have_inbox = reach.is_parked || queue.reported < queue.woken;
    if (!queue.done.keys.empty() || (reach.is_well() && may_have_inbox)) return false;
  }
  return state.holds.empty() && state.to_send.empty() && state.finishes + state.leaves == 0 &&
         !state.pace.asking && state.pace.starts.empty() && state.events.messages.empty() &&
         std::ranges::none_of(state.claims,
                              [](const ClaimPtr& claim) { return claim->rules.holds > 0; });
}

}  // namespace

Status status_of(const State& state, const Topology& topology) {
  const auto is_given_up = [&](QueueId id) {
    return topology.queues[id].health == Reach::Health::given_up;
  };
  // A claimed hold is yet to start, and the retries and put-backs of an ended one are yet to come.
  const bool has_tasks_coming =
      state.recoveries > 0 || std::ranges::any_of(state.holds, [&](const HoldPtr& hold) {
        return hold->stage != Hold::Stage::running && !is_given_up(hold->queue);
      });
  Status status{.is_empty = !has_tasks_coming, .is_drained = true, .backlog = 0};
  for (QueueId id = 0; id < state.of.size(); ++id) {
    const QueueState& queue = state.of[id];
    *status.backlog += queue.backlog;
    if (is_given_up(id)) continue;
    if (queue.report.has_expired_lease && state.takeable(id) == 0) status.is_blocked = true;
    if (is_paused(queue) && (has_tasks(queue.report) || queue.report.has_retry)) {
      status.has_paused_tasks = true;
    }
    if (!is_paused(queue) && queue.report.has_retry) status.has_retries = true;
    status.is_empty = status.is_empty && topology.queues[id].is_well() && is_empty(state, queue);
    status.is_drained = status.is_drained && has_nothing_coming(state, queue);
  }
  status.is_drained = status.is_drained && status.is_empty;
  status.owes_settlement = state.is_closed && owes_settlement(state);
  status.is_closed = state.is_closed && has_left(state, topology);
  return status;
}

}  // namespace tq::claims
