// Queue names from the command line. Likely mistakes are refused before anything changes.
#pragma once

#include <span>

#include "queue/selection.h"
#include "redis/client.h"

namespace tq::cli {

// Throws Fault::usage.
void check_name(std::string_view name);

bool is_glob(std::string_view name);

// Returns at least one queue, and each only once.
queue::Queues queues_named(std::span<const std::string_view> names);
queue::Queue only_queue(std::span<const std::string_view> names);

// What a name may have been meant as, if the server has no such queue.
enum class Suspect {
  nothing,
  globs,     // The name is a pattern.
  operands,  // It is a pattern, or a name after the first is a count, a path or a placeholder.
  programs,  // Any of those, or a name after the first is a program.
};

// Learns the server's nodes. In the same round trip, it refuses a key that is not a list, and a
// name that is suspect and is not a queue on the server.
void check_on_server(redis::Client& client, const queue::Queues& queues,
                     Suspect suspect = Suspect::operands);

// For a command that found nothing in `state`, says where the queues' tasks are, or that a queue is
// unknown. It speaks only to a person at a terminal.
void explain_nothing_found(redis::Client& client, const queue::Queues& queues, queue::State state);

// The question goes out with the next request, and warn_of_eviction waits for its answer.
redis::RequestPtr ask_eviction_policy(redis::Client& client);
void warn_of_eviction(redis::Client& client, const redis::RequestPtr& policy);

}  // namespace tq::cli
