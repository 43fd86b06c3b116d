#include "queue/wakeups.h"

#include "redis/refusal.h"

namespace tq::queue {

bool Wakeups::subscribe() {
  if (subscription_ || deaf_) return false;
  redis::Command subscribe("SUBSCRIBE");
  for (const Queue& queue : queues_) subscribe.add(queue.channel());
  auto connection = client_.dial(client_.node_for(queues_.front().name()));
  const redis::Reply reply = connection->call(std::move(subscribe));
  deaf_ = reply.is_error() && !redis::refusal(reply.text).is_outage();
  if (reply.is_error() && !deaf_) throw redis::refusal(reply.text);
  if (!deaf_) subscription_ = std::move(connection);
  return true;
}

void Wakeups::park(const Queue& queue) {
  if (parking_.is_parked(queue)) return;
  parking_.park(
      queue,
      redis::Command("BLMOVE").key(queue.name()).key(queue.key(Part::inbox)).add("RIGHT", "LEFT"),
      30s);
}

bool Wakeups::notice(const os::Wait& wait) {
  bool woken = false;
  for (const Parking::Wake& wake : parking_.collect(wait)) {
    if (wake.reply.is_nil()) continue;
    stirred_.insert(wake.queue);
    woken = true;
  }
  if (subscription_ && wait.ready(subscription_->fd())) {
    while (subscription_->poll()) {
    }
    if (!subscription_->is_usable()) subscription_.reset();
    woken = true;
  }
  return woken;
}

void Wakeups::wait_on(os::Wait& wait) const {
  parking_.wait_on(wait);
  if (subscription_) wait.on(subscription_->fd());
}

void Wakeups::stir_all() {
  for (const Queue& queue : queues_) stirred_.insert(&queue);
}

void Wakeups::drop() {
  for (const Queue& queue : queues_) {
    if (parking_.is_parked(queue)) stirred_.insert(&queue);
  }
  parking_.drop_all();
  subscription_.reset();
}

void Wakeups::cancel() {
  parking_.hang_up();
  drop();
}

}  // namespace tq::queue
