// --rate is neither exceeded nor wasted, and --weights holds, however far away each node is.
#include <numeric>

#include "simulation/world.h"

namespace tq::simulation {
namespace {

constexpr Duration timer_slack = 5ms;

// Waste is judged over this many starts at the least.
constexpr Duration::rep fewest_starts_judged = 60;

class Shares final : public Check {
 public:
  explicit Shares(World& world)
      : Check(world, "shares"), earliest_(world.scenario.queues.size(), dawn) {}

  void on_start(const Run& run) override {
    const Watch& watch = *run.consumer->as<Watch>();
    if (watch.has_rate()) check_excess(run, watch);
    if (!watch.weights.empty()) check_weights(run, watch);
  }

  void on_time() override {
    if (!world().scenario.has(Feature::rate)) return;
    const Duration interval = world().scenario.interval;
    if (world().scenario.has(Feature::max_running) || !could_use_whole_rate()) {
      hungry_since_ = never;
      return;
    }
    if (hungry_since_ == never) {
      hungry_since_ = world().now();
      starts_ = 0;
    }
    const auto allowed =
        (world().now() - hungry_since_ - 4 * world().scenario.round_trip()) / interval - 1;
    if (allowed >= fewest_starts_judged && 100 * starts_ < 95 * allowed) {
      fail("only ", starts_, " tasks started while the rate allowed ", allowed);
    }
  }

 private:
  struct Stretch {
    Time since = never;
    std::map<QueueId, std::uint64_t> served{};
  };

  [[nodiscard]] bool is_calm(Time since) const {
    return world().ledger.calm_from([](const Trouble&) { return true; }) <= since;
  }

  // The queue has had more tasks than the consumer could claim at once.
  [[nodiscard]] bool has_backlog(const Watch& watch, QueueId queue, Time since) const {
    return world().ledger.least_supply(queue, since).fresh >
               watch.jobs * watch.batch + watch.prefetch &&
           world().ledger.queue(queue).had_suspect_until < since;
  }

  // `earliest_` is when a perfect spacing would allow the next start, given all the starts so far.
  void check_excess(const Run& run, const Watch& watch) {
    starts_ += std::ssize(run.tasks);
    // A fault can hold up a start that was granted in good time.
    const Time asked_at = world().ledger.hold(run.batch->hold).asked_at;
    if (std::ranges::any_of(watch.queues, [&](QueueId queue) {
          return world().ledger.calm_from(*run.consumer, queue) > asked_at;
        })) {
      return;
    }
    // A start may be used for two round trips after its time. Its grant and its claim take two
    // more.
    // Across slots, a grant takes twice as long, and so do the times that depend on it.
    const int round_trips = world().scenario.topology == Topology::standalone ? 4 : 8;
    const Duration slack = round_trips * world().scenario.round_trip() + timer_slack;
    for (const QueueId queue : watch.queues) {
      Time& earliest = earliest_[queue];
      earliest = std::max(earliest, world().now()) + std::ssize(run.tasks) * watch.terms.interval;
      const Duration early = earliest - watch.terms.interval - world().now();
      if (early > slack) {
        fail(describe(*run.consumer), " started a task ", format_duration(early),
             " too early for the rate of q", queue);
      }
    }
  }

  // Consumers that name different queues share the rate in ways that nothing promises.
  [[nodiscard]] bool could_use_whole_rate() const {
    const Scenario& scenario = world().scenario;
    const auto jobs_needed =
        static_cast<std::size_t>(1 + 3 * scenario.round_trip() / scenario.interval);
    bool is_hungry = false;
    for (const Actor* consumer : world().consumers) {
      const Watch& watch = *consumer->as<Watch>();
      if (!watch.has_rate()) continue;
      if (!consumer->is_serving || watch.queues.size() < scenario.queues.size()) return false;
      is_hungry = is_hungry || (consumer->free_jobs >= jobs_needed &&
                                std::ranges::any_of(watch.queues, [&](QueueId queue) {
                                  return has_backlog(watch, queue, world().now());
                                }));
    }
    return is_hungry && is_calm(world().now());
  }

  void check_weights(const Run& run, const Watch& watch) {
    Stretch& stretch = stretches_[run.consumer];
    const Time since = std::min(stretch.since, world().ledger.hold(run.batch->hold).asked_at);
    if (!is_calm(since) || !std::ranges::all_of(watch.queues, [&](QueueId queue) {
          return has_backlog(watch, queue, since);
        })) {
      stretch = {};
      return;
    }
    stretch.since = since;
    stretch.served[run.queue] += run.tasks.size();
    std::uint64_t total = 0;
    for (const auto& [queue, tasks] : stretch.served) total += tasks;
    const std::uint64_t weights = std::reduce(watch.weights.begin(), watch.weights.end());
    // The claims that were on their way at either end of the stretch may belong to any queue.
    const std::uint64_t tolerance =
        (watch.jobs + watch.queues.size()) * watch.batch + watch.prefetch + 1;
    for (std::size_t i = 0; i < watch.queues.size(); ++i) {
      const std::uint64_t served = stretch.served[watch.queues[i]];
      const std::uint64_t share = total * watch.weights[i] / weights;
      if (std::max(served, share) - std::min(served, share) > tolerance) {
        fail(describe(*run.consumer), " took ", served, " of ", total, " tasks from q",
             watch.queues[i]);
      }
    }
  }

  std::vector<Time> earliest_;
  Time hungry_since_ = never;
  std::int64_t starts_ = 0;
  std::map<const Actor*, Stretch> stretches_;
};

}  // namespace

std::unique_ptr<Check> check_shares(World& world) { return std::make_unique<Shares>(world); }

}  // namespace tq::simulation
