// The options with which peek, requeue and purge choose tasks.
#pragma once

#include "cli/grammar.h"
#include "queue/selection.h"

namespace tq::cli {

// The selection comes with the subcommand's default state, and must outlive the grammar.
void declare_selection(Grammar& grammar, queue::Selection& selection);

// Throws Fault::usage if the options do not fit together.
void check_selection(const Grammar& grammar, const queue::Selection& selection);

}  // namespace tq::cli
