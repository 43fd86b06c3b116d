#include "simulation/faults.h"

#include "simulation/programs.h"

namespace tq::simulation {
namespace {

// A consumer that was refused a connection does without wake-ups for this long.
constexpr Duration time_without_wake_ups = 1min;

Time choose_end(World& world) {
  return world.now() + world.dice.up_to(world.dice.one_of<Duration>({300ms, 3s, 20s}));
}

void strike_actor(World& world, Actor& actor, Mishap kind) {
  if (!actor.is_alive() || world.is_winding_down) return;
  if (kind == Mishap::death) kill(world, actor);
  if (kind == Mishap::link) {
    actor.link_fault = world.dice.one_of({LinkFault::lost_request, LinkFault::lost_reply,
                                          LinkFault::late_request, LinkFault::late_reply});
  }
  if (kind == Mishap::freeze) {
    const Time until = choose_end(world);
    world.trace("FAULT #", actor.id, " is frozen until ", format_seconds(until - dawn));
    world.ledger.note({kind, until, &actor});
    actor.freeze_until(until);
  }
}

void strike_node(World& world, Network& network) {
  const Scenario& scenario = world.scenario;
  const std::size_t node = world.dice.below(scenario.distances.size());
  Trouble trouble{Mishap::outage, choose_end(world)};
  for (QueueId id = 0; id < scenario.queues.size(); ++id) {
    if (scenario.node_of(scenario.queues[id].slot()) == node) trouble.queues.insert(id);
  }
  if (trouble.queues.empty()) return;
  const bool is_silent = world.dice.one_in(2);
  world.trace("FAULT node ", node, is_silent ? " is silent" : " is down", " until ",
              format_seconds(trouble.until - dawn));
  is_silent ? network.silence(node, trouble.until) : network.take_down(node, trouble.until);
  world.ledger.note(trouble);
}

// It adds a key of the wrong type or an unreadable record, and so destroys no task by itself.
void damage_queue(World& world) {
  const QueueId id = world.dice.below(world.scenario.queues.size());
  if (world.ledger.is_damaged(id, world.now())) return;
  const bool is_record = world.dice.one_in(4);
  const std::string key = world.scenario.queues[id].key(
      is_record ? world.dice.one_of<queue::Part>({"delayed", "retries"})
                : world.dice.one_of<queue::Part>({"list", "inbox", "leases", "history", "delayed",
                                                  "retries", "failed", "consumers", "counters",
                                                  "notes", "arrivals"}));
  world.store.set_time(world.now());
  const redis::Reply reply = world.store.call(is_record ? Words{"ZADD", key, "1", "damaged"}
                                                        : Words{"SET", key, "damaged", "NX"});
  if (reply.is_nil() || reply.is_error()) return;
  const Time until = choose_end(world);
  world.trace("FAULT ", key, " is damaged until ", format_seconds(until - dawn));
  world.ledger.note({Mishap::damage, until, nullptr, {id}});
  world.scheduler.at(until, [&world, key] {
    const bool is_wrong_type = world.store.call({"TYPE", key}).text == "string";
    world.store.call(is_wrong_type ? Words{"DEL", key} : Words{"ZREM", key, "damaged"});
  });
}

// The moment at which memory really fills would not replay, so the limit is all or nothing.
void fill_memory(World& world) {
  const Time until = choose_end(world);
  world.trace("FAULT maxmemory until ", format_seconds(until - dawn));
  world.ledger.note({Mishap::full_memory, until});
  world.store.call({"CONFIG", "SET", "maxmemory", "1"});
  world.scheduler.at(until, [&world] { world.store.call({"CONFIG", "SET", "maxmemory", "0"}); });
}

void fill_clients(World& world, Network& network) {
  const Time until = choose_end(world);
  world.trace("FAULT maxclients until ", format_seconds(until - dawn));
  world.ledger.note({Mishap::full_clients, until + time_without_wake_ups});
  network.refuse_clients(until);
}

}  // namespace

void inject_fault(World& world, Network& network) {
  switch (const Mishap kind = world.dice.one_of(world.scenario.mishaps)) {
    case Mishap::outage: strike_node(world, network); break;
    case Mishap::damage: damage_queue(world); break;
    case Mishap::full_memory: fill_memory(world); break;
    case Mishap::full_clients: fill_clients(world, network); break;
    default:
      if (!world.consumers.empty()) strike_actor(world, *world.dice.one_of(world.consumers), kind);
  }
}

void threaten(World& world, Actor& actor) {
  const Scenario& scenario = world.scenario;
  const bool is_call = actor.as<Call>() != nullptr;
  const bool lasts = is_call || actor.as<Edit>() != nullptr;
  Duration delay = world.dice.up_to(world.dice.one_of(scenario.distances) * (lasts ? 8 : 2));
  if (is_call && world.dice.one_in(2)) delay += world.dice.up_to(scenario.longest_job);
  if (lasts && scenario.has(Feature::signals) && world.dice.one_in(3)) {
    world.scheduler.after(delay, [&] { send_signal(world, actor); });
  } else if (!scenario.mishaps.empty() && world.dice.one_in(lasts ? 3 : 20)) {
    const Mishap kind = world.dice.one_of(scenario.mishaps);
    world.scheduler.after(delay, [&world, &actor, kind] { strike_actor(world, actor, kind); });
  }
}

void send_signal(World& world, Actor& actor) {
  if (!actor.is_alive()) return;
  world.trace("#", actor.id, " gets SIGTERM");
  actor.is_signalled = true;
  actor.wake();
}

}  // namespace tq::simulation
