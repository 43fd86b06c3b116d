// What the completion scripts call, so that they hold no list of their own to fall out of date.
#pragma once

#include "cli/subcommand.h"

namespace tq::cli {

// For a command line up to the cursor, prints `files`, `commands` or `words`, and after `words` one
// candidate a line, with a tab and a description. Takes at most a second, and starts no server.
Exit complete(std::string_view line_so_far);

}  // namespace tq::cli
