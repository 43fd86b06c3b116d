#include "claims/events.h"

#include <algorithm>

namespace tq::claims {
namespace {

using Lease = Hold::Lease;
using Stage = Hold::Stage;
using queue::Report;

template <typename... Parts>
void say(State& state, QueueId queue, const Parts&... parts) {
  state.events.messages.push_back(cat(state.queues[queue].name(), ": ", parts...));
}

// A claim that may have failed to finish these holds leaves them to a later request.
void take_back(QueueState& queue, queue::DoneHolds& done) {
  std::ranges::move(done.keys, std::back_inserter(queue.done.keys));
  queue.done.has_batches = queue.done.has_batches || done.has_batches;
  queue.done.took += done.took;
}

void note_claim_over(State& state, const ClaimPtr& claim) {
  std::erase(state.claims, claim);
  for (const Claim::Share& share : claim->shares) {
    if (state.of[share.queue].asked == claim->round) state.of[share.queue].asked = 0;
  }
}

// --drain must wait for a dead consumer's holds, and can tell them only by leases that stay put.
void watch_for_life(QueueState& queue, const Report& report, bool has_leases) {
  // Marking a lease changes its end too, and that is no sign of life.
  if (!has_leases || report.has_expired_lease) {
    queue.silent_holds.reset();
  } else if (!queue.silent_holds) {
    queue.silent_holds = report.leases;
  } else {
    std::erase_if(*queue.silent_holds, [&](const auto& hold) {
      const auto found = report.leases.find(hold.first);
      return found == report.leases.end() || found->second != hold.second;
    });
  }
}

// One consumer can release a due task for all, but each must see for itself that a pause has ended.
Duration stagger(State& state, const Report& report, std::uint64_t consumers) {
  return report.state == Report::State::paused ? 0s : state.stagger(consumers);
}

void note_report(State& state, QueueId id, const Claim& claim, queue::PartReply& part, Time now) {
  QueueState& queue = state.of[id];
  Report& report = *part.report;
  for (const std::string& hold : report.abandoned) {
    // This consumer's own lease can have run out while its machine slept.
    if (std::ranges::any_of(state.holds, [&](const HoldPtr& own) { return own->key == hold; })) {
      queue.needs_renewal = true;
    } else if (!state.is_closed) {
      ++state.recoveries;
      state.to_send.emplace_back(Recover{id, hold, report.abandoned_lease});
    }
  }
  if (claim.round < queue.reported) return;
  const bool takes_retries = claim.rules.retries == queue::ClaimRules::Retries::first;
  if (report.state != Report::State::open ||
      report.waiting + (takes_retries ? report.due_retries : 0) == 0) {
    queue.empty = claim.round;
  }
  if (report.state == Report::State::held_up && queue.report.state != report.state) {
    say(state, id,
        "held up until a running task ends, because consumers have died twice both in that task "
        "and in the next");
  }
  watch_for_life(queue, report,
                 claim.rules.leases == queue::ClaimRules::Leases::all && part.filled.empty() &&
                     report.waiting == 0);
  // A message that came after the claim was sent may be newer than its report.
  Time alarm = report.due_in ? now + *report.due_in : never;
  if (report.due_in > 0s) alarm += stagger(state, report, queue.consumers);
  queue.alarm = claim.round < queue.announced ? std::min(queue.alarm, alarm) : alarm;
  if (claim.round >= queue.woken) queue.has_task_in_inbox = false;
  queue.reported = claim.round;
  queue.reported_at = now;
  queue.report = std::move(report);
}

void accept_holds(State& state, const Claimed& event, std::size_t index, queue::PartReply& part) {
  const Claim::Share& share = event.claim->shares[index];
  const queue::ClaimPart& asked = event.claim->parts[index];
  // A queue does not lose its turn for want of a place under --max-running.
  if (state.terms.max_running && event.free_places == 0 &&
      part.filled.size() < asked.holds.size()) {
    const std::size_t unfilled = asked.holds.size() - part.filled.size();
    state.turns.note_unserved(share.queue, share.tasks * unfilled / asked.holds.size());
  }
  bool has_unread_hold = false;
  for (std::size_t i = 0; i < part.filled.size(); ++i) {
    queue::FilledHold& filled = part.filled[i];
    // One that was given back goes back again, since a claim that was sent twice runs after that.
    Hold& hold =
        *state.holds.emplace_back(std::make_shared<Hold>(Hold{share.queue, asked.holds.at(i)}));
    has_unread_hold = has_unread_hold || filled.tasks.empty();
    if (share.is_given_back || filled.tasks.empty()) continue;
    hold.stage = Stage::claimed;
    hold.round = event.claim->round;
    hold.batch = std::make_shared<Batch>(Batch{asked.queue, hold.key, std::move(filled.tasks),
                                               std::move(filled.histories), event.storage,
                                               std::move(filled.tickets)});
    std::uint64_t& backlog = state.of[share.queue].backlog;
    backlog -= std::min<std::uint64_t>(backlog, filled.size);
  }
  if (has_unread_hold) state.give_back(share.queue);
}

void revoke(State& state, Hold& hold, std::string_view message) {
  hold.lease = Lease::revoked;
  if (hold.stage == Stage::claimed) hold.stage = Stage::ended;
  if (hold.stage != Stage::running) return;
  say(state, hold.queue, message);
  state.events.revoked.push_back(hold.key);
}

// A task that ends may have pushed others, and no report since shows what the queues have.
void note_change(State& state) {
  for (QueueState& queue : state.of) queue.changed = state.round;
}

// The visitor for a request that has failed.
struct Undo {
  State& state;
  bool may_have_run;

