// Asks the person at the terminal before tasks are removed. Anything but a yes is a no.
#pragma once

#include <string_view>

namespace tq::cli {

// Stdin must be a terminal, and so must stderr or stdout.
bool confirm(std::string_view question);

}  // namespace tq::cli
