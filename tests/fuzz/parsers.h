// What must hold of each parser for any input. A violation throws std::logic_error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/framing.h"

namespace tq::test {

// The tasks in input that arrives `piece` bytes at a time. "(refused)" stands for an error.
std::vector<std::string> split_in_pieces(Framing framing, std::string_view input,
                                         std::size_t piece = 1000);

// `parser` is url, duration, framing or record.
void check_parser(std::string_view parser, std::string_view input);

}  // namespace tq::test
