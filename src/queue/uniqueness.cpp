#include "queue/uniqueness.h"

#include "base/backoff.h"
#include "os/signals.h"
#include "queue/scan.h"
#include "queue/scripts.h"

namespace tq::queue {
namespace {

// How long a killed producer keeps the others waiting.
constexpr Duration lock_time = 5s;

// Up to this many small tasks are looked for on the server. For more, the queue is downloaded.
constexpr std::size_t most_sent = 100;
constexpr std::size_t largest_sent = 4096;

}  // namespace

Uniqueness::Uniqueness(redis::Client& client, const Queue& queue, std::string token)
    : client_(client), queue_(queue), token_(std::move(token)) {
  for (Backoff backoff(500us, 50ms); !lock(lock_time, true);) os::sleep_for(backoff.next());
}

Uniqueness::~Uniqueness() {
  // Once, and with no waiting for the server to recover: the lock expires anyway.
  if (std::uncaught_exceptions() > 0) client_.never_retry();
  try {
    lock(0s, false);
  } catch (const std::exception&) {
    return;
  }
}

// The search follows the order in which tasks travel, so that none can slip past it.
void Uniqueness::search(std::span<InputTask> tasks, End end) {
  consider(tasks, end);
  if (new_.empty()) return;
  Selection selection;
  const bool are_few = new_.size() <= most_sent && std::ranges::all_of(new_, [](const auto& task) {
                         return task.first.size() <= largest_sent;
                       });
  for (auto task = new_.begin(); are_few && task != new_.end(); ++task) {
    selection.tasks.emplace_back(task->first);
  }
  search_list(selection.tasks);
  if (new_.empty()) return;
  search_holds();
  for (const Part set : {Part("retries"), Part("delayed")}) {
    scan_records(client_, queue_, set, Due::any, selection, {},
                 [&](std::size_t /*chosen*/, std::span<const Record> records) {
                   for (const Record& record : records) exclude(record.task);
                   keep_lock();
                   return !new_.empty();
                 });
  }
}

void Uniqueness::consider(std::span<InputTask> tasks, End end) {
  new_.reserve(tasks.size());
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    InputTask& input = tasks[end == End::front ? tasks.size() - 1 - i : i];
    if (!input.has_twin) input.has_twin = !new_.try_emplace(input.task, &input).second;
  }
}

void Uniqueness::search_list(const std::vector<std::string>& few) {
  if (few.empty()) {
    const std::size_t even_size = client_.call(queue_.run(scripts::measure)).count();
    scan_list(client_, queue_.name(), 0, even_size,
              [&](std::span<const redis::Value> tasks) { return exclude_all(tasks); });
    return;
  }
  for (std::int64_t searched = 0; searched >= 0 && !new_.empty();) {
    redis::Command script = queue_.run(scripts::find);
    script.add(searched);
    for (const auto& task : new_) script.add(task.first);
    const redis::Reply reply = client_.call(std::move(script));
    searched = reply[0].number();
    exclude_all(reply[1].items);
  }
}

void Uniqueness::search_holds() {
  redis::RequestPtr inbox =
      client_.send(redis::Command("LRANGE").key(queue_.key("inbox")).add(0, -1));
  holds_ = list_holds(client_, queue_);
  exclude_all(client_.receive(inbox).items);
  scan_holds(client_, holds_, [&](const ListedHold& hold, std::span<const redis::Value> tasks) {
    const Use use = parse_hold_key(hold.key).use;
    if (use != Use::run && use != Use::pass) return exclude_all(tasks);
    for (const redis::Value& task : tasks) {
      if (const auto found = new_.find(task.text); found != new_.end()) {
        running_[found->first] = &hold;
      }
    }
    keep_lock();
    return !new_.empty();
  });
}

bool Uniqueness::exclude_all(std::span<const redis::Value> tasks) {
  for (const redis::Value& task : tasks) exclude(task.text);
  keep_lock();
  return !new_.empty();
}

void Uniqueness::exclude(std::string_view task) {
  const auto found = new_.find(task);
  if (found == new_.end()) return;
  found->second->has_twin = true;
  new_.erase(found);
}

std::string_view Uniqueness::hold_to_follow(std::string_view task) const {
  const auto found = running_.find(task);
  return found == running_.end() ? std::string_view() : found->second->key;
}

// If the lock has expired all the same, the push script says so.
void Uniqueness::keep_lock() {
  if (now() - extended_ > lock_time / 5) lock(lock_time, false);
}

bool Uniqueness::lock(Duration time, bool take) {
  extended_ = now();
  return client_.call(queue_.run(scripts::lock_unique).add(token_, time / 1ms, take ? "1" : "0"))
             .number() == 1;
}

}  // namespace tq::queue
