// tq watch --dry-run: prints the command for each waiting task, and changes nothing.
#pragma once

#include "cli/subcommand.h"
#include "jobs/process.h"

namespace tq::cli {

// Returns Exit::no if a task would fail before its command could start.
Exit dry_run(redis::Client& client, const queue::Queues& queues, const jobs::JobRules& rules,
             std::uint64_t count);

}  // namespace tq::cli
