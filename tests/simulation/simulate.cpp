#include "simulation/simulate.h"

#include <future>
#include <numeric>

#include "simulation/faults.h"
#include "simulation/programs.h"
#include "simulation/system.h"

namespace tq::simulation {
namespace {

constexpr std::size_t backlog = 240;

// Each step reads every task, so nothing is pushed while the server has this many.
constexpr std::size_t most_tasks = 80;

// This is enough for the longest fault, a lease, and the slowest consumer's last jobs.
constexpr Duration time_to_finish = 3min;

class Simulation {
 public:
  Simulation(Store& store, const Options& options)
      : world_(store, options),
        network_(world_),
        system_(world_, network_),
        steps_(options.steps) {}
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  ~Simulation() {
    for (Actor& actor : world_.actors) actor.kill();
  }

  Verdict run() {
    begin();
    run_until([&] { return world_.steps() >= steps_; });
    wind_down();
    const Time deadline = world_.now() + time_to_finish;
    run_until([&] { return world_.now() >= deadline || is_finished(); });
    world_.tell(&Check::on_finish);
    return {world_.violation(), world_.steps(), world_.digest()};
  }

 private:
  void run_until(const std::function<bool()>& is_over) {
    while (!world_.violation() && !is_over()) {
      const std::function<void()> event = world_.scheduler.advance();
      world_.tell(&Check::on_time);
      event();
    }
  }

  void repeat(Duration longest_pause, std::function<void()> action) {
    world_.scheduler.after(world_.dice.up_to(longest_pause),
                           [this, longest_pause, action = std::move(action)] {
                             if (world_.is_winding_down) return;
                             action();
                             repeat(longest_pause, action);
                           });
  }

  void begin() {
    const Scenario& scenario = world_.scenario;
    Dice& dice = world_.dice;
    for (QueueId id = 0; id < scenario.queues.size() && scenario.has(Feature::backlog); ++id) {
      Push push{id};
      push.tasks.resize(backlog / scenario.queues.size());
      for (Task& task : push.tasks) task = next_task_++;
      launch(world_, push);
    }
    repeat(500ms, [&] {
      if (world_.consumers.size() < scenario.consumers) launch(world_, scenario.choose_watch(dice));
    });
    repeat(scenario.pace, [&] {
      if (count_unfinished() > most_tasks) return;
      const bool calls = scenario.has(Feature::calls) && !dice.one_in(3);
      threaten(world_, launch(world_, calls ? scenario.choose_call(dice, next_task_)
                                            : scenario.choose_push(dice, next_task_)));
    });
    repeat(4 * scenario.pace,
           [&] { threaten(world_, launch(world_, scenario.choose_operation(dice))); });
    // Without this, failed tasks would pile up and slow every step.
    repeat(20s, [&] {
      launch(world_, Edit{dice.below(scenario.queues.size()), {.state = queue::State::failed}});
    });
    if (scenario.has(Feature::signals)) {
      repeat(20 * scenario.pace, [&] {
        if (!world_.consumers.empty()) send_signal(world_, *dice.one_of(world_.consumers));
      });
    }
    if (!scenario.mishaps.empty()) {
      repeat(scenario.pace * dice.one_of({5, 30}), [&] { inject_fault(world_, network_); });
    }
  }

  void wind_down() {
    world_.is_winding_down = true;
    world_.trace("winding down");
    for (Actor& actor : world_.actors) actor.link_fault.reset();
    tidy();
  }

  // A command may still fail because of the last faults, so this goes on until the end.
  void tidy() {
    Watch watch{.queues = std::vector<QueueId>(world_.scenario.queues.size()), .jobs = 8};
    std::iota(watch.queues.begin(), watch.queues.end(), 0);
    watch.terms = {claims::LeaseTerms::Role::consumer, queue::Use::run, world_.scenario.lease};
    if (last_consumer_ == nullptr || !last_consumer_->is_alive()) {
      last_consumer_ = &launch(world_, watch);
    }
    for (const QueueId id : watch.queues) {
      if (world_.snapshot().queues[id].is_paused) launch(world_, Pause{id, false});
    }
    world_.scheduler.after(2s, [this] { tidy(); });
  }

  [[nodiscard]] std::size_t count_unfinished() const {
    return static_cast<std::size_t>(std::ranges::count_if(
        world_.snapshot().copies, [](const Copy& copy) { return copy.place != Place::failed; }));
  }

  // A late request may still arrive after its sender has gone.
  [[nodiscard]] bool is_finished() const {
    const auto is_link = [](const Trouble& trouble) { return trouble.kind == Mishap::link; };
    return count_unfinished() == 0 && world_.now() >= world_.ledger.calm_from(is_link) &&
           std::ranges::none_of(world_.actors, [](const Actor& actor) {
             return actor.is_alive() && actor.as<Watch>() == nullptr;
           });
  }

  World world_;
  Network network_;
  System system_;
  std::size_t steps_;
  Task next_task_ = first_plain_task;
  const Actor* last_consumer_ = nullptr;
};

}  // namespace

// tq seeds its jitter from the clock once in each thread, so each run gets a new thread.
Verdict simulate(Store& store, const Options& options) {
  return std::async(std::launch::async, [&] { return Simulation(store, options).run(); }).get();
}

}  // namespace tq::simulation
