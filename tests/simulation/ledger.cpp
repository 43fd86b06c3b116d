#include "simulation/ledger.h"

namespace tq::simulation {
namespace {

// Keeps `since` at the time from which a condition has held without a break.
void track(Time& since, bool holds, Time now) { since = holds ? std::min(since, now) : never; }

}  // namespace

void Ledger::note(const Step& step, Time now) {
  for (const Move& move : step.moves) note_move(step, move, now);
  // If this step renews a lease that has just run out, neither snapshot shows it as expired.
  const bool has_lease_changed =
      step.before.next_expiry <= now || step.after.expired_holds != step.before.expired_holds;
  for (QueueId id = 0; id < queues_.size(); ++id) {
    note_queue(id, step.after.queues[id], now);
    if (step.after.queues[id].is_paused != step.before.queues[id].is_paused || has_lease_changed) {
      queues_[id].changed_at = now;
    }
  }
  for (QueueFacts& facts : queues_) {
    facts.had_suspect_until = std::min(facts.had_suspect_until, now);
  }
  for (const Copy& copy : step.after.copies) {
    const bool may_be_next = copy.is_in_line() || copy.place == Place::retry;
    if (may_be_next && task(copy.task).recoveries >= 2) {
      queues_[copy.queue].had_suspect_until = never;
    }
  }
  const Edit* edit = step.actor.as<Edit>();
  const bool cancels = edit != nullptr && edit->selection.state == queue::State::running;
  for (const Copy& copy : step.before.copies) {
    if (cancels && copy.place == Place::held && edit->chooses(copy)) {
      tasks_[copy.task].may_be_cancelled = holds_.at(copy.hold).may_be_cancelled = true;
      holds_.at(copy.hold).cancelled_by = now;
      if (!edit->target) holds_.at(copy.hold).may_be_purged = true;
    }
  }
}

void Ledger::note_move(const Step& step, const Move& move, Time now) {
  for (const Copy* copy : {move.from, move.to}) {
    if (copy != nullptr) queues_[copy->queue].changed_at = now;
  }
  if (move.to != nullptr && !move.to->hold.empty()) {
    Hold& hold =
        holds_.try_emplace(move.to->hold, Hold{&step.actor, step.sent_at, now}).first->second;
    hold.has_retry = hold.has_retry || move.leaves(Place::retry);
  }
  if (move.leaves(Place::held) && holds_.at(move.from->hold).owner != &step.actor) {
    ++tasks_[move.task].recoveries;
  }
  // A script that meets a damaged key stops between copying a task and removing it. So does a
  // requeue, if someone else has to recover the tasks that it carries or if it puts them back.
  const bool is_cut_short =
      move.to != nullptr && (is_damaged(move.to->queue, now) || move.leaves(Place::carried));
  if (is_cut_short && step.after.copies_of(move.task).size() > 1) {
    tasks_[move.task].may_be_doubled = true;
  }
}

void Ledger::note_queue(QueueId id, const QueueState& state, Time now) {
  QueueFacts& facts = queues_[id];
  const std::size_t fresh = state.is_open() ? state.listed + state.in_inbox : 0;
  const std::size_t all = state.is_open() ? fresh + state.due_retries : 0;
  if (fresh != facts.supply.back().fresh || all != facts.supply.back().with_retries) {
    facts.supply.push_back({now, fresh, all});
  }
  track(facts.stocked_since, fresh > 0, now);
  track(facts.open_since, state.is_open(), now);
  track(facts.unlocked_since, !state.is_locked, now);
}

Ledger::TaskFacts Ledger::task(Task task) const {
  const auto found = tasks_.find(task);
  return found == tasks_.end() ? TaskFacts{} : found->second;
}

Ledger::Supply Ledger::least_supply(QueueId queue, Time since) const {
  const std::vector<Supply>& supply = queues_[queue].supply;
  Supply least{since, SIZE_MAX, SIZE_MAX};
  for (auto each = supply.rbegin(); each != supply.rend(); ++each) {
    least.fresh = std::min(least.fresh, each->fresh);
    least.with_retries = std::min(least.with_retries, each->with_retries);
    if (each->since < since) break;
  }
  return least;
}

Time Ledger::calm_from(const std::function<bool(const Trouble&)>& matches) const {
  Time calm = dawn;
  for (const Trouble& trouble : troubles_) {
    if (matches(trouble)) calm = std::max(calm, trouble.until + aftermath);
  }
  return calm;
}

Time Ledger::calm_from(const Actor& actor, QueueId queue) const {
  return calm_from([&](const Trouble& trouble) {
    return trouble.kind != Mishap::full_memory && trouble.strikes(queue) &&
           (trouble.actor == nullptr || trouble.actor == &actor);
  });
}

bool Ledger::is_damaged(QueueId queue, Time now) const {
  return std::ranges::any_of(troubles_, [&](const Trouble& trouble) {
    return trouble.kind == Mishap::damage && trouble.strikes(queue) && now <= trouble.until;
  });
}

}  // namespace tq::simulation
