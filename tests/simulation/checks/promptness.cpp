// No job stays free while a task that it may take waits, and no consumer leaves such a task behind.
#include "simulation/checks/neglect.h"

namespace tq::simulation {
namespace {

constexpr int round_trips_to_start = 10;
constexpr Duration timer_slack = 5ms;
constexpr Duration time_to_notice_due_task = 100ms;

class Promptness final : public Check {
 public:
  explicit Promptness(World& world) : Check(world, "promptness") {}

  void on_time() override {
    const Time overdue =
        world().now() - round_trips_to_start * world().scenario.round_trip() - timer_slack;
    for (const Actor* consumer : world().consumers) {
      for (const QueueId queue : consumer->as<Watch>()->queues) {
        const Neglect neglect = neglect_since(world(), *consumer, queue);
        const bool is_waiting = neglect.of_waiting_task < overdue;
        if (!is_waiting && neglect.of_due_task >= overdue - time_to_notice_due_task) continue;
        // Any fault may have swallowed a wake-up. What must go on even then is `isolation`.
        const Time calm = world().ledger.calm_from([](const Trouble&) { return true; });
        if (calm >= overdue - time_to_notice_due_task) return;
        fail(describe(*consumer), " has a free job, while a ", is_waiting ? "" : "due ",
             "task waits in q", queue);
      }
    }
  }

  void on_start(const Run& run) override {
    last_claim_[run.consumer] = world().ledger.hold(run.batch->hold).asked_at;
  }

  void on_report(const Actor& actor, const Report& report) override {
    if (!report.found_nothing) return;
    const Time since = std::max(actor.born, last_claim_[&actor]);
    for (const QueueId queue : actor.as<Watch>()->queues) {
      if (world().ledger.least_supply(queue, since).with_retries > 0) {
        fail(describe(actor), " found nothing, although q", queue, " had tasks all along");
      }
    }
  }

 private:
  std::map<const Actor*, Time> last_claim_;
};

}  // namespace

std::unique_ptr<Check> check_promptness(World& world) {
  return std::make_unique<Promptness>(world);
}

}  // namespace tq::simulation
