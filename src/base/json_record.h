// Tasks as JSON records, {"queue":"q","task":"..."}. Any bytes survive the round trip.
#pragma once

#include <string>
#include <string_view>

namespace tq {

// Appends "NAME":"text", or "NAME_base64":"..." if the bytes are not UTF-8.
void append_json_field(std::string& out, std::string_view name, std::string_view bytes);

// Appends a JSON string. Bytes that are not UTF-8 are spelled out, as `printable` does.
void append_json_text(std::string& out, std::string_view bytes);

// The task in one record, as a view of `line` or `scratch`. Throws Fault::data.
std::string_view parse_json_record(std::string_view line, std::string& scratch);

// True for a line of an array that has one object on each line, as sqlite3 -json writes it.
bool is_line_of_array(std::string_view line);

// Miller is named too, because jq 1.6 rounds a number of more than 53 bits.
inline constexpr std::string_view how_to_split_array =
    "before you push the array, split it with jq -c '.[]', or with mlr --ijson --ojsonl cat, which "
    "keeps long numbers exact";

}  // namespace tq
