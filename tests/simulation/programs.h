// What actors do. Each calls the same code as its subcommand, and fills in the report as it goes,
// so that the report is there even if an error is thrown.
#pragma once

#include "redis/client.h"
#include "simulation/world.h"

namespace tq::simulation {

struct Context {
  World& world;
  Actor& actor;
  redis::Client& client;
  Report& report;
};

void perform(const Context& context, const Watch& watch);
void perform(const Context& context, const Push& push);
void perform(const Context& context, const Call& call);
void perform(const Context& context, const Edit& edit);
void perform(const Context& context, const Pause& pause);
void perform(const Context& context, const Peek& peek);
void perform(const Context& context, const Stats& stats);

// Starts an actor.
Actor& launch(World& world, Purpose purpose);

// Ends an actor as SIGKILL does.
void kill(World& world, Actor& actor);

}  // namespace tq::simulation
