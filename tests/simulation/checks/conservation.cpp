// No task is lost, stranded or moved, and none repeats without a fault that allows it.
#include "simulation/world.h"

namespace tq::simulation {
namespace {

constexpr Duration second_chance = 2s;
constexpr Duration time_to_notice = 1200ms;

class Conservation final : public Check {
 public:
  explicit Conservation(World& world) : Check(world, "conservation") {}

  void on_step(const Step& step) override {
    for (const std::string& hold : step.after.unleased_holds) {
      fail("the hold ", hold, " has no lease");
    }
    for (const Move& move : step.moves) {
      if (move.leaves(Place::held)) check_release(step, move);
      if (!is_plain(move.task)) continue;
      if (move.to == nullptr) {
        check_removal(step, move);
      } else {
        check_arrival(step, move);
      }
    }
  }

  void on_start(const Run& run) override {
    for (const Task task : run.tasks) {
      if (is_plain(task)) check_repeat(run, task);
    }
    if (is_last_chance(run) && ++last_chances_[run.consumer] > 1) {
      fail(describe(*run.consumer), " runs two tasks that have each been recovered twice");
    }
  }

  void on_end(const Run& run, const claims::Settlement& settlement) override {
    if (is_last_chance(run)) --last_chances_[run.consumer];
    std::vector<Result> results(settlement.handled, Result::done);
    results.resize(run.tasks.size(), Result::put_back);
    for (const claims::Failure& failure : settlement.failures) {
      results[failure.index] = failure.retry_in ? Result::retry : Result::failed;
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (Attempt& attempt : attempts_[run.tasks[i]]) {
        if (attempt.hold == run.batch->hold) attempt.result = results[i];
      }
    }
  }

  void on_time() override {
    if (world().now() < next_look_) return;
    next_look_ = world().now() + 100ms;
    for (const Copy& copy : world().snapshot().copies) {
      if (copy.place == Place::held) check_recovery(copy);
    }
  }

  void on_finish() override {
    for (const Copy& copy : world().snapshot().copies) {
      if (copy.place != Place::failed) {
        fail("task ", copy.task, " is stranded in ", describe(&copy));
      }
    }
  }

 private:
  enum class Result { running, done, retry, failed, put_back };

  struct Attempt {
    const Actor* consumer;
    QueueId queue;
    std::string hold;
    Result result = Result::running;
  };

  static bool is_last_chance(const Run& run) {
    return run.consumer->as<Watch>()->terms.use == queue::Use::run &&
           std::ranges::any_of(run.batch->histories, [](queue::History history) {
             return history.deaths + 1 >= queue::most_deaths;
           });
  }

  [[nodiscard]] bool has_ended_as(const Copy& copy, Result result) {
    return std::ranges::any_of(attempts_[copy.task], [&](const Attempt& attempt) {
      return attempt.hold == copy.hold && attempt.result == result;
    });
  }

  [[nodiscard]] bool may_have_lost(const std::string& key, QueueId queue) const {
    const Ledger::Hold& hold = world().ledger.hold(key);
    return world().ledger.calm_from(*hold.owner, queue) > hold.asked_at;
  }

  void check_release(const Step& step, const Move& move) {
    const Actor& owner = *world().ledger.hold(move.from->hold).owner;
    if (&owner != &step.actor && !may_have_lost(move.from->hold, move.from->queue)) {
      fail("task ", move.task, " was taken from ", describe(owner), ", which had met no fault");
    }
  }

  void check_removal(const Step& step, const Move& move) {
    const Copy& copy = *move.from;
    const Edit* edit = step.actor.as<Edit>();
    const bool is_purged =
        edit != nullptr && !edit->target && edit->chooses(copy) && copy.place != Place::held;
    const bool is_over =
        copy.place == Place::held &&
        (has_ended_as(copy, Result::done) || world().ledger.hold(copy.hold).may_be_cancelled);
    // The copy that a requeue has delivered may be done before it lets go of its own.
    const bool is_delivered = copy.place == Place::carried && requeued_by_.contains(move.task) &&
                              requeued_by_.at(move.task) == &step.actor;
    const Call* call = step.actor.as<Call>();
    const bool is_withdrawn =
        call != nullptr && copy.is_in_line() && std::ranges::count(call->push.tasks, move.task) > 0;
    if (!is_purged && !is_withdrawn && !is_over && !is_delivered &&
        step.after.copies_of(move.task).empty()) {
      fail("task ", move.task, " was lost from ", describe(&copy), " by ", describe(step.actor));
    }
  }

