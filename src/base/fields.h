// The fields of a task, for --fields.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tq {

enum class FieldFormat { none, tsv, tabs, json };

// Each field's text by its name. The fields of a line or an array are named 1, 2 and so on.
using Fields = std::map<std::string, std::string, std::less<>>;

// Throws Fault::data, with a message that can be a failed task's reason.
Fields parse_fields(std::string_view task, FieldFormat format);

}  // namespace tq
