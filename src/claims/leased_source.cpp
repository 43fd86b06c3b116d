#include "claims/leased_source.h"

#include <algorithm>

#include "queue/scripts.h"
#include "redis/refusal.h"

namespace tq::claims {
namespace {

using Role = LeaseTerms::Role;
using Stage = Hold::Stage;

bool includes(const Group& group, const Queue* queue) {
  return std::ranges::find(group, queue) != group.end();
}

}  // namespace

LeasedSource::LeasedSource(redis::Client& client, const Queues& queues, Turns turns,
                           LeaseTerms terms, bool rides_out_outages)
    : client_(client),
      queues_(queues),
      turns_(std::move(turns)),
      terms_(terms),
      identity_(terms.lease),
      health_(client, queues, rides_out_outages, events_),
      readiness_(client, queues, health_, events_, terms.lease),
      leases_(client, queues, holds_, health_, readiness_, events_, terms.lease,
              terms.role == Role::consumer ? identity_.listing() : "") {}

// Replies ----------------------------------------------------------------------------------------

Events LeasedSource::receive() {
  std::erase_if(claims_, [&](Claim& claim) {
    if (claim.request->is_done) receive_claim(claim);
    return claim.request->is_done;
  });
  for (Hold& hold : holds_.all()) {
    if (hold.stage == Stage::claimed && hold.request && hold.request->is_done) receive_tasks(hold);
  }
  leases_.receive();
  readiness_.receive();
  if (rate_allows_at_ != Time{} && now() >= rate_allows_at_) {
    rate_allows_at_ = Time{};
    readiness_.note_change();
  }
  return std::exchange(events_, {});
}

void LeasedSource::receive_claim(Claim& claim) {
  readiness_.note_claim_ended(claim.queues, claim.number);
  Hold* hold = holds_.find_asked(claim.number);
  if (claim.request->error) {
    receive_failure(claim, hold, *claim.request->error);
    return;
  }
  queue::ClaimReply reply = queue::parse_claim(claim.request->reply);
  bool has_tasks = false;
  for (std::size_t i = 0; i < reply.statuses.size(); ++i) {
    const Queue* queue = claim.queues.at(i);
    const queue::QueueStatus& status = reply.statuses[i];
    if (status.state == queue::QueueStatus::State::error) {
      health_.note_failure(queue, redis::refusal(status.error, queue->name()));
      if (status.may_have_hold && hold != nullptr) holds_.add_put_back(hold->places[i]);
      continue;
    }
    health_.note_claim_answer(queue);
    readiness_.note_report(queue, claim.number, status, claim.rules.lists_leases);
    if (status.has_released) leases_.note_arrivals(queue);
    for (const std::string& abandoned : status.abandoned) leases_.recover(queue, abandoned);
    if (!status.abandoned.empty() && !is_closed_) readiness_.require_look(queue);
    has_tasks = has_tasks || readiness_.expected_tasks(queue) > 0;
  }
  if (reply.rate_wait > 0s) rate_allows_at_ = now() + reply.rate_wait;
  if (reply.served) readiness_.note_tasks_taken(claim.number);
  if (hold != nullptr) {
    reply.served ? accept_tasks(claim, *hold, std::move(reply)) : holds_.remove(*hold);
  } else if (reply.served) {
    // The hold has been put back already, but a claim that had to be sent again runs after that.
    holds_.add_put_back({claim.queues[*reply.served], claim.holds[*reply.served]});
  }
  for (Hold& outranked : holds_.all()) {
    if (has_tasks && outranked.is_unstarted() && outranked.claim > claim.number &&
        outranked.claim < claim.outranks_until) {
      holds_.put_back(outranked);
    }
  }
}

void LeasedSource::receive_failure(const Claim& claim, Hold* hold, const Error& error) {
  // If only the reply was lost, the server may have made the hold.
  if (hold != nullptr) {
    error.fault() == Fault::reply_lost ? holds_.put_back(*hold) : holds_.remove(*hold);
  }
  // After a first CROSSSLOT, the next exchange asks about each slot by itself.
  if (error.code() == Code::cross_slot && split_into_groups(claim.queues, true).size() > 1) return;
  // The hold that this claim was to finish may have caused the error. Leases gets the same error,
  // and reports it for that hold's queue alone.
  if (claim.finishes_hold && !error.is_outage()) return;
  for (const Queue* queue : claim.queues) health_.note_failure(queue, error);
}

void LeasedSource::accept_tasks(const Claim& claim, Hold& hold, queue::ClaimReply reply) {
  HoldTable::note_claimed(hold, *reply.served, reply.count, claim.request->finish_order);
  leases_.note_taken(hold);
  hold.batch->histories = std::move(reply.histories);
  if (claim.rules.wanted == 1) {
    hold.batch->tasks = {reply.only_task};
    hold.batch->storage = claim.request->take();
  } else if (hold.likely != hold.queue() ||
             (hold.request->is_done && hold.request->finish_order < hold.order)) {
    read_tasks(hold, hold.key());
  }
  for (const Queue& queue : queues_) {
    if (terms_.interval == 0s || includes(claim.queues, &queue)) continue;
    client_.send(queue.run(queue::scripts::pace).add(terms_.interval).repeatable());
  }
}

// Many tasks are several times cheaper to read outside Lua.
void LeasedSource::read_tasks(Hold& hold, const std::string& key) {
  hold.request = client_.send(redis::Command("LRANGE").key(key).add("0", "-1").repeatable());
}

void LeasedSource::receive_tasks(Hold& hold) {
  const redis::RequestPtr request = std::move(hold.request);
  if (request->error) health_.note_failure(hold.queue(), *request->error);
  if (!request->error && request->reply.items.size() == hold.size) {
    hold.batch->fill(request->take());
  } else {
    holds_.put_back_unstarted();
  }
}

BatchPtr LeasedSource::take(const Demand& /*demand*/) {
  Hold* hold = holds_.next_claimed();
  if (hold == nullptr || !hold->has_tasks_here()) return nullptr;
  const bool may_be_outranked = std::ranges::any_of(claims_, [&](const Claim& look) {
    return look.number < hold->claim && hold->claim < look.outranks_until &&
           !is_stalled(look.queues.front());
  });
  if (may_be_outranked) return nullptr;
  hold->stage = Stage::running;
  turns_.note_served(hold->queue(), hold->size);
  return hold->batch;
}

void LeasedSource::settle(Settlement settlement) {
  holds_.end(std::move(settlement));
  readiness_.note_change();
}

// Requests ---------------------------------------------------------------------------------------

void LeasedSource::send(const Demand& demand, os::Wait& wait) {
  const bool has_unwanted_tasks = demand.is_none() && holds_.next_claimed() != nullptr;
  if (has_unwanted_tasks) holds_.put_back_unstarted();
  const bool is_ready = !demand.is_none() && rate_allows_at_ == Time{};
  const bool takes_tasks = is_ready && terms_.role != Role::releaser;

  health_.begin_exchange();
  using Attention = Leases::Attention;
  const Attention attention = is_ready ? Attention::wants_tasks : Attention::watches;
  leases_.send(terms_.role == Role::visitor ? Attention::none : attention, wait);
  if (takes_tasks) send_claims(demand);
  leases_.send_finishes();
  send_looks(is_ready);
  const bool is_idle = is_ready && !expects_reply() && holds_.next_claimed() == nullptr;
  if (is_idle && terms_.role != Role::visitor) readiness_.listen(takes_tasks);
  health_.end_exchange(wait, leases_.renewal_interval() / 2);

  readiness_.wait_on(wait);
  if (rate_allows_at_ != Time{}) wait.until(rate_allows_at_);
  for (const Claim& claim : claims_) {
    if (!is_stalled(claim.queues.front())) wait.until(stalls_at(claim.queues.front()));
  }
}

void LeasedSource::send_claims(const Demand& demand) {
  const Readiness::ClaimNumber first = readiness_.next_claim();
  while (send_next_claim(demand, first)) {
  }
  for (Claim& look : claims_) {
    if (look.number >= first && look.rules.wanted == 0) {
      look.outranks_until = readiness_.next_claim();
    }
  }
}

// Sends one claim, to the first group of queues that probably has a task. Groups that outrank it
// get a look in the same exchange. Returns false if no claim is worth making.
bool LeasedSource::send_next_claim(const Demand& demand, Readiness::ClaimNumber first_of_exchange) {
  std::size_t unstarted = 0;
  std::size_t unstarted_tasks = 0;
  for (const Hold& hold : holds_.all()) {
    if (!hold.is_unstarted() || (hold.stage == Stage::asked && is_stalled(hold.queue()))) continue;
    ++unstarted;
    unstarted_tasks += hold.size;
  }
  const bool has_rate = terms_.interval > 0s;
  const std::size_t wanted = demand.next_claim(unstarted, unstarted_tasks);
  if (wanted == 0 || (has_rate && (unstarted > 0 || expects_reply()))) return false;

  const Group order = reachable(turns_.is_weighted() ? predict_turns().order() : turns_.order());
  const std::vector<Group> groups = split_into_groups(order, client_.has_slots());
  // Under a rate, a claim that is put back has used up a start, so no outdated queue is passed
  // over.
  auto likely = std::ranges::find_if(order, [&](const Queue* queue) {
    return readiness_.expected_tasks(queue) > 0 || (has_rate && readiness_.is_outdated(queue));
  });
  if (likely == order.end()) {
    likely = std::ranges::find_if(
        order, [&](const Queue* queue) { return readiness_.is_outdated(queue); });
  }
  if (likely == order.end()) return false;
  const auto target =
      std::ranges::find_if(groups, [&](const Group& group) { return includes(group, *likely); });

  std::uint64_t asked = 0;
  for (const Hold& hold : holds_.all()) {
    if (hold.stage == Stage::asked && includes(*target, hold.likely)) asked += hold.size;
  }
  // Queues behind those that have plenty of tasks are left out, so that naming many costs little.
  Group queues;
  std::uint64_t expected = 0;
  for (auto queue = target->begin();
       queue != target->end() && (has_rate || expected < 2 * (asked + wanted)); ++queue) {
    queues.push_back(*queue);
    expected += readiness_.expected_tasks(*queue);
  }
  const bool has_outdated_queue = std::ranges::any_of(
      queues, [&](const Queue* queue) { return readiness_.needs_claim(queue); });
  if (expected <= asked && !has_outdated_queue) return false;

  for (auto higher = groups.begin(); higher != target && !has_rate; ++higher) {
    if (!readiness_.was_asked_since(higher->front(), first_of_exchange)) {
      send_claim(*higher, 0, false);
    }
  }
  const Claim& claim = send_claim(std::move(queues), has_rate ? 1 : wanted, demand.retries_last);
  Hold& hold = holds_.all().back();
  hold.likely = *likely;
  if (claim.rules.wanted > 1) {
    read_tasks(hold, std::ranges::find(hold.places, *likely, &Hold::Place::queue)->key);
  }
  return true;
}

// Looks at the queues that have had a wake-up, are due for another try, or might have tasks.
void LeasedSource::send_looks(bool wants_tasks) {
  const bool expects_none = wants_tasks && std::ranges::none_of(queues_, [&](const Queue& queue) {
                              return terms_.role != Role::releaser && health_.is_well(&queue) &&
                                     readiness_.expected_tasks(&queue) > 0;
                            });
  Group due;
  for (const Queue& queue : queues_) {
    const bool is_due =
        health_.is_well(&queue)
            ? readiness_.needs_look(&queue) || (expects_none && readiness_.needs_claim(&queue))
            : !is_closed_ && health_.may_try(&queue) && !readiness_.has_claim_on_its_way(&queue);
    if (is_due) due.push_back(&queue);
  }
  for (Group& group : split_into_groups(due, client_.has_slots())) {
    send_claim(std::move(group), 0, false);
  }
}

LeasedSource::Claim& LeasedSource::send_claim(Group queues, std::size_t wanted, bool retries_last) {
  queue::ClaimRules rules{wanted, terms_.lease, terms_.interval};
  // Whoever else was cut off by an outage gets one lease in which to renew.
  rules.may_mark_leases =
      health_.is_well(queues.front()) &&
      now() >= health_.back_since().value_or(Time{} - terms_.lease) + terms_.lease;
  if (retries_last) rules.retries = queue::DueRetries::last;
  if (terms_.role == Role::releaser) rules.retries = queue::DueRetries::release;
  rules.lists_leases =
      terms_.drains && terms_.role != Role::releaser &&
      std::ranges::find(holds_.all(), Stage::running, &Hold::stage) == holds_.all().end();

  const Readiness::ClaimNumber number = readiness_.note_claim_sent(queues);
  std::vector<std::string> keys;
  std::vector<Hold::Place> places;
  for (const Queue* queue : wanted > 0 ? queues : Group{}) {
    places.push_back({queue,
                      keys.emplace_back(queue->hold_key(identity_.next_hold_name(terms_.use))),
                      leases_.recovered_count(queue)});
  }
  Hold* done = wanted > 0 ? holds_.find_all_done(queues) : nullptr;
  const auto finished =
      done != nullptr ? std::optional(queue::FinishedHold{done->queue(), done->key(), done->size})
                      : std::nullopt;
  redis::RequestPtr request =
      client_.send(std::move(queue::claim_command(queues, keys, rules, finished).repeatable()));
  if (done != nullptr) done->request = request;
  if (wanted > 0) holds_.add_asked(number, std::move(places), wanted);
  return claims_.emplace_back(Claim{std::move(queues), std::move(keys), number, rules,
                                    std::move(request), done != nullptr});
}

// True if a claim is on its way to a server that will probably answer.
bool LeasedSource::expects_reply() const {
  return std::ranges::any_of(claims_, [&](const Claim& claim) {
    return health_.is_well(claim.queues.front()) && !is_stalled(claim.queues.front());
  });
}

Group LeasedSource::reachable(const Group& order) const {
  Group queues = health_.servable(order);
  std::erase_if(queues, [&](const Queue* queue) { return is_stalled(queue); });
  return queues;
}

// A cluster node that has gone silent must not keep the consumer from the other nodes' queues.
Time LeasedSource::stalls_at(const Queue* queue) const {
  return client_.has_slots() && queues_.size() > 1 ? client_.stalls_at(queue->name()) : never;
}

// With weights, each claim's order depends on the claims that have not been answered yet.
Turns LeasedSource::predict_turns() const {
  Turns turns = turns_;
  for (const Hold& hold : holds_.all()) {
    if (hold.is_unstarted()) {
      turns.note_served(hold.stage == Stage::asked ? hold.likely : hold.queue(), hold.size);
    }
  }
  return turns;
}

void LeasedSource::close() {
  if (status().is_empty && (terms_.role == Role::visitor || terms_.drains)) {
    for (const Queue& queue : queues_) {
      if (readiness_.is_paused(&queue)) {
        events_.messages.push_back(cat(queue.name(), " is paused; see tq resume"));
      }
    }
  }
  is_closed_ = true;
  holds_.put_back_unstarted();
  health_.try_all_now();
  readiness_.close();
  leases_.close();
}

Status LeasedSource::status() const {
  Status status{
      .is_empty = !leases_.is_recovering(), .is_drained = true, .backlog = leases_.backlog()};
  health_.describe(status);
  status.owes_settlement = leases_.has_lost_settlement();
  bool is_busy = leases_.is_leaving() || !holds_.all().empty();
  for (const Hold& hold : holds_.all()) {
    if (hold.stage == Stage::claimed) status.is_empty = false;
    // The retries and put-backs of an ended hold are still to come.
    if (hold.stage == Stage::ended && !hold.is_all_done() && !health_.is_given_up(hold.queue())) {
      status.is_empty = false;
    }
    if (hold.stage == Stage::ended && (hold.batch || hold.handled > 0)) {
      status.owes_settlement = true;
    }
  }
  for (const Queue& queue : queues_) {
    if (health_.is_given_up(&queue)) continue;
    const bool is_well = health_.is_well(&queue);
    if (readiness_.is_recovering(&queue) && readiness_.expected_tasks(&queue) == 0) {
      status.is_blocked = true;
    }
    const bool is_released = terms_.role == Role::releaser && readiness_.is_released(&queue);
    status.is_empty = status.is_empty && is_well && (is_released || readiness_.is_empty(&queue));
    status.is_drained = status.is_drained && (is_released || readiness_.is_drained(&queue));
    status.has_paused_tasks = status.has_paused_tasks || readiness_.has_paused_tasks(&queue);
    is_busy = is_busy ||
              (is_well && (readiness_.is_parked(&queue) || readiness_.has_unchecked_inbox(&queue)));
  }
  status.is_drained = status.is_drained && status.is_empty;
  status.is_closed = is_closed_ && !is_busy && events_.messages.empty();
  return status;
}

}  // namespace tq::claims
