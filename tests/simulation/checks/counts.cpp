// Every count that a command prints is true. A command that only reads takes several round trips,
// so it is held to the exact answer only if its queue stood still meanwhile.
#include "simulation/world.h"

namespace tq::simulation {
namespace {

using queue::State;

class Counts final : public Check {
 public:
  explicit Counts(World& world) : Check(world, "counts"), totals_(world.scenario.queues.size()) {}

  void on_step(const Step& step) override {
    for (const Move& move : step.moves) {
      note_totals(move);
      note_attempts(step, move);
      if (is_work_of(step.actor, move)) ++changed_by_[&step.actor];
      if (move.from == nullptr) check_length(step, *move.to);
      if (move.to != nullptr && (move.from == nullptr || move.from->queue != move.to->queue ||
                                 !move.from->is_in_line() || !move.to->is_in_line())) {
        moved_at_[move.task] = world().now();
      }
    }
  }

  // The log and $TQ_ATTEMPT give this count, and --retries depends on it.
  void on_start(const Run& run) override {
    const Ledger& ledger = world().ledger;
    if (ledger.calm_from(is_damage) > dawn) return;
    for (std::size_t i = 0; i < run.tasks.size(); ++i) {
      const Task task = run.tasks[i];
      const auto failures = failures_at_claim_.find({run.batch->hold, task});
      if (failures == failures_at_claim_.end() || ledger.task(task).may_be_cancelled ||
          ledger.task(task).may_be_doubled) {
        continue;
      }
      expect(*run.consumer, cat("failures of task ", task), run.batch->history(i).failures,
             failures->second);
    }
  }

  void on_end(const Run& run, const claims::Settlement& settlement) override {
    for (const claims::Failure& failure : settlement.failures) {
      if (failure.is_postponed) postponed_.insert({run.batch->hold, run.tasks[failure.index]});
    }
  }

  void on_report(const Actor& actor, const Report& report) override {
    if (const Push* push = actor.as<Push>()) check_push(actor, *push, report);
    if (const Edit* edit = actor.as<Edit>()) check_edit(actor, *edit, report);
    if (!report.is_complete) return;
    if (const Peek* peek = actor.as<Peek>()) check_peek(actor, *peek, report);
    if (const auto* stats = actor.as<Stats>()) check_stats(actor, stats->queue, report.counts);
  }

 private:
  struct Totals {
    std::uint64_t done = 0;
    std::uint64_t perhaps_done = 0;  // These may have been cancelled instead.
    std::uint64_t failed = 0;
    std::uint64_t retries = 0;
  };

  static bool is_damage(const Trouble& trouble) { return trouble.kind == Mishap::damage; }

  void expect(const Actor& actor, std::string_view what, std::uint64_t said,
              std::uint64_t truth) const {
    if (said != truth) fail(describe(actor), " gave ", said, " for ", what, ", and not ", truth);
  }

  // Other tasks move in the same steps, because these commands also release and recover.
  static bool is_work_of(const Actor& actor, const Move& move) {
    if (actor.as<Push>() != nullptr) return move.from == nullptr;
    const Edit* edit = actor.as<Edit>();
    if (edit == nullptr || move.leaves(Place::held)) return false;
    // Recovering a hold drops the twins behind it.
    if (move.leaves(Place::behind_twin) && edit->selection.state != State::delayed) return false;
    if (!edit->target) return move.to == nullptr;
    if (move.to == nullptr || !move.to->is_in_line()) return false;
    if (move.from == nullptr || move.from->queue != move.to->queue) return true;
    return edit->selection.state != State::waiting && !move.from->is_in_line() &&
           edit->target == edit->queue;
  }

  [[nodiscard]] bool spends_attempt(const Move& move) const {
    return move.enters(Place::retry) &&
           (move.from == nullptr || !postponed_.contains({move.from->hold, move.task}));
  }

  void note_totals(const Move& move) {
    if (!move.leaves(Place::held)) return;
    Totals& totals = totals_[move.from->queue];
    if (move.enters(Place::failed)) ++totals.failed;
    if (spends_attempt(move)) ++totals.retries;
    // A twin that is released in the same step looks like the same task.
    const bool is_certain =
        is_plain(move.task) && !world().ledger.hold(move.from->hold).may_be_cancelled;
    if (move.to == nullptr || !is_certain) ++(is_certain ? totals.done : totals.perhaps_done);
  }

  void note_attempts(const Step& step, const Move& move) {
    if (!is_plain(move.task)) return;
    if (spends_attempt(move)) ++failures_[move.task];
    const Edit* edit = step.actor.as<Edit>();
    const bool is_requeued = edit != nullptr && edit->target && is_work_of(step.actor, move);
    if (is_requeued || move.enters(Place::carried)) failures_[move.task] = 0;
    if (move.enters(Place::held)) {
      failures_at_claim_[{move.to->hold, move.task}] = failures_[move.task];
    }
  }

