// The operating system, as an actor sees it. The linker sends tq's calls for sockets, waits, clocks
// and entropy to system.cpp, so all of tq above those calls is the real code. Outside an actor, the
// calls go on to libc.
#pragma once

#include "simulation/network.h"

namespace tq::simulation {

// While this exists, actors on this thread live in this world.
class System {
 public:
  System(World& world, Network& network);
  System(const System&) = delete;
  System& operator=(const System&) = delete;
  ~System();
};

}  // namespace tq::simulation
