#include "queue/plain_source.h"

#include <algorithm>

namespace tq::queue {
namespace {

// Closing a connection that is blocked in BRPOP can destroy a task, so each one is left to run
// out. This is how long that can delay an exit.
constexpr Duration longest_block = 1s;

}  // namespace

PlainSource::PlainSource(redis::Client& client, const Queues& queues,
                         std::vector<std::uint64_t> weights)
    : client_(client), turns_(queues, std::move(weights)), parking_(client) {}

void PlainSource::notice(const os::Wait& wait) {
  for (auto& [first, reply] : parking_.collect(wait)) {
    // A BRPOP that merely timed out is parked again; after a failure, RPOP finds out why.
    if (reply.is_nil()) continue;
    empty_ = false;
    if (reply.is_error()) continue;
    const auto queue = std::ranges::find(turns_.order(), reply[0].text, &Queue::name);
    if (queue != turns_.order().end()) {
      arrivals_.push_back({*queue, {}, {reply[1].text}, {}, std::move(reply)});
    }
  }
}

std::optional<Batch> PlainSource::claim(Demand demand) {
  std::optional<Batch> batch = take_arrival();
  if (!batch && !empty_) {
    if (!returning_.empty()) put_back();
    for (const Queue* queue : turns_.order()) {
      if ((batch = pop(*queue, demand))) break;
    }
    empty_ = !batch;
  }
  if (batch) turns_.served(batch->queue, batch->tasks.size());
  return batch;
}

std::optional<Batch> PlainSource::take_arrival() {
  for (const Queue* queue : turns_.order()) {
    const auto arrival = std::ranges::find(arrivals_, queue, &Batch::queue);
    if (arrival == arrivals_.end()) continue;
    Batch batch = std::move(*arrival);
    arrivals_.erase(arrival);
    return batch;
  }
  return std::nullopt;
}

std::optional<Batch> PlainSource::pop(const Queue& queue, Demand demand) {
  const auto request = [&](std::size_t tasks) {
    return client_.send(redis::Command("RPOP").key(queue.name()).add(tasks));
  };
  redis::Pending pending = ahead_ ? std::move(*ahead_) : request(demand.tasks);
  ahead_.reset();
  // With several queues, the next request depends on this answer.
  if (demand.soon > 0 && turns_.order().size() == 1) ahead_ = request(demand.soon);
  return collect(queue, pending);
}

std::optional<Batch> PlainSource::collect(const Queue& queue, redis::Pending& pending) {
  Batch batch;
  batch.queue = &queue;
  batch.fill(client_.receive(pending));
  if (batch.tasks.empty()) return std::nullopt;
  return batch;
}

void PlainSource::settle(Settlement settlement) {
  auto& tasks = settlement.batch.tasks;
  const std::size_t spent = settlement.handled + settlement.begun;
  if (spent >= tasks.size()) return;
  tasks.erase(tasks.begin(), tasks.begin() + static_cast<std::ptrdiff_t>(spent));
  returning_.push_front(std::move(settlement.batch));
}

std::vector<std::string> PlainSource::maintain() {
  if (!arrivals_.empty() || !returning_.empty()) put_back();
  return {};
}

// The latest first, so that the earliest ends up at the head.
void PlainSource::put_back() {
  if (auto ahead = std::exchange(ahead_, std::nullopt)) {
    if (auto batch = collect(*turns_.order().front(), *ahead)) {
      arrivals_.push_back(std::move(*batch));
    }
  }
  for (Batch& batch : std::exchange(arrivals_, {})) returning_.push_front(std::move(batch));
  for (; !returning_.empty(); returning_.pop_front()) {
    const Batch& batch = returning_.front();
    redis::Command push("RPUSH");
    push.key(batch.queue->name());
    for (auto task = batch.tasks.rbegin(); task != batch.tasks.rend(); ++task) push.add(*task);
    empty_ = false;
    try {
      client_.call(std::move(push));
    } catch (const Error& error) {
      if (error.fault() == Fault::reply_lost) {
        returning_.pop_front();  // A second copy would repeat.
      }
      throw;
    }
  }
}

void PlainSource::park(Time until) {
  if (!empty_ || now() >= until) return;
  if (!client_.is_cluster() && parking_.any_parked()) return;
  for (const Group& group : turns_.groups(client_.is_cluster())) {
    if (parking_.is_parked(*group[0])) continue;
    redis::Command pop("BRPOP");
    for (const Queue* queue : group) pop.key(queue->name());
    parking_.park(*group[0], std::move(pop), std::min(longest_block, until - now()));
  }
}

void PlainSource::wait_on(os::Wait& wait, bool hungry) const {
  parking_.wait_on(wait);
  if (hungry && !empty_) wait.skip();
}

bool PlainSource::has_unsent() const { return !returning_.empty() || !arrivals_.empty(); }

void PlainSource::close() {
  for (os::Wait wait; parking_.any_parked(); notice(wait)) {
    parking_.wait_on(wait);
    wait.block();
  }
  put_back();
}

}  // namespace tq::queue
