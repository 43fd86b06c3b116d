// --unique neither doubles a task nor drops work: each push that succeeds is followed by a start.
#include "simulation/world.h"

namespace tq::simulation {
namespace {

class Uniqueness final : public Check {
 public:
  explicit Uniqueness(World& world) : Check(world, "uniqueness") {}

  void on_step(const Step& step) override {
    for (const Move& move : step.moves) {
      if (!is_unique(move.task)) continue;
      Twins& twins = twins_[move.task];
      note_interference(step, move, twins);
      if (step.after.copies_of(move.task).empty()) {
        check_work(move.task, twins);
        twins.may_be_doubled = false;
      } else if (!twins.may_be_doubled && !world().ledger.task(move.task).may_be_doubled) {
        check_doubles(step, move.task);
      }
    }
  }

  void on_start(const Run& run) override {
    for (const Task task : run.tasks) {
      if (is_unique(task)) twins_[task].answered_at = world().now();
    }
  }

  void on_report(const Actor& actor, const Report& report) override {
    const Push* push = actor.as<Push>();
    if (push == nullptr || !push->rules.unique || !report.is_complete) return;
    for (const Task task : push->tasks) {
      Twins& twins = twins_[task];
      twins.asked_at = std::max(twins.asked_at, actor.born);
      if (world().snapshot().copies_of(task).empty()) check_work(task, twins);
    }
  }

  void on_finish() override {
    for (const auto& [task, twins] : twins_) check_work(task, twins);
  }

 private:
  struct Twins {
    Time asked_at{};     // When the last push that succeeded began.
    Time answered_at{};  // When one last started, or was taken away on purpose.
    bool may_be_doubled = false;
  };

  // A requeue does not look for twins, and what an operator removes need not run.
  void note_interference(const Step& step, const Move& move, Twins& twins) const {
    const Edit* edit = step.actor.as<Edit>();
    const bool is_chosen = edit != nullptr && edit->selection.chooses(text_of(move.task));
    if (is_chosen && edit->target) twins.may_be_doubled = true;
    const bool is_removed =
        move.from != nullptr && (move.to == nullptr || move.to->queue != move.from->queue);
    const bool is_cancelled = is_removed && move.leaves(Place::held) &&
                              world().ledger.hold(move.from->hold).may_be_cancelled;
    if (is_chosen && is_removed) twins.answered_at = world().now();
    // A push that came after the cancellation must still run.
    if (is_cancelled) {
      twins.answered_at =
          std::max(twins.answered_at, world().ledger.hold(move.from->hold).cancelled_by);
    }
  }

  void check_work(Task task, const Twins& twins) const {
    if (twins.answered_at < twins.asked_at) {
      fail("task ", task, " was pushed at ", format_seconds(twins.asked_at - dawn),
           " s, and will never start");
    }
  }

  void check_doubles(const Step& step, Task task) const {
    std::map<QueueId, std::vector<const Copy*>> to_run;
    std::map<QueueId, std::vector<const Copy*>> runnable;
    for (const Copy& copy : step.after.copies_of(task)) {
      if (copy.place == Place::failed) continue;
      const bool is_held = copy.place == Place::held;
      if (!is_held) to_run[copy.queue].push_back(&copy);
      if (copy.place != Place::behind_twin) runnable[copy.queue].push_back(&copy);
    }
    for (const auto* by_queue : {&to_run, &runnable}) {
      for (const auto& [queue, copies] : *by_queue) {
        if (copies.size() > 1) {
          fail("task ", task, " is in ", describe(copies[0]), " and in ", describe(copies[1]));
        }
      }
    }
  }

  std::map<Task, Twins> twins_;
};

}  // namespace

std::unique_ptr<Check> check_uniqueness(World& world) {
  return std::make_unique<Uniqueness>(world);
}

}  // namespace tq::simulation
