// A command's words, with placeholders such as {} and {/.} that each task fills in. A task only
// ever becomes part of the argument that names it, and its text is never expanded again. Where
// another program would read that argument as code, a placeholder is refused.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fields.h"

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

  [[nodiscard]] bool has_placeholders() const { return has_placeholders_; }

  // Throws Fault::data, with a message that can be the task's reason, if the task does not fit.
  [[nodiscard]] std::vector<std::string> expand(std::string_view task) const;

 private:
  // What a placeholder takes of the task or the field, as a path.
  enum class Cut { whole, no_extension, base_name, folder, base_name_no_extension };

  struct Placeholder {
    Cut cut;
    std::string field;  // Empty for the task itself.
  };
  struct Piece {
    std::string text;  // As it was written, braces included.
    std::optional<Placeholder> placeholder{};
  };
  using Word = std::vector<Piece>;

  [[nodiscard]] Word parse(std::string_view word);
  [[nodiscard]] std::optional<Placeholder> placeholder_for(std::string_view name) const;
  [[nodiscard]] static std::string_view value_of(const Placeholder& placeholder,
                                                 std::string_view task, const Fields& fields);

  FieldFormat format_;
  std::vector<Word> words_;
  FieldNames names_;
  bool has_placeholders_ = false;
};

}  // namespace tq::jobs
