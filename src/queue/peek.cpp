#include "queue/peek.h"

#include <cstring>

#include "base/backoff.h"
#include "base/batch_size.h"
#include "os/signals.h"
#include "os/spool.h"
#include "queue/scripts.h"

namespace tq::queue {
namespace {

using Tasks = std::vector<std::string_view>;

// Chunks of tasks that are read before they may be given.
class TaskSpool {
 public:
  void add(const Tasks& tasks) {
    if (tasks.empty()) return;
    std::string bytes;
    for (const std::string_view task : tasks) {
      const auto size = static_cast<std::uint32_t>(task.size());
      bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(task);
    }
    chunks_.emplace_back(spool_.size(), bytes.size());
    spool_.append(bytes);
  }

  void reverse_chunks() { std::ranges::reverse(chunks_); }

  bool replay(const std::function<bool(const Tasks&)>& visit) {
    return std::ranges::all_of(chunks_, [&](const auto& chunk) {
      const std::string bytes = spool_.read(chunk.first, chunk.second);
      // The room is given back as the output grows, which may be on the same disk.
      if (chunk.first + chunk.second == spool_.size()) spool_.truncate(chunk.first);
      Tasks tasks;
      std::uint32_t size = 0;
      for (std::size_t at = 0; at < bytes.size(); at += sizeof size + size) {
        std::memcpy(&size, &bytes[at], sizeof size);
        tasks.push_back(std::string_view(bytes).substr(at + sizeof size, size));
      }
      return visit(tasks);
    });
  }

 private:
  os::Spool spool_{std::size_t{4} << 20U};
  std::vector<std::pair<std::uint64_t, std::size_t>> chunks_;
};

// The reply of read_head.lua.
struct Head {
  redis::Reply reply;

  [[nodiscard]] bool is_locked() const { return reply[0].number() == 1; }
  [[nodiscard]] std::int64_t version() const { return reply[1].number(); }
  [[nodiscard]] std::uint64_t length() const { return reply[2].count(); }
  [[nodiscard]] std::size_t even_size() const { return reply[3].count(); }
  [[nodiscard]] std::span<const redis::Value> inbox() const { return reply[4].items; }
  [[nodiscard]] std::span<const redis::Value> oldest() const { return reply[5].items; }
  [[nodiscard]] bool has_others() const { return reply[6].number() > 0; }
};

// Waiting tasks lie in several places, and all of them move towards the list. So the list is read
// last.
class WaitingReader {
 public:
  WaitingReader(redis::Client& client, const Queue& queue, Selection& selection,
                const RecordVisitor& visit)
      : client_(client), queue_(queue), selection_(selection), visit_(visit) {}

  // Returns false if it has to start again, because a purge or a requeue has rearranged the list.
  bool read() {
    Head head = read_head();
    TaskSpool due_delayed;
    if (head.has_others()) {
      const std::int64_t version = head.version();
      read_ahead_of_list();
      if (!is_wanted()) return true;
      Selection delayed = selection_;
      scan_records(client_, queue_, "delayed", Due::yes, delayed, {},
                   [&](std::size_t, std::span<const Record> records) {
                     due_delayed.add(tasks_of(records));
                     return true;
                   });
      head = read_head();
      if (head.version() != version) return false;
    }
    if (!read_list(head)) return false;
    if (is_wanted()) due_delayed.replay([&](const Tasks& tasks) { return give(tasks); });
    return true;
  }

  [[nodiscard]] bool was_stopped() const { return was_stopped_; }

 private:
  static Tasks tasks_of(std::span<const Record> records) {
    Tasks tasks;
    for (const Record& record : records) tasks.push_back(record.task);
    return tasks;
  }

  [[nodiscard]] bool is_wanted() const { return selection_.limit > 0 && !was_stopped_; }

  [[nodiscard]] Tasks chosen_of(std::span<const redis::Value> items) const {
    Tasks tasks;
    for (const redis::Value& item : items) {
      if (selection_.chooses(item.text)) tasks.push_back(item.text);
    }
    return tasks;
  }

  bool give(const Tasks& tasks) {
    std::vector<Record> records;
    for (std::size_t i = 0; i < tasks.size() && i < selection_.limit; ++i) {
      records.push_back({tasks[i]});
    }
    selection_.limit -= records.size();
    was_stopped_ = was_stopped_ || !visit_(records);
    return is_wanted();
  }

