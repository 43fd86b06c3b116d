#include "queue/edit.h"

#include <map>

#include "base/batch_size.h"
#include "queue/gather.h"
#include "queue/peek.h"
#include "queue/pusher.h"
#include "queue/scripts.h"

namespace tq::queue {
namespace {

using redis::Command;
using Action = Destination::Action;

std::string new_hold(const Queue& queue, Use use) {
  return queue.hold_key(Identity(operator_lease).next_hold_name(use));
}

void put_back(redis::Client& client, const Queue& queue, const std::string& hold) {
  while (client.call(queue.run(scripts::settle, hold).add(0, 0, ""))[0].text == "more") {
  }
}

void remove_from_list(redis::Client& client, const Queue& queue, Selection& selection,
                      const Destination& destination, const Tally& tally) {
  const std::string aside = new_hold(queue, Use::aside);
  // New tasks are looked at too, but only so many, or a fast producer would keep this going.
  std::uint64_t most_looked_at = unlimited;
  bool is_returning = false;
  const auto step = [&] {
    Command script = destination.run(scripts::scan_list, queue, aside);
    script.add(destination.action_name(), is_returning ? 0 : selection.limit, operator_lease,
               most_looked_at);
    selection.add_filter_to(script);
    return client.call(std::move(script));
  };
  try {
    for (bool is_done = selection.limit == 0; !is_done;) {
      const redis::Reply reply = step();
      is_done = reply[0].text == "done";
      if (reply[0].text == "locked") {
        gather_waiting(client, queue, [&] { tally(0); });
        continue;
      }
      is_returning = reply[0].text == "returning";
      selection.limit -= reply[1].count();
      if (most_looked_at == unlimited) {
        most_looked_at = 2 * std::uint64_t{reply[3].count()} + BatchSize::most_tasks;
      }
      most_looked_at -= std::min<std::uint64_t>(most_looked_at, reply[2].count());
      tally(reply[1].count());
    }
  } catch (const Error& error) {
    // After an outage, the next tq that looks at the queue recovers the hold.
    if (!error.is_outage()) put_back(client, queue, aside);
    throw;
  }
}

// Sends the selected tasks, which must not be running, to the destination.
void remove(redis::Client& client, const Queue& queue, Selection& selection,
            const Destination& destination, const Tally& tally) {
  const auto remove_records = [&](Part set, Due due) {
    scan_records(client, queue, set, due, selection, destination,
                 [&](std::size_t chosen, std::span<const Record>) {
                   tally(chosen);
                   return true;
                 });
  };
  if (selection.state == State::failed) {
    remove_records("failed", Due::any);
    return;
  }
  const Due due = selection.state == State::waiting ? Due::yes : Due::no;
  const bool drops_all = destination.action == Action::drop && !selection.has_conditions() &&
                         selection.limit == unlimited;
  remove_records("retries", due);
  if (due == Due::no || drops_all) remove_records("delayed", due);
  if (due == Due::no) return;
  for (std::int64_t cleared = -1; cleared < 0;) {
    gather_waiting(client, queue, [&] { tally(0); });
    if (!drops_all) {
      remove_from_list(client, queue, selection, destination, tally);
      return;
    }
    cleared = client.call(queue.run(scripts::clear)).number();
    tally(static_cast<std::size_t>(std::max<std::int64_t>(cleared, 0)));
  }
}

// Copies holds to another queue, or to the back of their own, and empties them.
class Forwarder {
 public:
  Forwarder(redis::Client& client, const Queue& queue, const Queue& target, End end, State state)
      : client_(client),
        queue_(queue),
        target_(target),
        drops_tickets_(state != State::failed && target.name() != queue.name()),
        pusher_(client, target, end) {
    pusher_.while_waiting([this] { renew(forwarded_); });
  }

  // Keeps a hold from being recovered while the move waits for someone else.
  void renew(const std::string& hold) {
    if (now() - renewed_at_ < 1s) return;
    renewed_at_ = now();
    client_.call(queue_.run(scripts::renew).add(operator_lease, "", hold));
  }

