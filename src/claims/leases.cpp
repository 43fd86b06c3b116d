#include "claims/leases.h"

#include <algorithm>

#include "queue/scripts.h"

namespace tq::claims {
namespace {

using redis::Command;
using Stage = Hold::Stage;
namespace scripts = queue::scripts;

// Renewals are this frequent whatever the lease, because they also bring cancellations, count other
// clients' pushes, and show a draining consumer who is alive.
constexpr Duration longest_between_renewals = 1s;
constexpr Duration longest_between_idle_renewals = 5s;

constexpr Duration no_retry{-1};
constexpr int expired_score = 1;

}  // namespace

Leases::Leases(redis::Client& client, const Queues& queues, HoldTable& holds, Health& health,
               Readiness& readiness, Events& events, Duration lease, std::string listing)
    : client_(client),
      queues_(queues),
      holds_(holds),
      health_(health),
      readiness_(readiness),
      events_(events),
      lease_(lease),
      listing_(std::move(listing)),
      per_queue_(queues.size()) {}

void Leases::receive() {
  // Settlements come first, or a renewal that followed one would seem to have lost the hold.
  std::erase_if(holds_.all(), [&](Hold& hold) {
    return !hold.is_unstarted() && hold.request && hold.request->is_done &&
           receive_settlement(hold);
  });
  std::erase_if(renewals_, [&](Renewal& renewal) {
    if (renewal.request->is_done) receive_renewal(renewal);
    return renewal.request->is_done;
  });
  std::erase_if(recoveries_, [&](Recovery& recovery) {
    return recovery.request && recovery.request->is_done && receive_recovery(recovery);
  });
}

void Leases::send(Attention attention, os::Wait& wait) {
  // A renewal does not wait for the reply to the last one, which may be behind a long download.
  if (now() >= next_renewal(attention)) {
    renewed_at_ = now();
    for (PerQueue& state : per_queue_) state.needs_renewal = true;
  }
  wait.until(next_renewal(attention));
  for (const Queue& queue : queues_) {
    const bool is_down = health_.is_down(&queue);
    if (is_down) of(&queue).needs_renewal = true;
    if (of(&queue).needs_renewal && (!is_down || health_.may_try(&queue))) {
      renew(queue, attention);
    }
  }
  for (Hold& hold : holds_.all()) {
    if (hold.needs_restoring && !hold.request && hold.batch && health_.may_try(hold.queue())) {
      restore(hold);
    }
  }
  for (Hold* hold : holds_.unsettled()) {
    if (!hold->is_all_done() && health_.may_try(hold->queue())) settle(*hold);
  }
  for (Recovery& recovery : recoveries_) {
    if (recovery.request) continue;
    recovery.request = client_.send(
        recovery.queue->run(scripts::recover, recovery.hold).add(queue::most_deaths).repeatable());
  }
}

// Renewals ---------------------------------------------------------------------------------------

Duration Leases::renewal_interval() const { return std::min(lease_ / 3, longest_between_renewals); }

Time Leases::next_renewal(Attention attention) {
  busy_since_ = holds_.all().empty() ? never : std::min(busy_since_, now());
  Time next =
      busy_since_ == never ? never : std::max(renewed_at_, busy_since_) + renewal_interval();
  if (attention != Attention::none && !is_closed_) {
    // Tasks can pile up only in a queue that no BLMOVE is waiting on.
    const bool is_idle = std::ranges::all_of(queues_, [&](const Queue& queue) {
      const bool parks_soon = attention == Attention::wants_tasks && readiness_.is_outdated(&queue);
      return readiness_.is_parked(&queue) || parks_soon;
    });
    next = std::min(next, renewed_at_ + std::min(lease_ / 3, is_idle ? longest_between_idle_renewals
                                                                     : longest_between_renewals));
  }
  return next;
}

void Leases::renew(const Queue& queue, Attention attention) {
  of(&queue).needs_renewal = false;
  const bool is_watching = attention != Attention::none && !is_closed_;
  std::vector<std::pair<const Hold*, const std::string*>> held;
  for (const Hold& hold : holds_.all()) {
    for (const Hold::Place& place : hold.places) {
      if (place.queue == &queue) held.emplace_back(&hold, &place.key);
    }
  }
  const bool has_arrivals = std::exchange(of(&queue).has_arrivals, false);
  if (held.empty() && !is_watching && !has_arrivals) return;
  std::size_t next = 0;
  do {
    Command call = queue.run(scripts::renew);
    call.add(lease_, is_watching ? listing_ : "").repeatable();
    Renewal& renewal = renewals_.emplace_back(Renewal{&queue, nullptr, {}});
    for (const std::size_t end = std::min(held.size(), next + redis::most_listed); next < end;
         ++next) {
      const auto [hold, key] = held[next];
      call.add(*key);
      if (hold->stage != Stage::asked && !hold->needs_restoring) renewal.known_holds.insert(*key);
    }
    renewal.request = client_.send(std::move(call));
    if (has_arrivals && is_closed_) leaving_.push_back(renewal.request);
  } while (next < held.size());
}

void Leases::receive_renewal(Renewal& renewal) {
  if (!succeeded(renewal.queue, *renewal.request)) return;
  const redis::Reply& reply = renewal.request->reply;
  PerQueue& state = of(renewal.queue);
  state.backlog = reply[0].count();
  state.recovered_count = reply[1].count();
  for (Hold& hold : holds_.all()) {
    const bool is_newer =
        hold.stage == Stage::claimed && hold.order > renewal.request->finish_order;
    if (is_newer && hold.queue() == renewal.queue) note_taken(hold);
    if (!renewal.known_holds.contains(hold.key()) || hold.is_revoked) continue;
    std::uint64_t& recovered_count = hold.places.front().recovered_count;
    if (std::ranges::find(reply[2].items, hold.key(), &redis::Value::text) ==
        reply[2].items.end()) {
      recovered_count = state.recovered_count;
    } else if (state.recovered_count > recovered_count) {
      revoke(hold, "a lease ran out and its tasks were recovered; giving them up");
    } else if (hold.stage != Stage::ended) {
      hold.needs_restoring = hold.has_tasks_here();
    }
  }
  for (const redis::Value& key : reply[3].items) {
    Hold* hold = holds_.find(key.text);
    if (hold != nullptr && !hold->is_revoked && hold->has_tasks_here()) {
      hold->batch->is_cancelled = true;
      revoke(*hold, cat(renewal.queue->name(), ": stopping ", quote(hold->batch->tasks[0]),
                        ", which was cancelled"));
    }
  }
}

void Leases::revoke(Hold& hold, std::string message) {
  hold.is_revoked = true;
  if (hold.stage == Stage::claimed) holds_.put_back(hold);
  if (hold.stage != Stage::running) return;
  events_.messages.push_back(std::move(message));
  events_.revoked.push_back(hold.key());
}

// Settlements ------------------------------------------------------------------------------------

// The server has lost its data, so this consumer has the only copy of the hold's tasks.
void Leases::restore(Hold& hold) {
  Command command("DEL");
  command.key(hold.key()).repeatable();
  for (std::size_t i = 0; i < hold.batch->tasks.size(); ++i) {
    if (i % redis::most_listed == 0) command.then("RPUSH").key(hold.key());
    command.add(hold.batch->tasks[i]);
  }
  if (!hold.batch->histories.empty()) {
    command.then("HSET")
        .key(hold.queue()->key("notes"))
        .add(hold.key(), queue::format_histories(hold.batch->histories));
  }
  // Only a script knows the server's time, so the lease starts expired and is renewed at once.
  command.then("ZADD").key(hold.queue()->key("leases")).add(expired_score, hold.key());
  hold.request = client_.send(std::move(command));
}

void Leases::send_finishes() {
  for (Hold& hold : holds_.all()) {
    if (!hold.is_all_done() || hold.request || !health_.may_try(hold.queue())) continue;
    hold.request =
        client_.send(hold.queue()->run(scripts::finish, hold.key()).add(hold.size).repeatable());
  }
}

void Leases::settle(Hold& hold) {
  std::string failures;
  for (const Failure& failure : hold.failures) {
    failures += cat(failure.index, " ", failure.retry_in.value_or(no_retry).count(), " ",
                    failure.reason.size(), " ", failure.reason);
  }
  hold.request = client_.send(
      hold.queue()->run(scripts::settle, hold.key()).add(hold.handled, failures).repeatable());
}

// Takes in the reply to a restoration or a settlement. Returns true if the hold is over.
bool Leases::receive_settlement(Hold& hold) {
  const redis::RequestPtr request = std::move(hold.request);
  // The claim that was to finish this hold spanned several slots, so finish.lua is sent instead.
  if (request->error && request->error->code() == Code::cross_slot && hold.is_all_done()) {
    return false;
  }
  if (!succeeded(hold.queue(), *request)) {
    if (request->error->fault() == Fault::reply_lost && !hold.needs_restoring) {
      hold.may_be_settled = true;
    }
    const bool gives_up = is_closed_ && health_.is_given_up(hold.queue());
    if (gives_up && (hold.batch || hold.handled > 0)) has_lost_settlement_ = true;
    return gives_up;
  }
  if (std::exchange(hold.needs_restoring, false)) {
    of(hold.queue()).needs_renewal = true;
    return false;
  }
  if (hold.is_all_done()) return true;
  readiness_.note_change();
  const redis::Reply& reply = request->reply;
  if (reply[0].text != "missing") return reply[0].text != "more";
  // The hold is missing because it was recovered, because it has been settled already, or because
  // the server has lost its data. Only in the last case must it be made again.
  const bool was_recovered =
      hold.is_revoked || reply[1].count() > hold.places.front().recovered_count;
  const bool was_settled = hold.may_be_settled && reply[2].integer == 1;
  hold.needs_restoring = hold.batch && !was_recovered && !was_settled;
  if (was_recovered && !was_settled && !hold.failures.empty()) {
    events_.messages.push_back(cat(
        hold.queue()->name(),
        ": that failure does not count, because the lease had run out and the task was recovered"));
  }
  return !hold.needs_restoring;
}

bool Leases::succeeded(const Queue* queue, const redis::Request& request) {
  request.error ? health_.note_failure(queue, *request.error) : health_.note_answer(queue);
  return !request.error;
}

// Recovery ---------------------------------------------------------------------------------------

void Leases::recover(const Queue* queue, const std::string& hold) {
  if (holds_.find(hold) != nullptr) {
    of(queue).needs_renewal = true;
  } else if (!is_closed_ &&
             std::ranges::find(recoveries_, hold, &Recovery::hold) == recoveries_.end()) {
    recoveries_.push_back({queue, hold});
  }
}

// Returns true if the recovery is over. If it failed, a later claim finds the hold again.
bool Leases::receive_recovery(Recovery& recovery) {
  const redis::RequestPtr request = std::move(recovery.request);
  if (succeeded(recovery.queue, *request)) {
    recovery.tasks += request->reply[0].count();
    recovery.failed += request->reply[1].count();
    if (request->reply[2].integer == 1) return false;
  }
  readiness_.require_look(recovery.queue);
  events_.failed += recovery.failed;
  if (recovery.tasks == 0) return true;
  events_.messages.push_back(
      cat(recovery.queue->name(), ": recovered ", counted(recovery.tasks, "task"), " from ",
          queue::parse_hold_key(recovery.hold).consumer, ", whose lease ran out",
          recovery.failed == 0 ? ""
                               : cat("; ", recovery.failed, " failed, as ", queue::most_deaths,
                                     " consumers have died running it")));
  return true;
}

void Leases::close() {
  is_closed_ = true;
  for (const Queue& queue : queues_) {
    if (listing_.empty() || health_.is_down(&queue)) continue;
    leaving_.push_back(client_.send(queue.run(scripts::leave).add(listing_).repeatable()));
  }
}

bool Leases::is_leaving() const {
  return std::ranges::any_of(leaving_,
                             [](const redis::RequestPtr& request) { return !request->is_done; });
}

void Leases::note_taken(const Hold& hold) {
  std::uint64_t& backlog = of(hold.queue()).backlog;
  backlog -= std::min<std::uint64_t>(backlog, hold.size);
}

std::uint64_t Leases::backlog() const {
  std::uint64_t sum = 0;
  for (const PerQueue& state : per_queue_) sum += state.backlog;
  return sum;
}

}  // namespace tq::claims
