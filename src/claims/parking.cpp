#include "claims/parking.h"

namespace tq::claims {
namespace {

constexpr Duration poll_interval = 100ms;
constexpr Duration pause_without_connections = 1min;

// Under TLS, a server that has no connection to spare closes the new one without saying why.
constexpr int most_lost_connections = 5;

}  // namespace

void Parking::park(QueueId queue, redis::Command command, Duration timeout) {
  if (queue >= most_parked_ && !std::exchange(has_said_limit_, true)) {
    events_.messages.push_back(cat("looking for tasks every ", format_duration(poll_interval),
                                   " in some queues, because the limit on open files leaves no "
                                   "connection for each"));
  }
  if (!may_connect() || queue >= most_parked_) {
    client_.close(lane_of(queue));
    // Timers that end together lead to one request.
    spots_[queue] = {nullptr, Time((now().time_since_epoch() / poll_interval + 1) * poll_interval)};
    return;
  }
  command.add(redis::in_seconds(timeout)).may_block_for(timeout);
  spots_[queue] = {client_.send(std::move(command), {.lane = lane_of(queue)})};
}

std::vector<Parking::WakeUp> Parking::collect() {
  std::vector<WakeUp> wake_ups;
  for (auto& [queue, spot] : spots_) {
    if (now() >= spot.wake_at) wake_ups.push_back({queue});
    if (!spot.request || !spot.request->is_done) continue;
    const redis::RequestPtr request = std::move(spot.request);
    if (!request->error) {
      lost_connections_.erase(queue);
      wake_ups.push_back({queue, request->take()});
      continue;
    }
    const Error& error = *request->error;
    if (is_stopped_ || error.code() == Code::cross_slot) {
      wake_ups.push_back({queue});
    } else if (error.code() == Code::no_permission || error.code() == Code::unknown_command) {
      wake_ups.push_back({.queue = queue, .refusal = error});
    } else {
      // The next ordinary request shows whether this is an outage.
      spot.wake_at = now() + poll_interval;
      const bool is_lost =
          error.fault() == Fault::unreachable || error.fault() == Fault::reply_lost;
      if (error.code() == Code::max_clients || error.code() == Code::wrong_password ||
          (is_lost && ++lost_connections_[queue] >= most_lost_connections)) {
        note_connection_error(error);
      }
    }
  }
  for (const WakeUp& wake_up : wake_ups) spots_.erase(wake_up.queue);
  return wake_ups;
}

void Parking::note_connection_error(const Error& error) {
  if (no_connections_until_ == Time{}) {
    events_.messages.push_back(
        cat("working on with fewer connections, and looking for tasks every ",
            format_duration(poll_interval), ", because ", error.what()));
  }
  no_connections_until_ = now() + pause_without_connections;
}

void Parking::wait_on(os::Wait& wait) const {
  for (const auto& [queue, spot] : spots_) wait.until(spot.wake_at);
}

void Parking::hang_up() {
  for (auto& [queue, spot] : spots_) hang_up(queue);
}

void Parking::hang_up(QueueId queue) {
  lost_connections_.erase(queue);
  client_.hang_up(lane_of(queue));
}

void Parking::stop() {
  is_stopped_ = true;
  for (auto& [queue, spot] : spots_) {
    if (!spot.request) spot.wake_at = Time{};
  }
}

}  // namespace tq::claims
