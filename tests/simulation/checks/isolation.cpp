// Trouble in one queue's keys, or on one node, stops no other queue.
#include "simulation/checks/neglect.h"

namespace tq::simulation {
namespace {

// A consumer waits a second for a silent node, and another if its connection is then lost.
constexpr Duration longest_hold_up = 2500ms;

class Isolation final : public Check {
 public:
  explicit Isolation(World& world) : Check(world, "isolation") {}

  void on_time() override {
    const Time overdue = world().now() - longest_hold_up - 20 * world().scenario.round_trip();
    for (const Actor* consumer : world().consumers) {
      for (const QueueId queue : consumer->as<Watch>()->queues) {
        const Neglect neglect = neglect_since(world(), *consumer, queue);
        if (std::min(neglect.of_waiting_task, neglect.of_due_task) >= overdue) continue;
        const auto is_here = [&](const Trouble& trouble) { return trouble.strikes(queue); };
        if (world().ledger.calm_from(is_here) < overdue &&
            world().ledger.calm_from(std::not_fn(is_here)) > overdue) {
          fail(describe(*consumer), " does not serve q", queue,
               " while another queue is in trouble");
        }
      }
    }
  }

  // A consumer ends by itself only if every one of its queues is refused.
  void on_report(const Actor& actor, const Report& report) override {
    const auto* watch = actor.as<Watch>();
    if (watch == nullptr || !watch->stays() || watch->terms.drains || actor.is_signalled ||
        !report.is_complete) {
      return;
    }
    for (const QueueId queue : watch->queues) {
      if (world().ledger.calm_from(actor, queue) <= actor.born) {
        fail(describe(actor), " gave up, although nothing was wrong with q", queue);
      }
    }
  }
};

}  // namespace

std::unique_ptr<Check> check_isolation(World& world) { return std::make_unique<Isolation>(world); }

}  // namespace tq::simulation
