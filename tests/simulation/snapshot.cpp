#include "simulation/snapshot.h"

#include <charconv>
#include <map>

#include "base/text.h"
#include "queue/record.h"

namespace tq::simulation {
namespace {

using redis::Value;

constexpr Time behind_twin_from{Duration(9'000'000'000'000'000)};

auto identity(const Copy& copy) { return std::tie(copy.task, copy.queue, copy.place, copy.hold); }

Place place_of_hold(std::string_view key) {
  const queue::Use use = queue::parse_hold_key(key).use;
  if (use == queue::Use::aside) return Place::aside;
  return use == queue::Use::move ? Place::carried : Place::held;
}

void read_list(Snapshot& snapshot, const Value& tasks, Copy copy, bool starts_on_left) {
  const std::size_t size = tasks.items.size();
  for (std::size_t i = 0; i < size; ++i) {
    copy.task = task_in(tasks[i].text);
    copy.position = starts_on_left ? i : size - 1 - i;
    snapshot.copies.push_back(copy);
  }
}

// Returns when the first record is due.
Time read_records(Snapshot& snapshot, const Value& records, QueueId queue, Place place, Time now) {
  Time first = never;
  for (std::size_t i = 0; i < records.items.size(); i += 2) {
    if (!records[i].text.starts_with("1 ")) continue;  // The simulation has damaged it.
    const Time due{Duration(records[i + 1].number())};
    snapshot.copies.push_back({.task = task_in(queue::parse_record(records[i].text).task),
                               .queue = queue,
                               .place = due >= behind_twin_from ? Place::behind_twin : place,
                               .position = i / 2,
                               .due = due});
    if (due < behind_twin_from) first = std::min(first, due);
    if (place == Place::retry && due <= now) ++snapshot.queues[queue].due_retries;
  }
  return first;
}

}  // namespace

std::string text_of(Task task) {
  return cat(task, task % 3 == 0 ? "a" : "b", std::string(task % 7, '.'));
}

Task task_in(std::string_view text) {
  Task task = 0;
  std::from_chars(text.begin(), text.end(), task);
  if (text != text_of(task)) throw std::runtime_error(cat("nobody pushed ", quote(text)));
  return task;
}

// It names the keys by itself, as docs/storage.md does. A key of the wrong type counts as empty.
const std::string_view Snapshot::script = R"(
local exists, queues, holds = {}, {}, {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  exists[key] = true
  if string.find(key, '^tq:held:') then holds[#holds + 1] = {key, redis.call('LRANGE', key, '0', '-1')} end
end
local function read(command, key, ...)
  local reply = exists[key] and redis.pcall(command, key, ...)
  return reply and not reply.err and reply or {}
end
for i, name in ipairs(ARGV) do
  local tail = ':' .. string.match(name, '%b{}') .. ':' .. name
  local function set(part) return read('ZRANGE', 'tq:' .. part .. tail, '0', '-1', 'WITHSCORES') end
  queues[i] = {read('LRANGE', name, '0', '-1'), read('LRANGE', 'tq:inbox' .. tail, '0', '-1'),
               set('delayed'), set('retries'), set('failed'), set('leases'),
               exists['tq:paused' .. tail] and 1 or 0, read('HGET', 'tq:notes' .. tail, 'lock')}
end
return {queues, holds}
)";

Snapshot::Snapshot(const Value& reply, const queue::Queues& names, Time now)
    : queues(names.size()) {
  std::map<std::string_view, QueueId> owners;
  for (QueueId id = 0; id < queues.size(); ++id) {
    const Value& keys = reply[0][id];
    QueueState& queue = queues[id];
    read_list(*this, keys[0], {.queue = id, .place = Place::list}, false);
    read_list(*this, keys[1], {.queue = id, .place = Place::inbox}, false);
    queue.listed = keys[0].items.size();
    queue.in_inbox = keys[1].items.size();
    queue.first_delayed = read_records(*this, keys[2], id, Place::delayed, now);
    queue.first_retry = read_records(*this, keys[3], id, Place::retry, now);
    read_records(*this, keys[4], id, Place::failed, now);
    const Value& leases = keys[5];
    for (std::size_t i = 0; i < leases.items.size(); i += 2) {
      owners[leases[i].text] = id;
      const Time expiry{Duration(leases[i + 1].number())};
      if (expiry <= now || leases[i + 1].text.ends_with(".5")) {
        expired_holds.emplace(leases[i].text);
      } else {
        next_expiry = std::min(next_expiry, expiry);
      }
    }
    queue.holds = leases.items.size() / 2;
    queue.is_paused = keys[6].integer == 1;
    queue.is_locked = owners.contains(keys[7].text);
  }
  for (const Value& hold : reply[1].items) {
    const std::string_view key = hold[0].text;
    if (const auto owner = owners.find(key); owner != owners.end()) {
      read_list(*this, hold[1], {0, owner->second, place_of_hold(key), cat(key)}, true);
    } else {
      unleased_holds.emplace(key);
    }
  }
  std::ranges::stable_sort(copies, {}, identity);
}

std::span<const Copy> Snapshot::copies_of(Task task) const {
  const auto [first, last] =
      std::equal_range(copies.begin(), copies.end(), Copy{task},
                       [](const Copy& left, const Copy& right) { return left.task < right.task; });
  return {first, last};
}

std::size_t Snapshot::holds_in(const std::vector<QueueId>& ids) const {
  std::size_t holds = 0;
  for (const QueueId id : ids) holds += queues[id].holds;
  return holds;
}

std::vector<Move> moves_between(const Snapshot& before, const Snapshot& after) {
  std::vector<const Copy*> gone;
  std::vector<const Copy*> come;
  auto old = before.copies.begin();
  for (const Copy& copy : after.copies) {
    while (old != before.copies.end() && identity(*old) < identity(copy)) gone.push_back(&*old++);
    if (old != before.copies.end() && identity(*old) == identity(copy)) {
      ++old;
    } else {
      come.push_back(&copy);
    }
  }
  while (old != before.copies.end()) gone.push_back(&*old++);

  std::vector<Move> moves;
  auto next = come.begin();
  for (const Copy* from : gone) {
    for (; next != come.end() && (*next)->task < from->task; ++next) {
      moves.push_back({(*next)->task, nullptr, *next});
    }
    const bool has_moved = next != come.end() && (*next)->task == from->task;
    moves.push_back({from->task, from, has_moved ? *next++ : nullptr});
  }
  for (; next != come.end(); ++next) moves.push_back({(*next)->task, nullptr, *next});
  return moves;
}

std::string describe(const Copy* copy) {
  static constexpr std::array names{"failed", "list",    "inbox",       "aside", "carried",
                                    "held",   "delayed", "behind twin", "retry"};
  if (copy == nullptr) return "nowhere";
  return cat("q", copy->queue, " ", names.at(static_cast<std::size_t>(copy->place)));
}

}  // namespace tq::simulation
