// Keeps a dashboard on the terminal until q or a signal, and leaves the terminal as it was.
#pragma once

#include "cli/queue_selection.h"

namespace tq::cli {

void show_live(redis::Client& client, QueueSelection& queues);

}  // namespace tq::cli
