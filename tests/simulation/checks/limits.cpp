// --max-running is neither exceeded nor wasted, and a pause ends when it should.
#include "simulation/checks/neglect.h"

namespace tq::simulation {
namespace {

constexpr int round_trips_to_start = 10;
constexpr Duration timer_slack = 5ms;

class Limits final : public Check {
 public:
  explicit Limits(World& world)
      : Check(world, "limits"), paused_until_(world.scenario.queues.size()) {}

  void on_step(const Step& step) override {
    check_pauses(step);
    const auto* watch = step.actor.as<Watch>();
    const bool has_claimed =
        std::ranges::any_of(step.moves, [](const Move& move) { return move.enters(Place::held); });
    if (watch == nullptr || !watch->terms.max_running || !has_claimed) return;
    if (const std::size_t holds = step.after.holds_in(watch->queues);
        holds > *watch->terms.max_running) {
      fail(describe(step.actor), " made its queues have ", counted(holds, "hold"));
    }
  }

  // Only a fault that strikes this consumer or the server excuses it. Another's death does not.
  void on_time() override {
    const Time overdue =
        world().now() - round_trips_to_start * world().scenario.round_trip() - timer_slack;
    for (const Actor* consumer : world().consumers) {
      if (!consumer->as<Watch>()->terms.max_running) continue;
      for (const QueueId queue : consumer->as<Watch>()->queues) {
        // A task that came during a fault may have woken only the consumer that it struck.
        const Time since = neglect_since(world(), *consumer, queue).of_waiting_task;
        if (since >= overdue || since != consumer->crowded_until ||
            world().ledger.queue(queue).stocked_since > since - aftermath - 1s) {
          continue;
        }
        const Time calm = world().ledger.calm_from([&](const Trouble& trouble) {
          return trouble.actor == nullptr || trouble.actor == consumer;
        });
        if (calm < since) {
          fail(describe(*consumer), " leaves a place free, while a task waits in q", queue);
        }
      }
    }
  }

 private:
  void check_pauses(const Step& step) {
    const Time now = world().now();
    const auto* pause = step.actor.as<Pause>();
    if (pause != nullptr && step.has_succeeded) {
      Time& until = paused_until_[pause->queue];
      until =
          !pause->pauses ? Time{} : std::max(until, pause->length ? now + *pause->length : never);
    }
    for (QueueId id = 0; id < paused_until_.size(); ++id) {
      // The server lets keys expire by the millisecond.
      if (step.after.queues[id].is_paused ? now - 2ms > paused_until_[id]
                                          : now + 2ms < paused_until_[id]) {
        fail("the pause of q", id, " does not end when it should");
      }
    }
  }

  std::vector<Time> paused_until_;
};

}  // namespace

std::unique_ptr<Check> check_limits(World& world) { return std::make_unique<Limits>(world); }

}  // namespace tq::simulation
