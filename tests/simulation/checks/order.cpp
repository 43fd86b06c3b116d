// Priority, and order within a queue. Each task gets a ticket when it joins a queue, from what its
// sender asked for and not from where it landed. A claim must take the lowest tickets.
#include "simulation/world.h"

namespace tq::simulation {
namespace {

using queue::End;

constexpr Duration time_to_release = 1200ms;
constexpr int round_trips_to_look = 3;

class Order final : public Check {
 public:
  explicit Order(World& world)
      : Check(world, "order"), released_at_(world.scenario.queues.size(), dawn) {}

  void on_step(const Step& step) override {
    std::vector<Move> joined;
    for (const Move& move : step.moves) {
      check_timing(step, move);
      if (move.leaves(Place::delayed)) released_at_[move.from->queue] = world().now();
      if (!is_plain(move.task) || move.to == nullptr) continue;
      if (move.enters(Place::inbox)) note_return(*move.to);
      if (move.leaves(Place::held) && move.to->is_in_line()) note_put_back(move);
      if (joins_line(move)) joined.push_back(move);
    }
    give_tickets(step, joined);
    for (const Move& move : step.moves) {
      if (move.enters(Place::held)) check_claim(step, move);
    }
    for (const Move& move : step.moves) {
      if (move.enters(Place::retry) || move.enters(Place::carried)) tickets_.erase(move.task);
    }
  }

  void on_start(const Run& run) override {
    const Watch& watch = *run.consumer->as<Watch>();
    const Ledger::Hold& hold = world().ledger.hold(run.batch->hold);
    std::size_t batches = 0;
    for (const QueueId queue : watch.queues) {
      if (queue == run.queue || !watch.weights.empty()) break;
      const Ledger::Supply least = supply_for(*run.consumer, queue, hold.asked_at);
      const std::size_t tasks = watch.retries_last ? least.fresh : least.with_retries;
      batches += (tasks + watch.batch - 1) / watch.batch;
      if (batches > run.consumer->free_jobs) {
        fail(describe(*run.consumer), " started task ", run.tasks.front(), " of q", run.queue,
             ", although q", queue, " has had tasks ever since it was claimed");
      }
    }
    if (!watch.retries_last || !hold.has_retry) return;
    // The consumer looks at all its queues first, and only then asks for a retry.
    const Time looked_at = hold.asked_at - round_trips_to_look * world().scenario.round_trip();
    for (const QueueId queue : watch.queues) {
      if (supply_for(*run.consumer, queue, looked_at).fresh > 0) {
        fail(describe(*run.consumer), " started a retry, although q", queue, " has other tasks");
      }
    }
  }

  void on_time() override {
    const Ledger& ledger = world().ledger;
    const Time overdue = world().now() - time_to_release - 10 * world().scenario.round_trip();
    for (const Actor* consumer : world().consumers) {
      if (!consumer->is_serving || !consumer->as<Watch>()->stays()) continue;
      for (const QueueId queue : consumer->as<Watch>()->queues) {
        // Many due tasks take several steps, so the time counts from the last release.
        const Time since =
            std::max({world().snapshot().queues[queue].first_delayed, released_at_[queue],
                      consumer->born, ledger.queue(queue).open_since});
        if (since < overdue && ledger.calm_from(*consumer, queue) < overdue) {
          fail("a due task has not joined q", queue, ", beside ", describe(*consumer));
        }
      }
    }
  }

 private:
  struct Ticket {
    std::int64_t number;
    End end;
    // It is set once the task has come back from a hold, and is empty if that was the inbox.
    std::optional<std::string> back_from{};
    std::size_t position = 0;  // This is where it was in that hold.
  };

  // A queue that the consumer may have been unable to serve counts as empty.
  [[nodiscard]] Ledger::Supply supply_for(const Actor& consumer, QueueId queue, Time since) const {
    const Ledger& ledger = world().ledger;
    if (ledger.calm_from(consumer, queue) > since ||
        ledger.queue(queue).had_suspect_until >= since) {
      return {};
    }
    return ledger.least_supply(queue, since);
  }

  // A task may be released and claimed in one step.
  static bool joins_line(const Move& move) {
    if (move.enters(Place::held)) return move.leaves(Place::delayed) || move.leaves(Place::retry);
    if (!move.to->is_in_line() || move.leaves(Place::held)) return false;
    return move.from == nullptr || !move.from->is_in_line() || move.from->queue != move.to->queue;
  }

  void note_return(const Copy& copy) {
    const auto ticket = tickets_.find(copy.task);
    if (ticket == tickets_.end() || (copy.place == Place::inbox && ticket->second.back_from)) {
      return;
    }
    ticket->second.back_from = copy.hold;
    ticket->second.position = copy.position;
  }