  void forward(const std::string& hold, std::size_t length) {
    const bool to_front = pusher_.end() == End::front;
    forwarded_ = hold;
    for (std::size_t copied = 0; length > 0;) {
      const Time started = now();
      const redis::Reply tasks =
          client_.call(queue_.run(scripts::forward, hold)
                           .add(length, copied, to_front ? "1" : "0", operator_lease, piece_bytes_,
                                drops_tickets_ ? 1 : 0));
      length -= std::exchange(copied, tasks.items.size());
      if (length == 0) return;
      if (copied == 0) throw Error(Fault::refused, "the move stalled until its lease ran out");
      if (to_front && copied < length) pusher_.keep_order();
      push(tasks.items);
      // A piece must cross the link twice well within the lease.
      if (copied < length) {
        piece_bytes_ = now() - started < operator_lease / 20 ? largest_piece : smallest_piece;
      }
    }
  }

 private:
  static constexpr std::size_t smallest_piece = std::size_t{512} << 10U;
  static constexpr std::size_t largest_piece = std::size_t{4} << 20U;

  // Plain commands are faster, but only a script can write to a server that is at maxmemory.
  void push(std::span<const redis::Value> tasks) {
    const std::uint64_t pushed_before = pusher_.counts().pushed;
    try {
      if (!is_server_full_) {
        for (const redis::Value& task : tasks) pusher_.add(task.text, 0);
        pusher_.flush();
      }
    } catch (const Error& error) {
      if (error.code() != Code::out_of_memory || pusher_.counts().unknown > 0) throw;
      is_server_full_ = true;
    }
    auto next = static_cast<std::size_t>(pusher_.counts().pushed - pushed_before);
    while (next < tasks.size()) {
      Command script = target_.run(scripts::move_in);
      script.add(pusher_.end() == End::front ? "RPUSH" : "LPUSH");
      const std::size_t end = std::min(tasks.size(), next + redis::most_listed);
      while (next < end) script.add(tasks[next++].text);
      client_.call(std::move(script));
    }
  }

