#include "queue/producer.h"

#include <algorithm>
#include <cstring>

#include "base/backoff.h"
#include "base/batch_size.h"
#include "os/signals.h"
#include "queue/scripts.h"
#include "queue/uniqueness.h"

namespace tq::queue {
namespace {

using redis::Command;

constexpr std::size_t tasks_per_batch = 4000;  // A script can take under 8,000.

// Each flush of --unique searches the queue, so it waits a little for company, within bounds.
constexpr Duration unique_patience = 20ms;
constexpr Duration longest_gathering = 2s;
constexpr std::size_t most_gathered_bytes = std::size_t{256} << 20U;

bool is_full(std::size_t tasks, std::size_t bytes) {
  return tasks >= tasks_per_batch || bytes >= BatchSize::most_bytes;
}

}  // namespace

void Producer::add(std::string_view task, std::uint64_t position) {
  if (gathered_.empty()) gathering_since_ = now();
  gathered_bytes_ += task.size();
  const bool goes_now =
      !rules_.front &&
      (rules_.unique ? gathered_bytes_ + 64 * gathered_.size() >= most_gathered_bytes
                     : is_full(gathered_.size() + 1, gathered_bytes_));
  if (!goes_now && !task.empty()) {
    task = {static_cast<char*>(
                std::memcpy(storage_.allocate(task.size(), 1), task.data(), task.size())),
            task.size()};
  }
  gathered_.push_back({task, position});
  if (goes_now) push_gathered();
}

void Producer::flush() {
  push_gathered();
  confirm();
}

std::optional<Duration> Producer::patience() const {
  if (rules_.front || (gathered_.empty() && !in_flight_)) return std::nullopt;
  return rules_.unique && now() - gathering_since_ < longest_gathering ? unique_patience : 0s;
}

void Producer::push_gathered() {
  std::vector<Item> items = std::exchange(gathered_, {});  // Gone even if this throws.
  if (rules_.front) std::ranges::reverse(items);
  if (rules_.unique || rules_.delay || rules_.max_length) {
    push_scripted(items);
  } else {
    push_plain(items);
  }
  items.clear();
  gathered_ = std::move(items);
  gathered_bytes_ = 0;
  storage_.release();
}

// The next batch is prepared while the server works on the last.
void Producer::push_plain(Items items) {
  while (!items.empty()) {
    Command push(rules_.front ? "RPUSH" : "LPUSH");
    push.key(queue_.name());
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < items.size() && !is_full(count, bytes); ++count) {
      push.add(items[count].task);
      bytes += items[count].task.size();
    }
    confirm();
    send(std::move(push), count, items[count - 1].position);
    items = items.subspan(count);
  }
}

void Producer::push_scripted(Items items) {
  if (!identity_) identity_.emplace();
  while (!items.empty()) {
    {
      std::optional<Uniqueness> uniqueness;
      if (rules_.unique) {
        uniqueness.emplace(client_, queue_, identity_->next_id());
        for (const Item& item : items) uniqueness->consider(item.task);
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
    for (std::size_t bytes = 0; seen < items.size() && !is_full(chosen.size(), bytes); ++seen) {
      if (uniqueness != nullptr && !uniqueness->is_new(items[seen].task)) continue;
      chosen.push_back(&items[seen]);
      bytes += items[seen].task.size();
    }
    // Even with none chosen: tasks that are there already must have reached the replicas too.
    send(script_for(chosen, uniqueness), chosen.size(), items[seen - 1].position);
    const redis::Reply reply = receive();
    receipt_.unknown = 0;
    if (reply[0].text == "unlocked") break;
    if (uniqueness != nullptr) uniqueness->keep();
    if (uniqueness != nullptr && reply[0].text == "arrived") {
      for (const redis::Value& task : reply[1].items) uniqueness->exclude(task.text);
      continue;
    }
    const std::size_t pushed = reply[1].count();
    if (pushed < chosen.size()) seen = static_cast<std::size_t>(chosen[pushed] - items.data());
    receipt_.pushed += pushed;
    receipt_.skipped += seen - pushed;
    if (seen > 0) receipt_.settled_through = items[seen - 1].position;
    items = items.subspan(seen);
    if (pushed == chosen.size()) continue;
    if (rules_.wait_for_room) break;
    throw Error(Fault::full, quote(queue_.name()), " is full, at --max-length ",
                rules_.max_length.value_or(0), "; add --wait to wait for room");
  }
  return items;
}

Command Producer::script_for(std::span<const Item* const> chosen, const Uniqueness* uniqueness) {
  Command script = queue_.run(scripts::push);
  script.add(rules_.front ? "RPUSH" : "LPUSH", rules_.delay.value_or(Duration(-1)));
  script.add(rules_.max_length ? cat(*rules_.max_length) : "-1",
             uniqueness != nullptr ? uniqueness->token() : "");
  script.add(identity_->next_id(), identity_->name());
  for (const Item* item : chosen) script.add(item->task);
  return script;
}

// No command blocks until a list shrinks. An empty push asks how much room there is.
void Producer::wait_for_room() {
  for (Backoff backoff(500us, 100ms);;) {
    os::sleep_for(backoff.next());
    if (client_.call(script_for({}, nullptr))[2].integer > 0) return;
  }
}

void Producer::send(Command command, std::size_t tasks, std::uint64_t last_position) {
  in_flight_ = client_.send(std::move(command));
  receipt_.unknown = tasks;
  receipt_.unknown_through = last_position;
}

redis::Reply Producer::receive() {
  redis::Pending pending = *std::exchange(in_flight_, std::nullopt);
  redis::Reply reply;
  try {
    reply = client_.receive(pending);
  } catch (const Error& error) {
    if (error.fault() != Fault::reply_lost) receipt_.unknown = 0;
    throw;
  }
  if (rules_.replicas == 0) return reply;
  // WAIT speaks only of writes made on its own connection.
  const Duration time = std::max<Duration>(client_.timeout(), 1ms);
  const redis::Reply copies =
      pending.connection->call(Command("WAIT").add(rules_.replicas, time / 1ms), time);
  if (copies.is_error()) throw Error(Fault::refused, "cannot wait for replicas: ", copies.text);
  if (copies.count() < rules_.replicas) {
    throw Error(Fault::refused, "the primary took the tasks, but only ", copies.integer, " of ",
                counted(rules_.replicas, "replica"), " confirmed them in ", format_duration(time),
                ", so pushing them again can repeat them");
  }
  return reply;
}

void Producer::confirm() {
  if (!in_flight_) return;
  receive();
  receipt_.pushed += std::exchange(receipt_.unknown, 0);
  receipt_.settled_through = receipt_.unknown_through;
}

}  // namespace tq::queue
