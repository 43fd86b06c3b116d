// The one place that turns a server's error reply into an Error, with advice.
#pragma once

#include <string_view>

#include "base/error.h"

namespace tq::redis {

// `key` is the key that the request was about, if any.
Error refusal(std::string_view reply, std::string_view key = {});

}  // namespace tq::redis
