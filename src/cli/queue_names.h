// Queue names from the command line, with the slips caught before anything changes.
#pragma once

#include <span>

#include "queue/keys.h"
#include "redis/client.h"

namespace tq::cli {

// Throws Fault::usage.
void check_name(std::string_view name);

// At least one, each once.
queue::Queues queues_named(std::span<const std::string_view> names);
queue::Queue only_queue(std::span<const std::string_view> names);

// Surveys the server and, in the same round trip, refuses a key that is not a list, or a later name
// that looks like a misplaced command or count.
void check_on_server(redis::Client& client, const queue::Queues& queues);

void warn_of_eviction(redis::Client& client);

}  // namespace tq::cli
