// The text of --help.
#pragma once

#include <string>

#include "cli/command_line.h"

namespace tq::cli {

std::string help_for(const CommandLine& line);

}  // namespace tq::cli
