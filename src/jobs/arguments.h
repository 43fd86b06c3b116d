// A command's words, with placeholders such as {} and {/.} that each task fills in. A task only
// ever becomes part of the argument that names it, and its text is never expanded again. Where
// another program would read that argument as code, a placeholder is refused.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "jobs/placeholders.h"

namespace tq::jobs {

// Linux's limit on one argument or variable, with its NUL.
inline constexpr std::size_t longest_argument = std::size_t{128} << 10U;

Error too_long_for_argument();

enum class Braces { replaced, kept };

class Arguments {
 public:
  // Throws Fault::usage if a placeholder stands where a task could run as code, or if
  // nothing would fill it in.
  Arguments(const std::vector<std::string>& words, Braces braces,
            FieldFormat fields = FieldFormat::none);

  // {%} does not count, as it is not the task.
  [[nodiscard]] bool has_placeholders() const { return has_placeholders_; }

  // Throws Fault::data, with a message that can be the task's reason, if the task does not fit.
  [[nodiscard]] std::vector<std::string> expand(std::string_view task, std::size_t slot = 1) const;

 private:
  Placeholders placeholders_;
  std::vector<Word> words_;
  bool has_placeholders_ = false;
};

}  // namespace tq::jobs
