// Finds what in a failure's reason may differ from task to task: numbers, and whatever a
// placeholder could have taken from the task. The command is not stored, so every placeholder is
// tried.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tq::cli {

struct ReasonPattern {
  struct Variable {
    std::string text;
    bool is_from_task;  // Otherwise it is a number.
  };

  static ReasonPattern of(std::string_view reason, std::string_view task);

  // The text before each variable, and then the text after the last.
  std::vector<std::string> fixed{""};
  std::vector<Variable> variables;
};

}  // namespace tq::cli
