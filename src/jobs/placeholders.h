// Text with placeholders such as {}, {name/.} and {%}, which each task fills in. What a task puts
// there is never expanded again.
#pragma once

#include <optional>

#include "base/fields.h"

namespace tq::jobs {

struct Placeholder {
  // What it takes of the task or the field, as a path.
  enum class Cut { whole, no_extension, base_name, folder, base_name_no_extension };

  Cut cut = Cut::whole;
  std::string field{};  // Empty for the task itself.
};

struct Piece {
  std::string text;  // As it was written, braces included.
  std::optional<Placeholder> placeholder{};
  bool is_slot = false;  // {%} is the job's number, which no task can choose.
};

using Word = std::vector<Piece>;

class Placeholders {
 public:
  // What one task gives its placeholders.
  struct Values {
    std::string_view task;
    Fields fields;
    std::string slot;

    [[nodiscard]] std::string_view of(const Piece& piece) const;
  };

  explicit Placeholders(FieldFormat format) : format_(format) {}

  // Notes which fields the word uses.
  Word parse(std::string_view word);

  // Throws Fault::data, with a message that can be the task's reason, if it lacks one of those.
  [[nodiscard]] Values values_for(std::string_view task, std::size_t slot) const;

 private:
  [[nodiscard]] std::optional<Placeholder> placeholder_for(std::string_view name) const;

  FieldFormat format_;
  FieldNames names_;
};

}  // namespace tq::jobs