  void operator()(const ClaimPtr& claim) const {
    for (std::size_t i = 0; i < claim->shares.size(); ++i) {
      const QueueId queue = claim->shares[i].queue;
      if (may_have_run && !claim->parts[i].holds.empty()) state.give_back(queue);
      take_back(state.of[queue], claim->parts[i].done);
      state.of[queue].changed = state.round;
    }
    note_claim_over(state, claim);
  }
  void operator()(Finish& finish) const {
    --state.finishes;
    take_back(state.of[finish.queue], finish.done);
  }
  void operator()(const Settle& settle) const {
    settle.hold->is_awaiting_reply = false;
    settle.hold->may_be_settled = settle.hold->may_be_settled || may_have_run;
  }
  void operator()(const Restore& restore) const { restore.hold->is_awaiting_reply = false; }

  // A later claim finds the hold again.
  void operator()(Recover& recover) const {
    recover.lease.clear();
    apply(state, Recovered{std::move(recover)}, {});
  }
  void operator()(const auto& /*needs_no_undoing*/) const {}
};

}  // namespace

void apply(State& state, Claimed event, Time now) {
  const Claim& claim = *event.claim;
  bool has_taken = false;
  for (std::size_t i = 0; i < event.parts.size(); ++i) {
    const QueueId queue = claim.shares[i].queue;
    queue::PartReply& part = event.parts[i];
    if (part.may_have_holds) state.give_back(queue);
    if (part.error) take_back(state.of[queue], event.claim->parts[i].done);
    if (part.report) note_report(state, queue, claim, part, now);
    has_taken = has_taken || !part.filled.empty();
  }
  note_claim_over(state, event.claim);
  state.places.reported = event.free_places;
  state.places.freed_before_report = claim.places_freed;
  for (std::size_t i = 0; i < event.parts.size(); ++i) {
    accept_holds(state, event, i, event.parts[i]);
  }
  if (!has_taken) return;
  for (QueueState& queue : state.of) queue.silent_holds.reset();
}

void apply(State& state, Finished /*event*/, Time /*now*/) { --state.finishes; }

void apply(State& state, Left /*event*/, Time /*now*/) { --state.leaves; }

void apply(State& state, const Restored& event, Time /*now*/) {
  event.hold->is_awaiting_reply = false;
  event.hold->lease = Lease::kept;
  state.of[event.hold->queue].needs_renewal = true;
}

void apply(State& state, const Settled& event, Time /*now*/) {
  Hold& hold = *event.hold;
  hold.is_awaiting_reply = false;
  state.of[hold.queue].changed = state.round;
  if (event.result == Settled::Result::more) return;
  if (event.result == Settled::Result::missing) {
    // The hold is missing because it was recovered, because it has been settled already, or because
    // the server has lost its data. Only in the last case must it be made again.
    const bool was_recovered =
        hold.lease == Lease::revoked || event.recovered > state.of[hold.queue].recovered;
    const bool was_settled = hold.may_be_settled && event.has_settlements;
    if (hold.batch && !was_recovered && !was_settled) {
      hold.lease = Lease::lost;
      return;
    }
    if (was_recovered && !was_settled && !hold.failures.empty()) {
      say(state, hold.queue,
          "that failure does not count, because the lease had run out and the task was recovered");
    }
  }
  std::erase(state.holds, event.hold);
}

void apply(State& state, const Renewed& event, Time /*now*/) {
  QueueState& queue = state.of[event.queue];
  const bool has_recoveries = event.recovered > queue.recovered;
  queue.recovered = event.recovered;
  queue.backlog = event.backlog;
  queue.consumers = event.consumers;
  if (event.has_due_tasks && !state.is_closed) state.wake(event.queue);
  if (event.missing.empty() && event.cancelled.empty()) return;
  for (const HoldPtr& hold : state.holds) {
    if (hold->queue != event.queue || hold->lease != Lease::kept || !hold->batch) continue;
    const bool is_missing = std::ranges::find(event.missing, hold->key) != event.missing.end();
    if (is_missing && has_recoveries) {
      revoke(state, *hold, "a lease ran out and its tasks were recovered; giving them up");
    } else if (is_missing && hold->stage != Stage::ended) {
      hold->lease = Lease::lost;
    } else if (std::ranges::find(event.cancelled, hold->key) != event.cancelled.end()) {
      hold->batch->is_cancelled = true;
      revoke(state, *hold, cat("stopping ", quote(hold->batch->tasks[0]), ", which was cancelled"));
    }
  }
}

void apply(State& state, Recovered event, Time /*now*/) {
  Recover& recovery = event.so_far;
  if (!recovery.lease.empty()) {
    state.to_send.emplace_back(std::move(recovery));
    return;
  }
  --state.recoveries;
  state.wake(recovery.queue);
  state.events.failed += recovery.failed;
  if (recovery.tasks == 0) return;
  say(state, recovery.queue, "recovered ", counted(recovery.tasks, "task"), " from ",
      queue::parse_hold_key(recovery.hold).consumer, ", whose lease ran out",
      recovery.failed == 0 ? ""
                           : cat("; ", recovery.failed, " failed, as ", queue::most_deaths,
                                 " consumers have died running it"));
}

void apply(State& state, Failed event, Time /*now*/) {
  std::visit(Undo{state, event.may_have_run}, event.request);
}

void apply(State& state, Woken event, Time /*now*/) {
  state.wake(event.queue);
  if (event.has_task) state.of[event.queue].has_task_in_inbox = true;
}

void apply(State& state, const Announced& event, Time now) {
  QueueState& queue = state.of[event.queue];
  const Time alarm =
      event.due_in ? now + *event.due_in + stagger(state, queue.report, queue.consumers) : never;
  queue.alarm = event.is_next ? alarm : std::min(queue.alarm, alarm);
  queue.announced = state.round;
}

void apply(State& state, PlaceFreed /*event*/, Time /*now*/) { ++state.places.freed; }

void apply(State& state, Settlement ended, Time now) {
  const auto found = std::ranges::find_if(
      state.holds, [&](const HoldPtr& hold) { return hold->batch == ended.batch; });
  Hold& hold = **found;
  const std::size_t size = ended.batch->tasks.size();
  note_change(state);
  ++state.places.freed;
  Duration& time = state.of[hold.queue].uncounted_time;
  if (ended.handled > 0) time += now - hold.started;
  hold.took = std::chrono::floor<std::chrono::milliseconds>(time);
  time -= hold.took;
  state.pace.are_tasks_quick = now - state.pace.last_start < state.round_trip;
  if (ended.handled == size && ended.failures.empty() && ended.batch->tickets.empty()) {
    state.of[hold.queue].done.keys.push_back(hold.key);
    state.of[hold.queue].done.took += hold.took;
    if (size > 1) state.of[hold.queue].done.has_batches = true;
    state.holds.erase(found);
    return;
  }
  // Its tasks stay in memory, in case the server has lost its copy.
  hold.stage = Stage::ended;
  hold.handled = ended.handled;
  hold.failures = std::move(ended.failures);
  hold.receipts = std::move(ended.receipts);
  // If tasks go back, so do those claimed after them, to keep the order.
  if (hold.handled < size) state.give_back(hold.queue);
}

void apply(State& state, Closed /*event*/, Time /*now*/) {
  state.is_closed = true;
  for (QueueId queue = 0; queue < state.queues.size(); ++queue) {
    state.give_back(queue);
    if (state.terms.role != LeaseTerms::Role::consumer) continue;
    ++state.leaves;
    state.to_send.emplace_back(Leave{queue, state.identity.listing()});
  }
}

}  // namespace tq::claims
