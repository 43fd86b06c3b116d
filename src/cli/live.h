// Keeps a dashboard on the terminal until q or a signal, and leaves the terminal as it was.
#pragma once

#include "cli/roster.h"

namespace tq::cli {

void show_live(redis::Client& client, Roster& roster);

}  // namespace tq::cli
