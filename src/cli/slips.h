// Typing mistakes in queue names. A brake or an alert on a queue that does not exist would succeed
// and do nothing, so such a command first compares each unknown name with the known ones.
#pragma once

#include "queue/keys.h"
#include "redis/client.h"

namespace tq::cli {

// True if `known` has four or more characters, and becomes `typed` when two neighbouring letters
// are swapped, or one is dropped or doubled. Digits do not count, because they number the queues of
// a family, as in shard12 and shard21.
bool is_slip(std::string_view typed, std::string_view known);

// Throws Fault::usage if a queue is unknown and its name is one slip from that of a known one.
void refuse_slips(redis::Client& client, queue::Queues queues);

}  // namespace tq::cli