  Head read_head(bool with_tasks = true) {
    const std::uint64_t most = selection_.has_conditions() ? unlimited : selection_.limit;
    for (Backoff backoff(5ms, 100ms);; os::sleep_for(backoff.next())) {
      Head head{client_.call(
          queue_.run(scripts::read_head)
              .add(with_tasks ? std::min<std::uint64_t>(most, BatchSize::most_tasks) : 0))};
      if (!head.is_locked()) return head;
    }
  }

  // Due retries and the tasks of dead consumers go to the head of the queue.
  void read_ahead_of_list() {
    Selection retries = selection_;
    scan_records(
        client_, queue_, "retries", Due::yes, retries, {},
        [&](std::size_t, std::span<const Record> records) { return give(tasks_of(records)); });
    if (!is_wanted()) return;
    std::vector<ListedHold> holds = list_holds(client_, queue_);
    std::erase_if(holds, [](const ListedHold& hold) { return !hold.has_expired; });
    scan_holds(client_, holds, [&](const ListedHold&, std::span<const redis::Value> tasks) {
      return give(chosen_of(tasks));
    });
  }

  // A list that one step cannot read is scanned from its newest task, and given afterwards.
  bool read_list(const Head& head) {
    const Tasks oldest = chosen_of(head.oldest());
    const bool is_enough =
        head.oldest().size() == head.length() || oldest.size() >= selection_.limit;
    TaskSpool spool;
    if (!is_enough) {
      const std::uint64_t first = selection_.has_conditions()
                                      ? 0
                                      : head.length() - std::min(head.length(), selection_.limit);
      scan_list(client_, queue_.name(), first, head.even_size(),
                [&](std::span<const redis::Value> items) {
                  Tasks tasks = chosen_of(items);
                  std::ranges::reverse(tasks);
                  spool.add(tasks);
                  return true;
                });
      if (read_head(false).version() != head.version()) return false;
      spool.reverse_chunks();
    }
    if (give(chosen_of(head.inbox()))) {
      is_enough ? give(oldest) : spool.replay([&](const Tasks& tasks) { return give(tasks); });
    }
    return true;
  }

  redis::Client& client_;
  const Queue& queue_;
  Selection& selection_;
  const RecordVisitor& visit_;
  bool was_stopped_ = false;
};

bool peek_running(redis::Client& client, const Queue& queue, Selection& selection,
                  const RecordVisitor& visit) {
  bool is_wanted = true;
  scan_holds(
      client, running_holds(client, queue, selection),
      [&](const ListedHold& hold, std::span<const redis::Value> tasks) {
        const HoldInfo info = parse_hold_key(hold.key);
        std::vector<Record> records;
        for (const redis::Value& task : tasks) {
          if (records.size() < selection.limit && selection.chooses(task.text)) {
            records.push_back({.task = task.text, .time = info.since, .consumer = info.consumer});
          }
        }
        selection.limit -= records.size();
        is_wanted = visit(records);
        return is_wanted && selection.limit > 0;
      });
  return is_wanted;
}

}  // namespace

std::vector<ListedHold> running_holds(redis::Client& client, const Queue& queue,
                                      const Selection& selection) {
  std::vector<ListedHold> holds = list_holds(client, queue);
  std::erase_if(holds, [&](const ListedHold& hold) {
    const Duration age = wall_now() - parse_hold_key(hold.key).since;
    return !hold.is_running() || age < selection.older_than.value_or(age) ||
           age > selection.newer_than.value_or(age);
  });
  return holds;
}

bool peek(redis::Client& client, const Queue& queue, Selection& selection,
          const RecordVisitor& visit) {
  const RecordStep step = [&](std::size_t /*chosen*/, std::span<const Record> records) {
    return visit(records);
  };
  if (selection.limit == 0) return true;
  switch (selection.state) {
    case State::running: return peek_running(client, queue, selection, visit);
    case State::failed: return scan_records(client, queue, "failed", Due::any, selection, {}, step);
    case State::delayed:
      return scan_records(client, queue, "retries", Due::no, selection, {}, step) &&
             scan_records(client, queue, "delayed", Due::no, selection, {}, step);
    case State::waiting: break;
  }
  WaitingReader reader(client, queue, selection, visit);
  constexpr int most_tries = 20;
  for (int tries = 0; tries < most_tries; ++tries) {
    if (reader.read()) return !reader.was_stopped();
  }
  throw Error(Fault::refused, quote(queue.name()),
              " was rearranged by a purge or a requeue in each of ", most_tries,
              " tries to read it; try again when they have finished, or use a smaller -n");
}

}  // namespace tq::queue