  void check_arrival(const Step& step, const Move& move) {
    const Copy& copy = *move.to;
    const Push* push = step.actor.pushes();
    const Edit* edit = step.actor.as<Edit>();
    const bool is_requeued = edit != nullptr && edit->target == copy.queue &&
                             edit->selection.chooses(text_of(move.task));
    const Ledger::TaskFacts facts = world().ledger.task(move.task);
    if (move.from == nullptr) {
      const bool is_pushed =
          push != nullptr && push->queue == copy.queue && pushed_.insert(move.task).second;
      if (is_requeued) requeued_by_[move.task] = &step.actor;
      if (!is_pushed && !is_requeued && !facts.may_be_doubled) {
        fail(describe(step.actor), " made another copy of task ", move.task, " in ",
             describe(&copy));
      }
    } else if (move.from->queue != copy.queue && !is_requeued && !facts.may_be_doubled) {
      fail(describe(step.actor), " moved task ", move.task, " to ", describe(&copy));
    } else if (move.enters(Place::failed) && !has_ended_as(*move.from, Result::failed) &&
               facts.recoveries < queue::most_deaths) {
      fail("task ", move.task, " became failed, although it had not used up its attempts");
    }
  }

  // A requeue that has met a fault may leave a task both in its target and in its own hold.
  [[nodiscard]] bool may_be_copied(Task task) const {
    const auto requeue = requeued_by_.find(task);
    if (requeue == requeued_by_.end()) return false;
    const Actor& actor = *requeue->second;
    return world().ledger.calm_from([&](const Trouble& trouble) {
      return trouble.actor == nullptr || trouble.actor == &actor;
    }) > actor.born;
  }

  void check_repeat(const Run& run, Task task) {
    const Ledger& ledger = world().ledger;
    for (const Attempt& earlier : attempts_[task]) {
      if (earlier.result != Result::running && earlier.result != Result::done) continue;
      // A consumer may start a task that it claimed before a fault, and lost during it.
      const bool starts_late =
          ledger.hold(run.batch->hold).made_at <= ledger.hold(earlier.hold).made_at &&
          may_have_lost(run.batch->hold, run.queue);
      if (starts_late || may_have_lost(earlier.hold, earlier.queue) ||
          ledger.hold(earlier.hold).may_be_cancelled || may_be_copied(task) ||
          ledger.task(task).may_be_doubled) {
        continue;
      }
      fail("task ", task, " repeats, although ", describe(*earlier.consumer), " had met no fault");
    }
    attempts_[task].push_back({run.consumer, run.queue, run.batch->hold});
  }

  void check_recovery(const Copy& copy) {
    const Ledger& ledger = world().ledger;
    const Ledger::Hold& hold = ledger.hold(copy.hold);
    if (hold.owner->ended == never) return;
    const Duration lease = world().scenario.lease;
    const Duration limit =
        lease + second_chance + time_to_notice + 20 * world().scenario.round_trip();
    // A renewal that was on its way may have arrived after its sender's death.
    const Time last_renewal = ledger.calm_from([&](const Trouble& trouble) {
      return trouble.kind == Mishap::link && trouble.actor == hold.owner;
    });
    for (const Actor* survivor : world().consumers) {
      const Watch& watch = *survivor->as<Watch>();
      if (!survivor->is_serving || !watch.stays() || !watch.names(copy.queue)) continue;
      // After an outage, a consumer gives the others one lease in which to renew.
      const Time outage = ledger.calm_from([&](const Trouble& trouble) {
        return trouble.kind == Mishap::outage || trouble.actor == survivor;
      });
      const Time since = std::max({hold.owner->ended, last_renewal, survivor->born, outage,
                                   ledger.calm_from(*survivor, copy.queue),
                                   ledger.queue(copy.queue).unlocked_since});
      if (world().now() - limit > since) {
        fail("task ", copy.task, " of the dead #", hold.owner->id, " is not back after ",
             format_duration(limit), ", beside ", describe(*survivor));
      }
    }
  }

  std::set<Task> pushed_;
  std::map<Task, std::vector<Attempt>> attempts_;
  std::map<Task, const Actor*> requeued_by_;
  std::map<const Actor*, int> last_chances_;
  Time next_look_{};
};

}  // namespace

std::unique_ptr<Check> check_conservation(World& world) {
  return std::make_unique<Conservation>(world);
}

}  // namespace tq::simulation
