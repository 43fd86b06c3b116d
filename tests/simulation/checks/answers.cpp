// Each caller gets one result for each task, and never a false one.
#include <algorithm>

#include "simulation/world.h"

namespace tq::simulation {
namespace {

using calls::Outcome;

constexpr Duration time_to_notice_loss = 15s;

class Answers final : public Check {
 public:
  explicit Answers(World& world) : Check(world, "answers"), queues_(world.scenario.queues.size()) {}

  void on_step(const Step& step) override {
    for (const Move& move : step.moves) {
      if (step.actor.as<Call>() != nullptr) {
        callers_[&step.actor].copies[move.task] +=
            (move.to != nullptr ? 1 : 0) - (move.from != nullptr ? 1 : 0);
      }
      note_removal(step, move);
      note_third_death(step, move);
    }
    std::set<std::string_view> holds;
    for (const Copy& copy : step.after.copies) holds.insert(copy.hold);
    // An attempt counts once its own consumer has ended its hold.
    std::erase_if(unconfirmed_, [&](const Ending& ending) {
      if (holds.contains(ending.hold)) return false;
      if (world().ledger.hold(ending.hold).owner == &step.actor) confirm(ending);
      return true;
    });
    note_queues(step);
  }

  void on_end(const Run& run, const claims::Settlement& settlement) override {
    for (std::size_t i = 0; i < settlement.handled; ++i) {
      const auto failure = std::ranges::find(settlement.failures, i, &claims::Failure::index);
      const bool has_failed = failure != settlement.failures.end();
      if (has_failed && failure->retry_in) continue;
      unconfirmed_.push_back({run.queue, run.tasks[i], run.batch->hold,
                              has_failed ? Outcome::failed : Outcome::done, run.output(i)});
    }
  }

  void on_sent(const Run& run, std::size_t index) override { sent_.insert(run.output(index)); }

  void on_result(const Actor& actor, const calls::Result& result) override {
    const Push& push = *actor.pushes();
    Progress& progress = callers_[&actor];
    const Task task = push.tasks.at(progress.results.size());
    progress.results.push_back(result.outcome);
    if (result.task.read() != text_of(task)) fail(describe(actor), " got its results out of order");
    if (has_met_damage(push.queue)) return;
    if (result.outcome == Outcome::done || result.outcome == Outcome::failed) {
      check_answer(actor, task, result);
    } else if (result.outcome == Outcome::gone && !removed_.contains({push.queue, task})) {
      fail(describe(actor), " has no outcome for task ", task, ", which nobody removed");
    } else if (result.outcome == Outcome::unknown && !has_met_fault(actor) &&
               queues_[push.queue].was_disordered_until < actor.born) {
      fail(describe(actor), " could not withdraw task ", task);
    }
  }

  void on_report(const Actor& actor, const Report& report) override {
    const Call* call = actor.as<Call>();
    if (call == nullptr) return;
    const Progress& progress = callers_[&actor];
    if (progress.results.size() != report.given) {
      fail(describe(actor), " got ", counted(progress.results.size(), "result"));
    }
    if (!report.is_complete && !has_met_fault(actor)) fail(describe(actor), " gave up");
    if (!has_met_damage(call->push.queue)) check_withdrawals(actor, report, progress);
  }

  void on_time() override {
    for (const auto& [actor, progress] : callers_) {
      const QueueId queue = actor->pushes()->queue;
      const Time overdue = world().now() - time_to_notice_loss;
      if (actor->ended == never &&
          std::max(actor->born, queues_[queue].had_tasks_until) < overdue &&
          world().ledger.calm_from(*actor, queue) < overdue) {
        fail(describe(*actor), " still waits, although its queue is empty");
      }
    }
    std::erase_if(callers_, [](const auto& caller) { return caller.first->ended != never; });
  }

 private:
  // How an attempt ended that was the task's last.
  struct Ending {
    QueueId queue;
    Task task;
    std::string hold;
    Outcome outcome;
    std::string output;
  };

  struct Progress {
    std::map<Task, int> copies;  // What the caller has pushed, less what it has withdrawn.
    std::vector<Outcome> results;
  };

  struct ById {
    bool operator()(const Actor* left, const Actor* right) const { return left->id < right->id; }
  };

  struct QueueFacts {
    Time had_tasks_until{};
    Time was_disordered_until{};  // An operator's command had waiting tasks outside the list.
  };

  [[nodiscard]] bool has_met_damage(QueueId queue) const {
    return world().ledger.calm_from([&](const Trouble& trouble) {
      return trouble.kind == Mishap::damage && trouble.strikes(queue);
    }) > dawn;
  }

