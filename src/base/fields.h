// The fields of a task, for --fields. Only the fields that a command uses are kept, so memory does
// not depend on how many a task has.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tq {

enum class FieldFormat { none, tsv, tabs, json };

// Each field's text by its name. The fields of a line or an array are named 1, 2 and so on.
using Fields = std::map<std::string, std::string, std::less<>>;

// What stands in the braces of a command.
struct FieldNames {
  std::set<std::string, std::less<>> used;
  // These look like code, so they are left alone. Replacing them would let a task decide which
  // parts of a script are placeholders, so a JSON task that has such a member fails.
  std::set<std::string, std::less<>> unusable{};
  // A JSON task may have a member with the first name, such as "No.", in place of the second.
  std::map<std::string, std::string, std::less<>> in_place_of{};
};

// Returns every field that is used. Throws Fault::data, with a message that can be a failed task's
// reason.
Fields parse_fields(std::string_view task, FieldFormat format, const FieldNames& names);

// The strings in a JSON object or array. A task that is neither, or is over 1 MiB, has none.
std::vector<std::string> string_members(std::string_view task);

}  // namespace tq