  redis::Client& client_;
  const Queue& queue_;
  const Queue& target_;
  bool drops_tickets_;  // A failed task's caller has had its answer.
  Pusher pusher_;
  std::string forwarded_;
  Time renewed_at_ = now();
  bool is_server_full_ = false;
  std::size_t piece_bytes_ = smallest_piece;
};

// No one script can make this move, so the tasks travel in a hold. If tq dies, they are recovered
// like any others. They all travel together if they go to the front, or else they would lose their
// order, and if they go to their own queue, or else the scan would meet them again.
void carry(redis::Client& client, const Queue& queue, Selection& selection, const Queue& target,
           End end, const Tally& tally) {
  const Destination destination{.action = Action::hold, .hold = new_hold(queue, Use::move)};
  const bool is_own_queue = target.name() == queue.name();
  Forwarder forwarder(client, queue, target, end, selection.state);
  std::size_t held = 0;
  const auto deliver = [&] {
    if (held == 0) return;
    if (is_own_queue && end == End::front) {
      put_back(client, queue, destination.hold);
    } else {
      forwarder.forward(destination.hold, held);
    }
    tally(std::exchange(held, 0));
  };
  try {
    remove(client, queue, selection, destination, [&](std::size_t tasks) {
      held += tasks;
      if (tasks == 0 && held > 0) forwarder.renew(destination.hold);
      end == End::back && !is_own_queue ? deliver() : tally(0);
    });
    deliver();
  } catch (const Error& error) {
    if (held == 0) throw;
    if (!error.is_outage()) put_back(client, queue, destination.hold);
    throw error.with("; up to ", counted(held, "task"), " that did not arrive will be waiting in ",
                     quote(queue.name()));
  }
}

// Writes `request` into the notes of the selected holds, and returns how many. A hold is stopped
// as a whole, so nothing is changed if a selected task shares its hold with others.
std::size_t cancel(redis::Client& client, const Queue& queue, const Selection& selection,
                   std::string_view request) {
  std::map<std::string, std::string> chosen;  // Each hold's first selected task.
  std::map<std::string, std::size_t> sizes;
  std::vector<ListedHold> running = running_holds(client, queue, selection);
  std::erase_if(running,
                [](const ListedHold& hold) { return parse_hold_key(hold.key).use == Use::move; });
  scan_holds(client, running, [&](const ListedHold& hold, std::span<const redis::Value> tasks) {
    sizes[hold.key] += tasks.size();
    for (const redis::Value& task : tasks) {
      if (chosen.size() < selection.limit && selection.chooses(task.text)) {
        chosen.try_emplace(hold.key, task.text);
      }
    }
    return true;
  });
  for (const auto& [hold, task] : chosen) {
    const HoldInfo info = parse_hold_key(hold);
    if (sizes[hold] == 1 && info.can_be_cancelled) continue;
    throw Error(
        Fault::usage, "cannot stop ", quote(task), ", because ", info.consumer,
        sizes[hold] > 1 ? cat(" has it in a batch of ", sizes[hold]) : " runs a tq older than 2.0",
        "; stop that consumer, and the task will be waiting");
  }
  std::map<std::string, redis::RequestPtr> calls;
  for (const auto& [hold, task] : chosen) {
    calls[hold] = client.send(queue.run(scripts::cancel, hold).add(request));
  }
  std::size_t cancelled = 0;
  for (auto& [hold, call] : calls) cancelled += client.receive(call).count();
  return cancelled;
}

// The length is as pause.lua takes it. Returns for each queue whether it was paused before.
std::vector<bool> set_paused(redis::Client& client, const Queues& queues,
                             std::int64_t milliseconds) {
  std::vector<redis::RequestPtr> requests;
  for (const Queue& queue : queues) {
    requests.push_back(client.send(queue.run(scripts::pause).add(milliseconds)));
  }
  std::vector<bool> were_paused;
  were_paused.reserve(requests.size());
  for (redis::RequestPtr& request : requests) {
    were_paused.push_back(client.receive(request).number() == 1);
  }
  return were_paused;
}

}  // namespace

std::uint64_t count_selected(redis::Client& client, const Queue& queue, Selection selection) {
  if (!selection.has_conditions()) {
    return std::min(selection.limit, count_tasks(client, queue).in_state(selection.state));
  }
  std::uint64_t count = 0;
  peek(client, queue, selection, [&](std::span<const Record> records) {
    count += records.size();
    return true;
  });
  return count;
}

void purge(redis::Client& client, const Queue& queue, Selection selection, const Tally& tally) {
  if (selection.limit == 0) return;
  if (selection.state == State::running) {
    tally(cancel(client, queue, selection, "drop"));
  } else {
    remove(client, queue, selection, {.action = Action::drop}, tally);
  }
}

void requeue(redis::Client& client, const Queue& queue, Selection selection, const Queue& target,
             End end, const Tally& tally) {
  const bool is_own_queue = target.name() == queue.name();
  if (selection.state == State::running) {
    tally(cancel(client, queue, selection, end == End::front ? "front" : "back"));
    return;
  }
  const bool is_reachable = !client.has_slots() || queue.slot() == target.slot();
  if (is_reachable && end == End::back && !(is_own_queue && selection.state == State::waiting)) {
    try {
      remove(client, queue, selection, {.action = Action::move, .target = &target}, tally);
      return;
    } catch (const Error& error) {
      if (error.code() != Code::cross_slot) throw;
    }
  }
  carry(client, queue, selection, target, end, tally);
}

void pause(redis::Client& client, const Queues& queues, std::optional<Duration> length) {
  set_paused(client, queues,
             length ? std::chrono::ceil<std::chrono::milliseconds>(*length).count() : -1);
}

std::vector<bool> resume(redis::Client& client, const Queues& queues) {
  return set_paused(client, queues, 0);
}

}  // namespace tq::queue