  void note_put_back(const Move& move) {
    // Only the server knows whether a `requeue --running` came in time to send it to the back.
    if (world().ledger.hold(move.from->hold).may_be_cancelled) tickets_.erase(move.task);
    note_return(*move.from);
  }

  static End end_for(const Step& step, const Move& move) {
    if (move.leaves(Place::carried)) return End::front;
    if (const Push* push = step.actor.pushes(); push != nullptr && move.from == nullptr) {
      return push->rules.end;
    }
    if (move.leaves(Place::retry) && step.actor.as<Edit>() == nullptr) return End::front;
    const Edit* edit = step.actor.as<Edit>();
    return edit != nullptr && move.from == nullptr ? edit->end : End::back;
  }

  void give_tickets(const Step& step, std::vector<Move>& joined) {
    // A push's tasks are numbered in the order of its input.
    std::ranges::sort(joined, {}, [&](const Move& move) {
      if (move.from == nullptr) {
        return std::pair(Time{}, step.actor.pushes() != nullptr ? move.task : move.to->position);
      }
      return std::pair(move.from->due,
                       move.leaves(Place::delayed) ? move.task : move.from->position);
    });
    // Each step at the front goes ahead of all earlier ones.
    first_ -= std::ssize(joined);
    std::int64_t next_at_front = first_;
    for (const Move& move : joined) {
      const End end = end_for(step, move);
      tickets_[move.task] = {end == End::front ? next_at_front++ : ++last_, end};
    }
  }

  void check_timing(const Step& step, const Move& move) {
    const Push* push = step.actor.as<Push>();
    if (push != nullptr && push->rules.delay && move.from == nullptr &&
        move.to->due < world().now() + *push->rules.delay) {
      fail("task ", move.task, " is due before its delay is over");
    }
    // The moves of identical tasks cannot be told apart.
    if (step.before.copies_of(move.task).size() > 1 && !is_unique(move.task)) return;
    if (move.from == nullptr || move.to == nullptr) return;
    if ((move.leaves(Place::delayed) || move.leaves(Place::retry)) &&
        move.from->due > world().now() && step.actor.as<Watch>() != nullptr) {
      fail("task ", move.task, " left ", describe(move.from), " before it was due");
    }
  }

  [[nodiscard]] const Ticket* ticket_of(Task task) const {
    const auto found = tickets_.find(task);
    return found == tickets_.end() || world().ledger.task(task).may_be_doubled ? nullptr
                                                                               : &found->second;
  }

  // What comes back goes to the head, past whatever else has been put there meanwhile.
  static bool may_pass(const Ticket& taken, const Ticket& passed) {
    if (!taken.back_from) return false;
    if (passed.back_from == taken.back_from && !taken.back_from->empty()) {
      return taken.position < passed.position;
    }
    return passed.end == End::front || (passed.back_from && passed.back_from != taken.back_from);
  }

  void check_claim(const Step& step, const Move& move) {
    const QueueId queue = move.to->queue;
    if (step.after.queues[queue].is_paused) {
      fail("task ", move.task, " was claimed from a paused queue");
    }
    if (world().ledger.is_damaged(queue, world().now())) return;
    const bool retries_last = step.actor.as<Watch>()->retries_last;
    // The moves of identical tasks cannot be told apart, so any of them may be this claim's.
    const auto takes_retry = [&](const Move& other) {
      return other.task == move.task && other.leaves(Place::retry);
    };
    if (std::ranges::any_of(step.moves, takes_retry)) return;
    if (!retries_last && step.after.queues[queue].due_retries > 0) {
      fail(describe(step.actor), " took task ", move.task, " ahead of a due retry");
    }
    const Ticket* taken = ticket_of(move.task);
    for (const Copy& other : step.after.copies) {
      const bool is_behind =
          other.is_in_line() || (other.hold == move.to->hold && other.position > move.to->position);
      if (taken == nullptr || other.queue != queue || !is_behind) continue;
      const Ticket* passed = ticket_of(other.task);
      if (passed != nullptr && passed->number < taken->number && !may_pass(*taken, *passed)) {
        fail("task ", move.task, " was claimed ahead of task ", other.task, " in ",
             describe(&other));
      }
    }
  }

  std::map<Task, Ticket> tickets_;
  std::int64_t first_ = 0;
  std::int64_t last_ = 0;
  std::vector<Time> released_at_;
};

}  // namespace

std::unique_ptr<Check> check_order(World& world) { return std::make_unique<Order>(world); }

}  // namespace tq::simulation
