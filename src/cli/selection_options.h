// The options with which peek, requeue and purge choose tasks.
#pragma once

#include "cli/grammar.h"
#include "queue/selection.h"
#include "redis/client.h"

namespace tq::cli {

// The selection comes with the subcommand's default state, and must outlive the grammar.
void declare_selection(Grammar& grammar, queue::Selection& selection);

// Throws Fault::usage if the options do not fit together.
void check_selection(const Grammar& grammar, const queue::Selection& selection);

// For a selection by --task or --match that has found nothing, says which options would find the
// task. It may be in another state, or the text may have been copied from `peek` with its escapes.
void suggest_selection(redis::Client& client, const queue::Queue& queue,
                       const queue::Selection& selection);

}  // namespace tq::cli
