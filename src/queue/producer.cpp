#include "queue/producer.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "base/backoff.h"
#include "os/signals.h"
#include "queue/discovery.h"
#include "queue/scripts.h"
#include "queue/uniqueness.h"

namespace tq::queue {
namespace {

using redis::Command;

// Each push of --unique searches the queue, so it waits a little for more input, within bounds.
constexpr Duration unique_patience = 20ms;
constexpr Duration longest_gathering = 2s;
constexpr std::size_t most_gathered_bytes = std::size_t{256} << 20U;
constexpr std::size_t overhead_per_unique_task = 64;

// The bounds of one call of the script. A large task counts as one for each so many of its bytes.
constexpr std::size_t fewest_in_step = 4000;
constexpr std::size_t most_in_step = 40'000;
constexpr std::size_t bytes_counted_as_task = 64;

// No server may set its proto-max-bulk-len below this.
constexpr std::size_t largest_shared_argument = std::size_t{1} << 20U;

std::size_t weight(std::size_t tasks, std::size_t bytes) {
  return std::max(tasks, bytes / bytes_counted_as_task);
}

// Appends a task after its length, which is four bytes with the highest first.
void pack(std::string& packed, std::string_view task) {
  const std::uint32_t length = htonl(static_cast<std::uint32_t>(task.size()));
  packed.append(reinterpret_cast<const char*>(&length), sizeof length).append(task);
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
  const Duration patience = rules_.unique ? unique_patience : client_.round_trip() / 10;
  return now() - gathering_since_ < longest_gathering ? now() + patience : Time{};
}

void Producer::send() { gathered_.empty() ? pusher_.send() : push_gathered(); }

void Producer::flush() {
  push_gathered();
  pusher_.flush();
  pusher_.stop_keeping_order();
}

void Producer::push_gathered() {
  std::vector<Item> items = std::exchange(gathered_, {});  // They are gone even if this throws.
  if (rules_.end == End::front) std::ranges::reverse(items);
  if (needs_script()) {
    push_scripted(items);
  } else {
    for (const Item& item : items) pusher_.add(item.task, item.position);
  }
  items.clear();
  gathered_ = std::move(items);
  gathered_bytes_ = 0;
  storage_.release();
}

void Producer::push_scripted(Items items) {
  if (!identity_) identity_.emplace();
  while (!items.empty()) {
    {
      std::optional<Uniqueness> uniqueness;
      if (rules_.unique) {
        uniqueness.emplace(client_, queue_, identity_->next_id());
        // Of equal tasks, the first in the input is kept. For the front, that is the last here.
        for (std::size_t i = 0; i < items.size(); ++i) {
          uniqueness->consider(items[rules_.end == End::front ? items.size() - 1 - i : i].task);
        }
        uniqueness->search();
      }
      items = push_while_possible(items, uniqueness ? &*uniqueness : nullptr);
    }
    if (!items.empty() && rules_.wait_for_room) wait_for_room();
  }
}

// Returns what is left when the queue is full or the lock is lost.
Producer::Items Producer::push_while_possible(Items items, Uniqueness* uniqueness) {
  while (!items.empty()) {
    std::vector<const Item*> chosen;
    std::size_t seen = 0;
    std::size_t bytes = 0;
    for (; seen < items.size() && !is_full(chosen.size(), bytes); ++seen) {
      if (uniqueness != nullptr && !uniqueness->is_new(items[seen].task)) continue;
      chosen.push_back(&items[seen]);
      bytes += items[seen].task.size();
    }
    if (rules_.end == End::front && seen < items.size()) pusher_.keep_order();
    // A reply that costs the server nothing tells the round trip apart from the script's own time.
    if (is_full(chosen.size(), bytes)) pusher_.probe();
    // With none chosen, the tasks that are there already must still reach the replicas.
    const Time sent_at = now();
    const redis::Reply reply =
        pusher_.call(script_for(chosen, uniqueness), chosen.size(), items[seen - 1].position);
    if (reply[0].text == "unlocked") break;
    if (take_expired_holds(reply)) continue;
    if (uniqueness != nullptr) uniqueness->exclude_all(reply[3].items);
    if (reply[0].text == "arrived") continue;
    const std::size_t pushed = reply[1].count();
    step_.observe(pushed == chosen.size() ? weight(pushed, bytes) : 0, sent_at);
    if (pushed < chosen.size()) seen = static_cast<std::size_t>(chosen[pushed] - items.data());
    pusher_.counts().pushed += pushed;
    pusher_.counts().skipped += seen - pushed;
    if (seen > 0) pusher_.counts().last_position = items[seen - 1].position;
    items = items.subspan(seen);
    if (pushed == chosen.size()) continue;
    if (rules_.wait_for_room) break;
    throw Error(Fault::full, quote(queue_.name()), " is full, at --max-length ",
                rules_.max_length.value_or(0), "; add --wait to wait for room");
  }
  return items;
}

Command Producer::script_for(std::span<const Item* const> chosen, const Uniqueness* uniqueness) {
  Command script(scripts::push.lua, scripts::push.parts.size() + expired_holds_.size());
  queue_.declare(scripts::push, script);
  for (const std::string& hold : expired_holds_) script.key(hold);
  script.add(rules_.end == End::front ? "RPUSH" : "LPUSH", rules_.delay.value_or(Duration(-1)));
  script.add(rules_.max_length ? cat(*rules_.max_length) : "-1",
             uniqueness != nullptr ? uniqueness->token() : "");
  script.add(identity_->next_id(), identity_->name(), "");
  if (chosen.empty()) return script;
  // Some servers take few arguments. Only the last task can be too large to share one.
  std::string packed;
  for (const Item* item : chosen.first(chosen.size() - 1)) pack(packed, item->task);
  script.add(packed, chosen.back()->task);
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

// No command blocks until a list shrinks. An empty push asks how much room there is.
void Producer::wait_for_room() {
  pusher_.stop_keeping_order();
  for (Backoff backoff(500us, 100ms);;) {
    os::sleep_for(backoff.next());
    const redis::Reply reply = client_.call(script_for({}, nullptr));
    if (!take_expired_holds(reply) && reply[2].integer > 0) return;
  }
}

}  // namespace tq::queue
