// Standard base64 with padding, for tasks that JSON cannot carry as text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tq {

void append_base64(std::string& out, std::string_view bytes);
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace tq
