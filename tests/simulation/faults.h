// Injects faults, and notes each in the ledger so that the checks know what it excuses.
#pragma once

#include "simulation/network.h"

namespace tq::simulation {

// Injects one of the scenario's faults. Each ends by itself.
void inject_fault(World& world, Network& network);

// Arranges for a fault or a signal to strike a command while it runs, which is only briefly.
void threaten(World& world, Actor& actor);

void send_signal(World& world, Actor& actor);

}  // namespace tq::simulation
