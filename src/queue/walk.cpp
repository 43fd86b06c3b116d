#include "queue/walk.h"

#include <array>

#include "base/batch_size.h"
#include "queue/census.h"
#include "queue/scripts.h"

namespace tq::queue {
namespace {

constexpr std::uint64_t items_per_step = 5000;

bool peek_running(redis::Client& client, const Queue& queue, Selection& selection,
                  const Records& visit) {
  for (const auto& hold : list_holds(client, queue)) {
    const HoldInfo info = parse_hold_key(hold.first);
    bool wanted = true;
    read_list(client, hold.first, [&](std::span<const redis::Value> tasks) {
      std::vector<Record> records;
      for (const redis::Value& task : tasks) {
        if (records.size() < selection.limit && contains(task.text, selection.match)) {
          records.push_back({.task = task.text, .time = info.since, .consumer = info.consumer});
        }
      }
      selection.limit -= records.size();
      wanted = visit(records);
      return wanted && selection.limit > 0;
    });
    if (!wanted || selection.limit == 0) return wanted;
  }
  return true;
}

}  // namespace

std::vector<Part> parts_for(State state) {
  if (state == State::delayed) return {Part::retries, Part::delayed};
  return {state == State::failed ? Part::failed : Part::list};
}

bool walk(redis::Client& client, const Queue& queue, const Sifting& sifting, std::string_view match,
          std::uint64_t& limit, const Step& step) {
  static constexpr std::array<std::string_view, 4> action_names{"read", "drop", "move", "hold"};
  std::size_t passed = 0;
  std::string anchor;
  std::size_t ahead = 0;
  for (std::uint64_t left = unlimited; left > 0 && limit > 0;) {
    redis::Command script(scripts::sift, 2 * part_count + 1);
    queue.declare(script);
    (sifting.target != nullptr ? *sifting.target : queue).declare(script);
    script.key(sifting.hold.empty() ? queue.name() : sifting.hold);
    script.add(name_of(sifting.part), action_names[static_cast<std::size_t>(sifting.action)],
               match);
    script.add(std::min({left, items_per_step, match.empty() ? limit : unlimited}),
               std::min(limit, items_per_step));
    script.add(sifting.due_only ? "1" : "0", carrying_lease, passed, anchor, ahead);
    const redis::Reply reply = client.call(std::move(script));
    passed = reply[2].count();
    anchor = reply[3].text;
    ahead = reply[4].count();
    left = std::min<std::uint64_t>(left - reply[0].count(), ahead);
    limit -= reply[1].count();
    if (!step(reply[1].count(), reply[5])) return false;
  }
  return true;
}

bool read_list(redis::Client& client, const std::string& key, const Items& visit) {
  BatchSize size(items_per_step);
  for (std::size_t first = 0;;) {
    const std::size_t wanted = size.next();
    const redis::Reply reply =
        client.call(redis::Command("LRANGE").key(key).add(first, first + wanted - 1));
    if (!visit(reply.items)) return false;
    if (reply.items.size() < wanted) return true;
    std::size_t bytes = 0;
    for (const redis::Value& item : reply.items) bytes += item.text.size();
    size.observe(wanted, bytes);
    first += wanted;
  }
}

bool peek(redis::Client& client, const Queue& queue, Selection& selection, const Records& visit) {
  if (selection.state == State::running) return peek_running(client, queue, selection, visit);
  std::vector<Sifting> siftings;
  if (selection.state == State::waiting) {
    siftings = {{.part = Part::retries, .due_only = true},
                {.part = Part::inbox},
                {.part = Part::list},
                {.part = Part::delayed, .due_only = true}};
  } else {
    for (const Part part : parts_for(selection.state)) siftings.push_back({.part = part});
  }
  std::vector<Record> records;
  for (const Sifting& sifting : siftings) {
    const bool is_list = sifting.part == Part::list || sifting.part == Part::inbox;
    const Step step = [&](std::size_t /*matched*/, const redis::Value& items) {
      records.clear();
      for (const redis::Value& item : items.items) {
        records.push_back(is_list ? Record{item.text} : parse_record(item.text));
      }
      return visit(records);
    };
    if (!walk(client, queue, sifting, selection.match, selection.limit, step)) return false;
  }
  return true;
}

}  // namespace tq::queue
