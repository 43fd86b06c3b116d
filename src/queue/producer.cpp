#include "queue/producer.h"

#include <algorithm>
#include <cstring>

#include "base/backoff.h"
#include "os/signals.h"
#include "queue/discovery.h"
#include "queue/packed_tasks.h"
#include "queue/scripts.h"

namespace tq::queue {
namespace {

using redis::Command;

// Each push of --unique searches the queue, so it waits a little for more input, within bounds.
constexpr Duration unique_patience = 20ms;
constexpr Duration longest_gathering = 2s;
constexpr std::size_t most_gathered_bytes = std::size_t{256} << 20U;
constexpr std::size_t overhead_per_unique_task = 64;

// After a wait for room, at least this many tasks are offered to the queue.
constexpr std::size_t fewest_offered = 50;

// The bounds of one call of the script. A large task counts as one for each so many of its bytes.
constexpr std::size_t fewest_in_step = 4000;
constexpr std::size_t most_in_step = 40'000;
constexpr std::size_t bytes_counted_as_task = 64;

// No server may set its proto-max-bulk-len below this.
constexpr std::size_t largest_shared_argument = std::size_t{1} << 20U;

std::size_t weight(std::size_t tasks, std::size_t bytes) {
  return std::max(tasks, bytes / bytes_counted_as_task);
}

}  // namespace

Producer::Producer(redis::Client& client, const Queue& queue, PushRules rules)
    : client_(client),
      queue_(queue),
      rules_(rules),
      pusher_(client, queue, rules.end, rules.replicas),
      step_(client, fewest_in_step, most_in_step) {}

bool Producer::is_full(std::size_t tasks, std::size_t bytes) const {
  return weight(tasks, bytes) >= step_.next() ||
         bytes + tasks * sizeof(std::uint32_t) >= largest_shared_argument;
}

void Producer::check_server() {
  const redis::RequestPtr type = client_.send(Command("TYPE").key(queue_.name()));
  pusher_.probe();
  client_.discover_nodes();
  client_.await(type);
  // The smallest user that may push may not ask this.
  if (!type->error) check_type(queue_, type->reply.text);
}

void Producer::add(std::string_view task, std::uint64_t position) {
  if (!needs_script() && rules_.end == End::back) {
    pusher_.add(task, position);
    return;
  }
  if (gathered_.empty()) gathering_since_ = now();
  gathered_bytes_ += task.size();
  const bool goes_now =
      rules_.end == End::back &&
      (rules_.unique
           ? gathered_bytes_ + overhead_per_unique_task * gathered_.size() >= most_gathered_bytes
           : is_full(gathered_.size() + 1, gathered_bytes_));
  if (!goes_now && !task.empty()) {
    task = {static_cast<char*>(
                std::memcpy(storage_.allocate(task.size(), 1), task.data(), task.size())),
            task.size()};
  }
  gathered_.push_back({task, position});
  if (goes_now) push_gathered();
}

Time Producer::next_send() const {
  if (gathered_.empty() || rules_.end == End::front) return pusher_.next_send();
  // A script's push blocks for a round trip, so on a slow link it is worth filling the batch.
  // A search takes longer as the queue grows, so searches must become rarer, or a long input from a
  // pipe would take quadratic time.
  const Duration patience =
      rules_.unique ? std::max(unique_patience, last_search_) : client_.round_trip() / 10;
  const Duration longest = std::max(longest_gathering, 4 * last_search_);
  return now() - gathering_since_ < longest ? now() + patience : Time{};
}

void Producer::send() { gathered_.empty() ? pusher_.send() : push_gathered(); }

void Producer::flush() {
  push_gathered();
  pusher_.flush();
  pusher_.stop_keeping_order();
}

void Producer::push_gathered() {
  // They are gone even if this throws.
  std::vector<InputTask> items = std::exchange(gathered_, {});
  if (rules_.end == End::front) std::ranges::reverse(items);
  if (needs_script()) {
    push_scripted(items);
  } else {
    for (const InputTask& item : items) pusher_.add(item.task, item.position);
  }
  items.clear();
  gathered_ = std::move(items);
  gathered_bytes_ = 0;
  storage_.release();
}

// Once the queue has been full, it is offered only about as many tasks as it has room for. To
// search for all the rest after each wait, or to send it, would take quadratic time.
void Producer::push_scripted(Items items) {
  if (!identity_) identity_.emplace();
  for (std::size_t most_offered = items.size(); !items.empty();) {
    const Items offered = items.first(std::min(most_offered, items.size()));
    std::optional<Uniqueness> uniqueness;
    if (rules_.unique) {
      uniqueness.emplace(client_, queue_, identity_->next_id());
      const Time started = now();
      uniqueness->search(offered, rules_.end);
      last_search_ = now() - started;
    }
    if (rules_.end == End::front && offered.size() < items.size()) pusher_.keep_order();
    const std::size_t settled = push_while_possible(offered, uniqueness ? &*uniqueness : nullptr);
    uniqueness.reset();
    items = items.subspan(settled);
    if (settled == offered.size()) {
      most_offered *= 2;
    } else if (rules_.wait_for_room) {
      most_offered = std::max(fewest_offered, 2 * std::min(wait_for_room(), items.size()));
    }
  }
}

// Returns how many tasks were pushed or skipped before the queue was full or the lock was lost.
std::size_t Producer::push_while_possible(Items items, Uniqueness* uniqueness) {
  const std::size_t offered = items.size();
  while (!items.empty()) {
    const Step step = next_step(items, uniqueness);
    if (rules_.end == End::front && step.seen < items.size()) pusher_.keep_order();
    // A reply that costs the server nothing tells the round trip apart from the script's own time.
    if (is_full(step.chosen.size(), step.bytes)) pusher_.probe();
    // With none chosen, the tasks that are there already must still reach the replicas.
    const Time sent_at = now();
    const redis::Reply reply = pusher_.call(script_for(step, uniqueness), step.chosen.size(),
                                            items[step.seen - 1].position);
    if (reply[0].text == "unlocked") break;
    if (take_expired_holds(reply)) continue;
    if (uniqueness != nullptr) uniqueness->exclude_all(reply[3].items);
    if (reply[0].text == "arrived") continue;
    const std::size_t pushed = reply[1].count();
    const bool has_fitted = pushed == step.chosen.size();
    step_.observe(has_fitted ? weight(pushed, step.bytes) : 0, sent_at);
    const std::size_t settled =
        has_fitted ? step.seen : static_cast<std::size_t>(step.chosen[pushed] - items.data());
    pusher_.counts().pushed += pushed;
    pusher_.counts().skipped += settled - pushed;
    if (settled > 0) pusher_.counts().last_position = items[settled - 1].position;
    items = items.subspan(settled);
    if (has_fitted) continue;
    if (rules_.wait_for_room) break;
    throw Error(Fault::full, quote(queue_.name()), " is full, at --max-length ",
                rules_.max_length.value_or(0), "; add --wait to wait for room");
  }
  return offered - items.size();
}

Producer::Step Producer::next_step(Items items, const Uniqueness* uniqueness) const {
  Step step;
  for (; step.seen < items.size() && !is_full(step.chosen.size(), step.bytes); ++step.seen) {
    const InputTask& item = items[step.seen];
    if (item.has_twin) continue;
    step.chosen.push_back(&item);
    step.bytes += item.task.size();
    const std::string_view hold =
        uniqueness != nullptr ? uniqueness->hold_to_follow(item.task) : "";
    if (hold.empty()) continue;
    const std::string follower = cat(step.chosen.size(), " ", hold.size(), " ", hold);
    step.followers += follower;
    // The followers share an argument too, so they count twice to leave room for the last one.
    step.bytes += 2 * follower.size();
  }
  return step;
}

Command Producer::script_for(const Step& step, const Uniqueness* uniqueness) {
  Command script(scripts::push.lua, scripts::push.parts.size() + expired_holds_.size());
  queue_.declare(scripts::push, script);
  for (const std::string& hold : expired_holds_) script.key(hold);
  script.add(rules_.end == End::front ? "RPUSH" : "LPUSH",
             rules_.at ? cat("@", rules_.at->time_since_epoch().count())
                       : cat(rules_.delay.value_or(Duration(-1)).count()));
  script.add(rules_.max_length ? cat(*rules_.max_length) : "-1",
             uniqueness != nullptr ? uniqueness->token() : "");
  script.add(identity_->next_id(), identity_->name(), step.followers);
  const std::span chosen = step.chosen;
  if (chosen.empty()) return script;
  // Some servers take few arguments. Only the last task can be too large to share one.
  add_packed_tasks(script, chosen.size(), [&](std::size_t i) { return chosen[i]->task; });
  return script;
}

// Returns true if the script did nothing, because it must be given these holds to count their
// tasks.
bool Producer::take_expired_holds(const redis::Reply& reply) {
  if (reply[0].text != "holds") return false;
  expired_holds_.clear();
  for (const redis::Value& hold : reply[1].items) expired_holds_.emplace_back(hold.text);
  return true;
}

// No command blocks until a list shrinks. An empty push asks how much room there is, and that is
// returned.
std::size_t Producer::wait_for_room() {
  pusher_.stop_keeping_order();
  for (Backoff backoff(500us, 100ms);;) {
    os::sleep_for(backoff.next());
    const redis::Reply reply = client_.call(script_for({}, nullptr));
    if (!take_expired_holds(reply) && reply[2].number() > 0) return reply[2].count();
  }
}

}  // namespace tq::queue