  [[nodiscard]] bool has_met_fault(const Actor& actor) const {
    return world().ledger.calm_from([&](const Trouble& trouble) {
      return trouble.actor == nullptr || trouble.actor == &actor;
    }) > actor.born;
  }

  void confirm(const Ending& ending) {
    endings_[{ending.queue, ending.task}].emplace(world().ledger.hold(ending.hold).made_at, ending);
  }

  void note_queues(const Step& step) {
    for (QueueId id = 0; id < queues_.size(); ++id) {
      const auto has = [&](const auto& is_in_place) {
        return std::ranges::any_of(step.after.copies, [&](const Copy& copy) {
          return copy.queue == id && is_in_place(copy.place);
        });
      };
      const auto track = [&](Time& until, bool holds) {
        until = holds ? never : std::min(until, world().now());
      };
      const bool is_locked = step.after.queues[id].is_locked;
      track(queues_[id].had_tasks_until,
            is_locked || has([](Place place) { return place != Place::failed; }));
      track(queues_[id].was_disordered_until,
            is_locked ||
                has([](Place place) { return place == Place::aside || place == Place::carried; }));
    }
  }

  void note_removal(const Step& step, const Move& move) {
    if (move.from == nullptr || move.leaves(Place::failed)) return;
    const Edit* edit = step.actor.as<Edit>();
    const bool has_left = move.to == nullptr || move.to->queue != move.from->queue;
    const bool is_edited = edit != nullptr && edit->target != edit->queue && has_left;
    if (is_edited ||
        (move.leaves(Place::held) && world().ledger.hold(move.from->hold).may_be_purged)) {
      removed_.insert({move.from->queue, move.task});
    }
  }

  void note_third_death(const Step& step, const Move& move) {
    if (move.enters(Place::failed) && move.leaves(Place::held) &&
        world().ledger.hold(move.from->hold).owner != &step.actor) {
      confirm({move.to->queue, move.task, move.from->hold, Outcome::failed, ""});
    }
  }

  // The answer must be that of an attempt that began after the call, and that nobody else has had.
  void check_answer(const Actor& actor, Task task, const calls::Result& result) {
    std::string output;
    for (const os::Shelf::Piece& piece : result.output) output += piece.read();
    auto& endings = endings_[{actor.pushes()->queue, task}];
    const auto match =
        std::find_if(endings.lower_bound(actor.born), endings.end(), [&](const auto& entry) {
          const Ending& ending = entry.second;
          const bool is_sent = sent_.contains(ending.output) || ending.output.empty();
          return ending.outcome == result.outcome &&
                 is_sent == (result.fate == queue::Fate::sent) &&
                 output == (is_sent ? ending.output : "");
        });
    if (match == endings.end()) {
      fail(describe(actor), " got a false answer for task ", task);
    } else {
      endings.erase(match);
    }
  }

  void check_withdrawals(const Actor& actor, const Report& report, const Progress& progress) const {
    const Call& call = *actor.as<Call>();
    const bool may_stop = actor.is_signalled || !report.is_complete ||
                          (call.timeout && world().now() >= actor.born + *call.timeout);
    std::map<Task, int> excess = progress.copies;
    std::map<Task, int> unknown;
    for (std::size_t i = 0; i < progress.results.size(); ++i) {
      const Outcome outcome = progress.results[i];
      if (outcome != Outcome::withdrawn) --excess[call.push.tasks[i]];
      if (outcome == Outcome::unknown) ++unknown[call.push.tasks[i]];
      if (!may_stop && outcome > Outcome::failed && outcome != Outcome::gone) {
        fail(describe(actor), " stopped waiting for task ", call.push.tasks[i]);
      }
    }
    for (const auto& [task, copies] : excess) {
      if (copies > 0 || -copies > unknown[task]) {
        fail(describe(actor), " left ", copies, " more of task ", task, " than it says");
      }
    }
  }

  std::vector<QueueFacts> queues_;
  std::map<const Actor*, Progress, ById> callers_;
  std::vector<Ending> unconfirmed_;
  std::map<std::pair<QueueId, Task>, std::multimap<Time, Ending>>
      endings_;  // By their claims' times.
  std::set<std::string> sent_;
  std::set<std::pair<QueueId, Task>> removed_;
};

}  // namespace

std::unique_ptr<Check> check_answers(World& world) { return std::make_unique<Answers>(world); }

}  // namespace tq::simulation
