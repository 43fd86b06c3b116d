// Tasks as JSON records, {"queue":"q","task":"..."}. Any bytes survive the round trip.
#pragma once

#include <string>
#include <string_view>

namespace tq {

// Appends "NAME":"text", or "NAME_base64":"..." if the bytes are not UTF-8.
void append_json_field(std::string& out, std::string_view name, std::string_view bytes);

// The task in one record, as a view of `line` or `scratch`. Throws Fault::data.
std::string_view parse_json_record(std::string_view line, std::string& scratch);

}  // namespace tq
