#include "claims/readiness.h"

namespace tq::claims {
namespace {

using State = queue::QueueStatus::State;

// A wake-up can be lost with a connection, or with a consumer that dies, so every queue is looked
// at this often whatever happens.
constexpr Duration longest_between_looks = 5s;
constexpr Duration between_looks_without_subscription = 1s;

// A living consumer renews within a second, and --drain watches for that this often.
constexpr Duration between_looks_at_holds = 50ms;

constexpr Duration longest_parking = 30s;

}  // namespace

Readiness::Readiness(redis::Client& client, const Queues& queues, Health& health, Events& events,
                     Duration lease)
    : client_(client),
      queues_(queues),
      health_(health),
      lease_(lease),
      parking_(client, queues, events),
      knowledge_(queues.size()) {}

Readiness::ClaimNumber Readiness::note_claim_sent(const Group& queues) {
  for (const Queue* queue : queues) of(queue).asked_by = next_claim_;
  return next_claim_++;
}

void Readiness::note_claim_ended(const Group& queues, ClaimNumber claim) {
  for (const Queue* queue : queues) {
    if (of(queue).asked_by == claim) of(queue).asked_by = 0;
  }
}

void Readiness::note_report(const Queue* queue, ClaimNumber claim, const queue::QueueStatus& status,
                            bool listed_leases) {
  Knowledge& known = of(queue);
  if (claim < known.reported_by) return;
  known.reported_by = claim;
  known.state = status.state;
  known.waiting =
      claim < known.woken_before ? std::max(known.waiting, status.waiting) : status.waiting;
  known.has_retry = status.has_retry;
  known.has_expired_lease = status.has_expired_lease;

  // A claim lists no leases for a queue that has tasks to give.
  const bool has_leases = listed_leases && (status.state != State::open || status.waiting == 0);
  // Marking a lease changes its end too, and that is no sign of life.
  if (!has_leases || status.has_expired_lease) {
    known.silent_holds.reset();
  } else if (!known.silent_holds) {
    known.silent_holds = status.leases;
  } else {
    std::erase_if(*known.silent_holds, [&](const auto& hold) {
      const auto found = status.leases.find(hold.first);
      return found == status.leases.end() || found->second != hold.second;
    });
  }

  const bool cannot_subscribe = !is_subscribed_ && subscribe_at_ != Time{};
  Duration pause =
      std::min({lease_, status.next_due.value_or(lease_),
                cannot_subscribe ? between_looks_without_subscription : longest_between_looks});
  const bool watches_holds = has_leases && (!known.silent_holds || !known.silent_holds->empty());
  if (watches_holds || status.state == State::locked) {
    pause = std::min(pause, between_looks_at_holds);
  }
  known.next_look = now() + pause;
}

void Readiness::note_tasks_taken(ClaimNumber claim) {
  changed_before_ = std::max(changed_before_, claim + 1);
  for (Knowledge& known : knowledge_) known.silent_holds.reset();
}

void Readiness::require_look(const Queue* queue) {
  of(queue).woken_before = next_claim_;
  of(queue).next_look = never;
}

void Readiness::receive() {
  for (const Parking::WakeUp& wake_up : parking_.collect()) {
    if (wake_up.refusal) health_.note_failure(wake_up.queue, *wake_up.refusal);
    if (wake_up.reply && wake_up.reply->is_nil()) continue;
    require_look(wake_up.queue);
    if (wake_up.reply) ++of(wake_up.queue).waiting;
  }
  if (is_closed_) return;
  receive_subscription();
  const Time time = now();
  for (const Queue& queue : queues_) {
    if (time >= of(&queue).next_look) require_look(&queue);
    // The server may be at maxclients, and need this connection's room for the main one.
    if (health_.is_down(&queue) && parking_.is_parked(&queue)) parking_.hang_up(&queue);
  }
}

void Readiness::receive_subscription() {
  bool has_news = is_subscribed_ && (!client_.take_messages(Parking::subscription_lane).empty() ||
                                     !client_.is_open(Parking::subscription_lane));
  if (has_news && !client_.is_open(Parking::subscription_lane)) is_subscribed_ = false;
  if (subscribing_ && subscribing_->is_done) {
    const std::optional<Error> error = std::exchange(subscribing_, nullptr)->error;
    is_subscribed_ = !error;
    if (error && error->code() == Code::max_clients) parking_.note_connection_error(*error);
    if (error) {
      client_.close(Parking::subscription_lane);
      subscribe_at_ = error->is_outage() ? now() + longest_between_looks : never;
    }
    client_.take_messages(Parking::subscription_lane);
    has_news = true;  // Something may have been published before the subscription began.
  }
  if (!has_news) return;
  for (const Queue& queue : queues_) require_look(&queue);
}

std::uint64_t Readiness::expected_tasks(const Queue* queue) const {
  return of(queue).state == State::open ? of(queue).waiting : 0;
}

bool Readiness::is_outdated(const Queue* queue) const {
  return of(queue).reported_by < std::max(changed_before_, of(queue).woken_before);
}

bool Readiness::needs_claim(const Queue* queue) const {
  return std::max(of(queue).reported_by, of(queue).asked_by) <
         std::max(changed_before_, of(queue).woken_before);
}

bool Readiness::needs_look(const Queue* queue) const {
  return std::max(of(queue).reported_by, of(queue).asked_by) < of(queue).woken_before;
}

bool Readiness::is_empty(const Queue* queue) const {
  const Knowledge& known = of(queue);
  return !is_outdated(queue) && known.state != State::locked &&
         (known.state == State::paused || (known.waiting == 0 && !known.has_expired_lease));
}

bool Readiness::is_drained(const Queue* queue) const {
  const Knowledge& known = of(queue);
  return is_empty(queue) &&
         (known.state == State::paused ||
          (!known.has_retry && known.silent_holds && known.silent_holds->empty()));
}

bool Readiness::is_released(const Queue* queue) const {
  return !is_outdated(queue) && !of(queue).has_expired_lease && of(queue).next_look > now();
}

bool Readiness::is_paused(const Queue* queue) const { return of(queue).state == State::paused; }

bool Readiness::has_paused_tasks(const Queue* queue) const {
  const Knowledge& known = of(queue);
  return is_paused(queue) && (known.waiting > 0 || known.has_retry || known.has_expired_lease);
}

void Readiness::listen(bool wants_tasks) {
  // In an outage, the server may have room only for the main connection.
  const bool has_well_queue =
      std::ranges::any_of(queues_, [&](const Queue& queue) { return health_.is_well(&queue); });
  if (!parking_.may_connect()) {
    // Other clients may need the connections more.
    parking_.hang_up();
    client_.close(Parking::subscription_lane);
    subscribing_.reset();
    is_subscribed_ = false;
    subscribe_at_ = now();
  } else if (!is_subscribed_ && !subscribing_ && now() >= subscribe_at_ && has_well_queue) {
    redis::Command subscribe("SUBSCRIBE");
    for (const Queue& queue :
         std::span(queues_).first(std::min(queues_.size(), redis::most_listed))) {
      subscribe.add(queue.channel());
    }
    subscribing_ = client_.send(std::move(subscribe), {.lane = Parking::subscription_lane});
  }
  for (const Queue& queue : queues_) {
    const Knowledge& known = of(&queue);
    const bool is_worth_parking = wants_tasks && health_.is_well(&queue) && !is_outdated(&queue) &&
                                  known.state == State::open && known.waiting == 0;
    if (!is_worth_parking || parking_.is_parked(&queue)) continue;
    redis::Command move("BLMOVE");
    move.key(queue.name()).key(queue.key("inbox")).add("RIGHT", "LEFT");
    parking_.park(&queue, std::move(move), longest_parking);
  }
}

void Readiness::wait_on(os::Wait& wait) const {
  parking_.wait_on(wait);
  if (is_closed_) return;
  for (const Knowledge& known : knowledge_) wait.until(known.next_look);
}

void Readiness::close() {
  is_closed_ = true;
  client_.close(Parking::subscription_lane);
  parking_.stop();
  parking_.hang_up();
}

}  // namespace tq::claims
