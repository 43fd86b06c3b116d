#include "simulation/programs.h"

#include "calls/caller.h"
#include "queue/edit.h"
#include "queue/peek.h"
#include "simulation/network.h"

namespace tq::simulation {
namespace {

void note_end(World& world, Actor& actor) {
  actor.ended = std::min(actor.ended, world.now());
  actor.is_serving = false;
  std::erase(world.consumers, &actor);
}

void live(World& world, Actor& actor) {
  redis::Settings settings;
  settings.url.addresses = {Network::address_of(world.dice.below(world.scenario.distances.size()))};
  Report report;
  try {
    redis::Client client(settings);
    const Context context{world, actor, client, report};
    std::visit([&](const auto& purpose) { perform(context, purpose); }, actor.purpose);
    report.is_complete = true;
  } catch (const Error& error) {
    world.trace("#", actor.id, " fails: ", error.what());
  }
  if (actor.is_killed()) return;
  world.trace("#", actor.id, " exits");
  note_end(world, actor);
  world.tell(&Check::on_report, actor, report);
}

}  // namespace

Actor& launch(World& world, Purpose purpose) {
  const int id = static_cast<int>(world.actors.size()) + 2;  // Process 1 is special.
  Actor& actor = world.actors.emplace_back(world.scheduler, id, std::move(purpose));
  if (actor.as<Watch>() != nullptr) {
    world.consumers.push_back(&actor);
    actor.crowded_until = actor.as<Watch>()->terms.max_running ? never : Time{};
  }
  world.trace("launch ", describe(actor));
  actor.start([&world, &actor] {
    try {
      live(world, actor);
    } catch (const std::exception& error) {
      if (!actor.is_killed()) {
        world.fail("no crash", cat(describe(actor), " threw: ", error.what()));
      }
    }
  });
  return actor;
}

void kill(World& world, Actor& actor) {
  world.trace("FAULT #", actor.id, " is killed");
  world.ledger.note({Mishap::death, world.now(), &actor});
  note_end(world, actor);
  actor.kill();
}

void perform(const Context& context, const Push& push) {
  queue::Producer producer(context.client, context.world.scenario.queues[push.queue], push.rules);
  try {
    std::uint64_t position = 0;
    for (const Task task : push.tasks) producer.add(text_of(task), ++position);
    producer.flush();
  } catch (const Error&) {
    context.report.pushed = producer.counts();
    throw;
  }
  context.report.pushed = producer.counts();
}

void perform(const Context& context, const Call& call) {
  World& world = context.world;
  const Time deadline = call.timeout ? now() + *call.timeout : never;
  context.client.discover_nodes();
  calls::Caller caller(context.client, world.scenario.queues[call.push.queue], call.push.rules.end);
  auto next = call.push.tasks.begin();
  for (os::Wait wait; true; wait.block()) {
    context.client.advance(wait);
    for (const std::string& message : caller.receive()) {
      world.trace("#", context.actor.id, " says: ", message);
    }
    // The input comes in pieces, so that a call takes several pushes.
    while (caller.wants_tasks() && next != call.push.tasks.end()) {
      caller.add(text_of(*next++));
      if (world.dice.one_in(4)) break;
    }
    if (next == call.push.tasks.end()) caller.end_input();
    if (caller.wants_tasks()) wait.until(now() + world.dice.up_to(5ms));
    if (context.actor.is_signalled || now() >= deadline) {
      caller.stop();
    } else {
      wait.until(deadline);
    }
    while (const auto result = caller.take()) world.tell(&Check::on_result, context.actor, *result);
    if (caller.is_over()) break;
    caller.send(wait);
    context.client.wait_on(wait);
    context.client.never_block();
  }
  context.report.given = static_cast<std::size_t>(next - call.push.tasks.begin());
  if (caller.error()) throw Error(*caller.error());
}

void perform(const Context& context, const Edit& edit) {
  const queue::Queues& queues = context.world.scenario.queues;
  const auto tally = [&](std::size_t tasks) {
    context.report.edited += tasks;
    if (context.actor.is_signalled) throw Error(Fault::interrupted, "interrupted");
  };
  context.client.discover_nodes();
  if (edit.target) {
    requeue(context.client, queues[edit.queue], edit.selection, queues[*edit.target], edit.end,
            tally);
  } else {
    purge(context.client, queues[edit.queue], edit.selection, tally);
  }
}

void perform(const Context& context, const Pause& pause) {
  const queue::Queues queues{context.world.scenario.queues[pause.queue]};
  if (pause.pauses) {
    queue::pause(context.client, queues, pause.length);
  } else {
    queue::resume(context.client, queues);
  }
}

void perform(const Context& context, const Peek& peek) {
  queue::Selection selection = peek.selection;
  queue::peek(context.client, context.world.scenario.queues[peek.queue], selection,
              [&](std::span<const queue::Record> records) {
                for (const queue::Record& record : records) {
                  context.report.peeked.push_back(task_in(record.task));
                }
                return true;
              });
}

void perform(const Context& context, const Stats& stats) {
  context.report.counts = count_tasks(context.client, context.world.scenario.queues[stats.queue]);
}

}  // namespace tq::simulation
