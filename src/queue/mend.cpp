#include "queue/mend.h"

#include "base/batch_size.h"
#include "queue/census.h"
#include "queue/leases.h"
#include "queue/scripts.h"
#include "redis/slot.h"

namespace tq::queue {
namespace {

using redis::Command;

// A task that is due is waiting as far as anyone can tell, so it has to be in the list.
void release_due(redis::Client& client, const Queue& queue, State state) {
  Leases leases(client, {});
  for (bool more = state == State::waiting; more;) {
    Claim claim = leases.claim({&queue}, 0);
    more = std::get<Nothing>(leases.answer(claim)).next_due == 0s;
  }
}

void sift(redis::Client& client, const Queue& queue, Selection& selection, Sifting sifting,
          const Tally& tally) {
  for (const Part part : parts_for(selection.state)) {
    sifting.part = part;
    walk(client, queue, sifting, selection.match, selection.limit,
         [&](std::size_t matched, const redis::Value& /*items*/) {
           tally(matched);
           return true;
         });
  }
}

// Copies a hold to the target and empties it. To the front, that is from its last task backwards.
void forward(redis::Client& client, const Queue& queue, const std::string& hold,
             const Queue& target, bool front) {
  BatchSize size(5000);
  for (std::size_t length = client.call(Command("LLEN").key(hold)).count(); length > 0;) {
    const std::size_t count = std::min(length, size.next());
    length -= count;
    const std::size_t first = front ? length : 0;
    const redis::Reply tasks =
        client.call(Command("LRANGE").key(hold).add(first, first + count - 1));
    if (tasks.items.size() != count) {
      throw Error(Fault::refused, "the move stalled until its lease ran out");
    }
    Command push(front ? "RPUSH" : "LPUSH");
    push.key(target.name());
    for (std::size_t i = 0; i < count; ++i) push.add(tasks[front ? count - 1 - i : i].text);
    size.observe(count, push.size());
    client.call(std::move(push));
    Command trim = queue.run(scripts::forward, hold);
    client.call(front && length > 0 ? trim.add(0, length - 1, carrying_lease)
                                    : trim.add(count, -1, carrying_lease));
  }
}

}  // namespace

std::uint64_t count_selected(redis::Client& client, const Queue& queue, Selection selection) {
  release_due(client, queue, selection.state);
  if (selection.match.empty()) {
    const Counts counts = count_tasks(client, {queue.name()}).front();
    if (selection.state == State::waiting) return counts.waiting;
    return selection.state == State::failed ? counts.failed : counts.delayed;
  }
  std::uint64_t count = 0;
  sift(client, queue, selection, {.part = {}}, [&](std::size_t matched) { count += matched; });
  return count;
}

void purge(redis::Client& client, const Queue& queue, Selection selection, const Tally& tally) {
  release_due(client, queue, selection.state);
  if (!selection.match.empty() || selection.limit != unlimited) {
    const std::string mark = queue.hold_key(Identity().next_hold_name(Use::pass));
    sift(client, queue, selection, {.part = {}, .action = Sifting::Action::drop, .hold = mark},
         tally);
    return;
  }
  for (const Part part : parts_for(selection.state)) {
    tally(client.call(queue.run(scripts::clear).add(name_of(part))).count());
  }
}

void requeue(redis::Client& client, const Queue& queue, Selection selection, const Queue& target,
             bool front, const Tally& tally) {
  const std::string hold = queue.hold_key(Identity().next_hold_name(Use::pass));
  release_due(client, queue, selection.state);
  const bool reachable =
      !client.is_cluster() || redis::slot_of(queue.name()) == redis::slot_of(target.name());
  if (reachable && !front) {
    sift(client, queue, selection,
         {.part = {}, .action = Sifting::Action::move, .target = &target, .hold = hold}, tally);
    return;
  }
  // No one script can do it, so the tasks travel in a hold. If tq dies, they are recovered like any
  // other. Tasks for the front keep their order only if they all travel together.
  const Sifting gather{.part = {}, .action = Sifting::Action::hold, .hold = hold};
  std::size_t gathered = 0;
  const auto deliver = [&] {
    if (target.name() == queue.name()) {
      settle(client, {{&queue, hold}});
    } else {
      forward(client, queue, hold, target, front);
    }
    tally(std::exchange(gathered, 0));
  };
  try {
    sift(client, queue, selection, gather, [&](std::size_t tasks) {
      gathered += tasks;
      if (!front) deliver();
    });
    deliver();
  } catch (const Error& error) {
    if (gathered == 0) throw;
    if (!error.is_outage()) settle(client, {{&queue, hold}});
    throw Error(error.fault(), error.what(), "; up to ", counted(gathered, "task"),
                " that did not arrive will be waiting in ", quote(queue.name()));
  }
}

void set_paused(redis::Client& client, const Queue& queue, bool paused) {
  client.call(queue.run(scripts::pause).add(paused ? "1" : "0"));
}

}  // namespace tq::queue
