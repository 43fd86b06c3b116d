#include "claims/leased_source.h"

#include <algorithm>

#include "claims/upkeep.h"

namespace tq::claims {
namespace {

constexpr Duration longest_parking = 30s;

}  // namespace

LeasedSource::LeasedSource(redis::Client& client, const Queues& queues, Turns turns,
                           LeaseTerms terms, bool rides_out_outages)
    : client_(client),
      state_(queues, std::move(turns), terms, now(),
             static_cast<std::uint32_t>(wall_now().time_since_epoch().count())),
      health_(client, queues, rides_out_outages, state_.events),
      parking_(client, state_.events, terms.most_parked),
      subscription_(client, queues, parking_) {
  survey();
}

Events LeasedSource::receive() {
  std::list<SentRequest> done;
  for (auto call = sent_.begin(); call != sent_.end();) {
    call->is_done() ? done.splice(done.end(), sent_, call++) : static_cast<void>(++call);
  }
  // A redirection can change the order in which the server runs requests.
  done.sort([](const SentRequest& left, const SentRequest& right) {
    return left.commands[0]->finish_order < right.commands[0]->finish_order;
  });
  for (SentRequest& call : done) receive_reply(std::move(call), state_, health_);
  for (const Parking::WakeUp& wake_up : parking_.collect()) {
    if (wake_up.refusal) health_.note_failure(wake_up.queue, *wake_up.refusal);
    if (wake_up.reply && wake_up.reply->is_nil()) continue;
    apply(state_, Woken{wake_up.queue, wake_up.reply.has_value()}, now());
  }
  if (!state_.is_closed) subscription_.receive(state_);
  survey();
  return std::exchange(state_.events, {});
}

BatchPtr LeasedSource::take(const Demand& demand) {
  return start_next(state_, demand, topology_, now());
}

void LeasedSource::settle(Settlement settlement) { apply(state_, std::move(settlement), now()); }

void LeasedSource::send(const Demand& demand, os::Wait& wait) {
  health_.begin_exchange();
  survey();
  Plan next = plan(state_, demand, topology_, now(), wall_now());
  for (Request& request : next.requests) {
    sent_.push_back(send_request(client_, state_, std::move(request)));
  }
  listen(next);
  health_.end_exchange(wait, renewal_interval(state_.terms.lease) / 2);
  parking_.wait_on(wait);
  wait.until(next.deadline);
  for (QueueId id = 0; id < state_.queues.size(); ++id) {
    if (topology_.queues[id].is_servable) wait.until(stalls_at(id));
  }
  // Giving up on a queue can be the last step of leaving, and no reply follows it.
  if (state_.is_closed && status().is_closed) wait.skip();
}

// Redis cannot block on several lists and also keep the task. So an idle consumer parks a BLMOVE
// for each queue, which moves one new task to the queue's inbox, where it still counts as waiting.
// That is only a wake-up: the next claim returns the task to the list, and decides who gets it.
void LeasedSource::listen(const Plan& plan) {
  for (const QueueId id : plan.to_park) {
    redis::Command move("BLMOVE");
    move.key(state_.queues[id].name()).key(state_.queues[id].key("inbox")).add("RIGHT", "LEFT");
    parking_.park(id, std::move(move), state_.terms.stretch(longest_parking));
  }
  // The server may be at maxclients, and need this connection's room for the main one.
  for (QueueId id = 0; id < state_.queues.size(); ++id) {
    if (health_.is_down(id) && parking_.is_parked(id)) parking_.hang_up(id);
  }
  if (!plan.listens) return;
  if (!parking_.may_connect()) {
    parking_.hang_up();
    subscription_.close();
  } else if (std::ranges::any_of(topology_.queues, &Reach::is_well)) {
    subscription_.open();
  }
}

void LeasedSource::survey() {
  topology_.queues = health_.reach();
  for (QueueId id = 0; id < state_.queues.size(); ++id) {
    Reach& reach = topology_.queues[id];
    reach.is_parked = parking_.is_parked(id);
    if (const Time time = stalls_at(id); time != never && now() >= time) reach.is_servable = false;
  }
  topology_.has_slots = client_.has_slots();
  topology_.round_trip = client_.round_trip();
  topology_.back_since = health_.back_since();
  topology_.misses_messages = subscription_.has_failed();
}

// A cluster node that has gone silent must not keep the consumer from the other nodes' queues.
Time LeasedSource::stalls_at(QueueId queue) const {
  const bool has_others = client_.has_slots() && state_.queues.size() > 1;
  return has_others ? client_.stalls_at(state_.queues[queue].name()) : never;
}

void LeasedSource::close() {
  const bool has_run_out = state_.terms.role == LeaseTerms::Role::visitor || state_.terms.drains;
  for (QueueId id = 0; id < state_.queues.size() && has_run_out; ++id) {
    if (state_.of[id].report.state == queue::Report::State::paused && status().is_empty) {
      state_.events.messages.push_back(cat(state_.queues[id].name(), " is paused; see tq resume"));
    }
  }
  apply(state_, Closed{}, now());
  health_.try_all_now();
  subscription_.close();
  parking_.stop();
  parking_.hang_up();
}

Status LeasedSource::status() const {
  Status status = status_of(state_, topology_);
  health_.describe(status);
  return status;
}

}  // namespace tq::claims
