// One run: consumers, producers, operators and faults, and then a calm in which all must be
// finished.
#pragma once

#include "simulation/world.h"

namespace tq::simulation {

struct Verdict {
  std::optional<Violation> violation;
  std::size_t steps = 0;  // Commands that could change the server. The checks ran after each.
  std::size_t digest = 0;
};

Verdict simulate(Store& store, const Options& options);

}  // namespace tq::simulation
