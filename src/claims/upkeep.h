// The phases of a plan that keep the server up to date about this consumer's holds.
#pragma once

#include "claims/planner.h"

namespace tq::claims {

// The longest that a busy consumer goes without renewing.
Duration renewal_interval(Duration lease);

// Extends the leases and the consumer's listing, if that is due.
void renew(Planning& p);

// Restores lost holds, settles ended ones, and sends what replies have called for, such as a
// recovery. All this runs before the claims of the round, which therefore find the tasks that go
// back.
void settle(Planning& p);

// Finishes the holds that are done, and that no claim of the round has taken along.
void finish(Planning& p);

}  // namespace tq::claims
