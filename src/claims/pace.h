// The phase of a plan that keeps to --rate. The servers give out start times, never tasks, a little
// ahead and in every queue that is named. That keeps the round trip out of the time between starts,
// and works across slots. A start that is not used is given back, so that another consumer gets it.
#pragma once

#include "claims/sharing.h"

namespace tq::claims {

// How many tasks may have been claimed by now. Without --rate there is no limit.
std::size_t starts_due(const Planning& p);

void keep_pace(Planning& p, const Sharing& sharing);

}  // namespace tq::claims
