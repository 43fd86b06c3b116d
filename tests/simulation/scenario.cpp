#include "simulation/scenario.h"

namespace tq::simulation {
namespace {

using queue::End;
using queue::State;

constexpr Task unique_tasks_in_queue = 3;
constexpr Task shared_tasks_in_queue = 2;

Rewrite limit(std::string_view name, std::size_t value) {
  return {cat("local ", name, "=\\d+\n"), cat("local ", name, "=", value, "\n")};
}

queue::Selection choose_selection(Dice& dice) {
  return {.state = dice.one_of({State::waiting, State::waiting, State::delayed, State::failed}),
          .match = dice.one_of({"", "a", "a", "b"}),
          .limit = dice.one_in(3) ? 1 + dice.below(5) : queue::unlimited};
}

}  // namespace

Scenario::Scenario(Dice& dice, const std::optional<Focus>& focus)
    : topology(dice.one_of({Topology::standalone, Topology::standalone, Topology::proxy,
                            Topology::cluster, Topology::cluster})),
      consumers(dice.one_of<std::size_t>({1, 1, 2, 3, 5})),
      lease(dice.one_of<Duration>({1s, 3s, 15s})),
      interval(dice.one_of<Duration>({10ms, 25ms, 200ms})),
      longest_job(dice.one_of<Duration>({1ms, 20ms, 300ms, 3s})),
      max_running(1 + dice.below(5)),
      pace(dice.one_of<Duration>({50ms, 400ms, 2s})) {
  distances.resize(topology == Topology::cluster ? 3 : 1);
  for (Duration& distance : distances) distance = dice.one_of<Duration>({200us, 2ms, 20ms});
  // In a cluster, each of these tags is on another node.
  for (std::size_t count = 1 + dice.below(4); queues.size() < count;) {
    queues.emplace_back(cat(dice.one_of({"{a}", "{b}", "{c}"}), "q", queues.size()));
  }
  const std::size_t rarity = 2 + dice.below(3);
  for (int i = 0; i < static_cast<int>(Feature::count); ++i) {
    if (dice.one_in(rarity)) features.insert(static_cast<Feature>(i));
  }
  const bool is_calm = dice.one_in(2);
  for (int i = 0; i < static_cast<int>(Mishap::count) && !is_calm; ++i) {
    if (dice.one_in(rarity)) mishaps.push_back(static_cast<Mishap>(i));
  }
  if (focus) {
    features = focus->features;
    mishaps = focus->mishaps;
  }
  if (!dice.one_in(3)) {
    limits = {limit("MOST_PUT_BACK", 2 + dice.below(6)), limit("TASKS_PER_STEP", 2 + dice.below(6)),
              limit("MOST_RELEASED", 2 + dice.below(6)),
              limit("FEWEST_FOR_SORT", 2 + dice.below(4)),
              limit("MOST_BYTES", 60 + dice.below(400))};
  }
}

std::string Scenario::describe() const {
  static constexpr std::array topologies{"standalone", "proxy", "cluster"};
  std::string text = cat(topologies.at(static_cast<std::size_t>(topology)), ", ",
                         counted(mishaps.size(), "kind"), " of fault,");
  for (const queue::Queue& queue : queues) {
    text += cat(" ", queue.name(), " at ", distances[node_of(queue.slot())] / 1us, "us");
  }
  for (const Rewrite& each : limits) {
    text += cat(", ", each.replacement.substr(0, each.replacement.size() - 1));
  }
  return text;
}

Watch Scenario::choose_watch(Dice& dice) const {
  Watch watch;
  const bool names_all = !dice.one_in(3);
  for (QueueId id = 0; id < queues.size(); ++id) {
    if (names_all || dice.one_in(2)) watch.queues.push_back(id);
  }
  if (watch.queues.empty()) watch.queues.push_back(dice.below(queues.size()));
  if (dice.one_in(4)) std::ranges::reverse(watch.queues);
  if (has(Feature::weights) && !dice.one_in(4)) {
    watch.weights.resize(watch.queues.size());
    for (std::uint64_t& weight : watch.weights) weight = 1 + dice.below(5);
  }
  watch.terms.role = claims::LeaseTerms::Role::consumer;
  watch.terms.use = queue::Use::run;
  watch.terms.lease = lease;
  watch.jobs = dice.one_of<std::size_t>({1, 1, 2, 4, 12});
  watch.longest_job = longest_job;
  watch.has_failing_jobs = has(Feature::failing_jobs);
  watch.retries = dice.below(4);
  watch.replies = has(Feature::calls) && !dice.one_in(4);
  watch.retries_last = has(Feature::retries_last) && dice.one_in(2);
  if (has(Feature::batches) && !dice.one_in(3)) watch.batch = 2 + dice.below(9);
  if (has(Feature::rate)) watch.terms.interval = interval;
  const bool is_in_one_slot =
      topology == Topology::standalone || std::ranges::all_of(watch.queues, [&](QueueId id) {
        return queues[id].slot() == queues[watch.queues[0]].slot();
      });
  if (has(Feature::max_running) && is_in_one_slot && !dice.one_in(8)) {
    watch.terms.max_running = max_running;
  }
  if (has(Feature::visitors) && dice.one_in(3)) {
    watch.terms.drains = true;
  } else if (has(Feature::visitors) && dice.one_in(3)) {
    watch.terms = {.lease = lease};
    watch.jobs = 1;
    watch.prefetch = dice.below(3) * watch.batch;
    watch.has_failing_jobs = watch.retries_last = watch.replies = false;
  }
  return watch;
}

Push Scenario::choose_push(Dice& dice, Task& next_task) const {
  Push push{.queue = dice.below(queues.size())};
  queue::PushRules& rules = push.rules;
  if (has(Feature::delay) && dice.one_in(3)) {
    rules.delay = dice.up_to(dice.one_of<Duration>({50ms, 3s}));
  } else if (has(Feature::front) && dice.one_in(3)) {
    rules.end = End::front;
  }
  if (has(Feature::max_length) && dice.one_in(3)) {
    rules.max_length = 1 + dice.below(20);
    rules.wait_for_room = dice.one_in(4);
  }
  rules.unique = has(Feature::unique) && dice.one_in(2);
  push.tasks.resize(1 + dice.below(dice.one_in(5) && !rules.unique ? 20 : 2));
  for (Task& task : push.tasks) {
    task = rules.unique ? 1 + push.queue * unique_tasks_in_queue + dice.below(unique_tasks_in_queue)
                        : next_task++;
  }
  return push;
}

Purpose Scenario::choose_call(Dice& dice, Task& next_task) const {
  Push push{.queue = dice.below(queues.size())};
  if (has(Feature::front) && dice.one_in(3)) push.rules.end = End::front;
  push.tasks.resize(1 + dice.below(dice.one_in(4) ? 12 : 2));
  // A purge finds what is pushed to the front meanwhile by the bytes of the task that was there.
  const bool may_share =
      push.rules.end == End::back || !(has(Feature::purge) || has(Feature::requeue));
  for (Task& task : push.tasks) {
    task = dice.one_in(2) || !may_share ? next_task++
                                        : first_shared_task + push.queue * shared_tasks_in_queue +
                                              dice.below(shared_tasks_in_queue);
  }
  if (dice.one_in(4)) return push;
  Call call{push};
  if (dice.one_in(3)) call.timeout = dice.up_to(dice.one_of<Duration>({20ms, 500ms, 10s}));
  return call;
}

Purpose Scenario::choose_operation(Dice& dice) const {
  const QueueId queue = dice.below(queues.size());
  if (has(Feature::purge) && dice.one_in(4)) return Edit{queue, choose_selection(dice)};
  const End end = dice.one_of({End::back, End::front});
  if (has(Feature::requeue) && dice.one_in(3)) {
    return Edit{queue, choose_selection(dice), dice.below(queues.size()), end};
  }
  if (has(Feature::cancel) && dice.one_in(3)) {
    queue::Selection running = choose_selection(dice);
    running.state = State::running;
    return dice.one_in(2) ? Edit{queue, running} : Edit{queue, running, queue, end};
  }
  if (has(Feature::pause) && dice.one_in(2)) {
    if (dice.one_in(3)) return Pause{queue, true, 1ms + dice.below(3000) * 1ms};
    return Pause{queue, dice.one_in(4)};
  }
  if (dice.one_in(2)) return Stats{queue};
  return Peek{queue, choose_selection(dice)};
}

}  // namespace tq::simulation
