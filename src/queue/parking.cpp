#include "queue/parking.h"

#include <algorithm>

#include "redis/refusal.h"

namespace tq::queue {
namespace {

// How often to look while blocking is refused, as it is at maxmemory.
constexpr Duration rest = 250ms;

}  // namespace

bool Parking::is_parked(const Queue& queue) const {
  const auto spot = spots_.find(&queue);
  return spot != spots_.end() && spot->second.deadline != never;
}

bool Parking::any_parked() const {
  return std::ranges::any_of(spots_,
                             [](const auto& entry) { return entry.second.deadline != never; });
}

void Parking::park(const Queue& queue, redis::Command command, Duration timeout) {
  Spot& spot = spots_[&queue];
  const os::Address node = client_.node_for(queue.name());
  if (!spot.connection || spot.connection->peer() != node || !spot.connection->is_usable()) {
    spot.connection = client_.dial(node);
  }
  spot.connection->send(command.add(redis::in_seconds(timeout)));
  spot.deadline = now() + timeout + client_.timeout();
}

std::vector<Parking::Wake> Parking::collect(const os::Wait& wait) {
  std::vector<Wake> wakes;
  for (auto& [queue, spot] : spots_) {
    if (spot.deadline == never) continue;
    if (auto reply = check(spot, *queue, wait)) {
      spot.deadline = never;
      wakes.push_back({queue, std::move(*reply)});
    }
  }
  return wakes;
}

std::optional<redis::Reply> Parking::check(Spot& spot, const Queue& queue, const os::Wait& wait) {
  const bool overdue = now() >= spot.deadline;
  if (spot.connection && (overdue || wait.ready(spot.connection->fd()))) {
    auto reply = spot.connection->poll();
    if (reply && !reply->is_error()) return reply;
    if (!reply && !overdue && spot.connection->is_usable()) return std::nullopt;
    const bool moved = reply && client_.follow(*reply, spot.connection->peer());
    spot = {nullptr, now() + (moved ? 1ms : rest)};
    if (reply && reply->text.starts_with("NOPERM")) throw redis::refusal(reply->text, queue.name());
  }
  if (!overdue) return std::nullopt;
  redis::Reply failure;
  failure.kind = redis::Value::Kind::error;
  return failure;
}

void Parking::wait_on(os::Wait& wait) const {
  for (const auto& [queue, spot] : spots_) {
    wait.until(spot.deadline);
    if (spot.connection && spot.deadline != never) wait.on(spot.connection->fd());
  }
}

void Parking::hang_up() {
  const Time deadline = now() + 1s;
  for (auto& [queue, spot] : spots_) {
    if (spot.connection && spot.deadline != never) spot.connection->hang_up(deadline);
  }
}

}  // namespace tq::queue
