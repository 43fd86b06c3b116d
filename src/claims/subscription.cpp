#include "claims/subscription.h"

namespace tq::claims {
namespace {

constexpr redis::Lane lane = Parking::subscription_lane;
constexpr Duration pause_after_outage = 5s;

}  // namespace

void Subscription::open() {
  if (is_open_ || request_ || now() < retry_at_) return;
  redis::Command subscribe("SUBSCRIBE");
  for (QueueId id = 0; id < std::min(queues_.size(), redis::most_listed); ++id) {
    subscribe.add(channels_.emplace(queues_[id].channel(), id).first->first);
  }
  request_ = client_.send(std::move(subscribe), {.lane = lane});
}

void Subscription::close() {
  client_.close(lane);
  request_.reset();
  is_open_ = false;
  retry_at_ = now();
}

void Subscription::receive(State& state) {
  bool may_have_missed = is_open_ && !client_.is_open(lane);
  if (may_have_missed) is_open_ = false;
  if (request_ && request_->is_done) {
    const std::optional<Error> error = std::exchange(request_, nullptr)->error;
    is_open_ = !error;
    may_have_missed = true;
    if (error && error->code() == Code::max_clients) parking_.note_connection_error(*error);
    if (error) {
      client_.close(lane);
      retry_at_ = error->is_outage() ? now() + pause_after_outage : never;
    }
  }
  for (QueueId id = 0; id < queues_.size() && may_have_missed; ++id) {
    apply(state, Woken{id, false}, now());
  }
  if (!is_open_) return;
  for (const redis::Reply& message : client_.take_messages(lane)) {
    if (message[0].text == "message") apply_message(state, message[1].text, message[2].text);
  }
}

// The text is "due MICROSECONDS", "next MICROSECONDS", "next" or "place". Any other calls for a
// look.
void Subscription::apply_message(State& state, std::string_view channel,
                                 std::string_view text) const {
  const auto queue = channels_.find(channel);
  if (queue == channels_.end()) return;
  const std::string_view word = take_until(text, ' ');
  if (word == "place") {
    apply(state, PlaceFreed{}, now());
    return;
  }
  if (word != "due" && word != "next") {
    apply(state, Woken{queue->second, false}, now());
    return;
  }
  Announced news{queue->second, std::nullopt, word == "next"};
  if (const auto time = parse_decimal(text)) {
    news.due_in = Duration(std::min<std::uint64_t>(*time, longest_duration.count()));
  }
  apply(state, news, now());
}

}  // namespace tq::claims