  void check_length(const Step& step, const Copy& pushed) const {
    const Push* push = step.actor.as<Push>();
    if (push == nullptr || !push->rules.max_length) return;
    const auto length = std::ranges::count_if(step.after.copies, [&](const Copy& copy) {
      const State state = state_of(copy);
      return copy.queue == pushed.queue && (state == State::waiting || state == State::delayed) &&
             !step.after.expired_holds.contains(copy.hold);
    });
    if (std::cmp_greater(length, *push->rules.max_length)) {
      fail(describe(step.actor), " made its queue ", length, " tasks long");
    }
  }

  void check_push(const Actor& actor, const Push& push, const Report& report) {
    const queue::PushCounts& said = report.pushed;
    const std::uint64_t pushed = changed_by_[&actor];
    if (report.is_complete) {
      expect(actor, "pushed and skipped", said.pushed + said.skipped, push.tasks.size());
    }
    // A script that meets a damaged key may fail after it has pushed.
    if (world().ledger.calm_from(is_damage) > actor.born && !report.is_complete) return;
    if (pushed < said.pushed || pushed > said.pushed + said.unknown) {
      expect(actor, "pushed", said.pushed, pushed);
    }
  }

  void check_edit(const Actor& actor, const Edit& edit, const Report& report) {
    if (report.edited > edit.selection.limit) {
      expect(actor, "its count", report.edited, edit.selection.limit);
    }
    // A purge also counts an unreadable record that it deletes.
    if (world().ledger.calm_from(is_damage) > actor.born && !edit.target &&
        report.edited == changed_by_[&actor] + 1) {
      return;
    }
    // These leave a task in its queue, so the moves do not show which tasks were meant.
    if (edit.selection.state == State::running || edit.target == edit.queue) return;
    if (report.is_complete ||
        world().ledger.calm_from([](const Trouble&) { return true; }) <= actor.born) {
      expect(actor, "its count", report.edited, changed_by_[&actor]);
    }
  }

  [[nodiscard]] State state_of(const Copy& copy) const {
    if (copy.place == Place::failed) return State::failed;
    if (copy.place == Place::held || copy.place == Place::carried) {
      return world().snapshot().expired_holds.contains(copy.hold) ? State::waiting : State::running;
    }
    return copy.due > world().now() ? State::delayed : State::waiting;
  }

  [[nodiscard]] bool has_stood_still(QueueId queue, Time since) const {
    const Snapshot& snapshot = world().snapshot();
    return world().ledger.queue(queue).changed_at < since && snapshot.next_expiry > world().now() &&
           world().ledger.calm_from(is_damage) <= since &&
           std::ranges::none_of(snapshot.copies, [&](const Copy& copy) {
             return copy.queue == queue && copy.due >= since && copy.due <= world().now();
           });
  }

  void check_peek(const Actor& actor, const Peek& peek, const Report& report) {
    std::uint64_t selected = 0;
    for (const Copy& copy : world().snapshot().copies) {
      if (copy.queue != peek.queue || state_of(copy) != peek.selection.state ||
          !peek.selection.chooses(text_of(copy.task))) {
        continue;
      }
      ++selected;
      const bool has_stayed = moved_at_[copy.task] < actor.born && copy.place != Place::held &&
                              copy.place != Place::carried &&
                              (copy.due < actor.born || copy.due > world().now());
      if (has_stayed && report.peeked.size() < peek.selection.limit &&
          std::ranges::count(report.peeked, copy.task) == 0) {
        fail(describe(actor), " missed task ", copy.task, " in ", describe(&copy));
      }
    }
    if (has_stood_still(peek.queue, actor.born)) {
      expect(actor, "its tasks", report.peeked.size(), std::min(selected, peek.selection.limit));
    }
  }

  void check_stats(const Actor& actor, QueueId queue, const queue::Counts& said) {
    if (!has_stood_still(queue, actor.born)) return;
    for (const State state : {State::waiting, State::running, State::delayed, State::failed}) {
      const auto truth = std::ranges::count_if(world().snapshot().copies, [&](const Copy& copy) {
        return copy.queue == queue && state_of(copy) == state;
      });
      expect(actor, name_of(state), said.in_state(state), static_cast<std::uint64_t>(truth));
    }
    if (world().ledger.calm_from(is_damage) > dawn) return;
    const Totals& totals = totals_[queue];
    expect(actor, "done", said.done_total,
           std::clamp(said.done_total, totals.done, totals.done + totals.perhaps_done));
    expect(actor, "failed in all", said.failed_total, totals.failed);
    expect(actor, "retries", said.retries_total, totals.retries);
  }

  std::vector<Totals> totals_;
  std::map<const Actor*, std::uint64_t> changed_by_;
  std::map<Task, Time> moved_at_;
  std::set<std::pair<std::string, Task>> postponed_;
  std::map<Task, std::uint64_t> failures_;
  std::map<std::pair<std::string, Task>, std::uint64_t> failures_at_claim_;
};

}  // namespace

std::unique_ptr<Check> check_counts(World& world) { return std::make_unique<Counts>(world); }

}  // namespace tq::simulation
