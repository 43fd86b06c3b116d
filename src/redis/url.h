// Server URLs. No error repeats any part of one, since a mistyped URL can put its password
// anywhere.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/socket.h"

namespace tq::redis {

struct Credentials {
  std::string user;
  std::optional<std::string> password;
};

struct Url {
  enum class Kind { server, sentinel, local };

  Kind kind = Kind::server;
  bool tls = false;
  std::vector<os::Address> addresses;  // One, unless they are sentinels.
  Credentials credentials;
  std::string service;  // The name by which sentinels know the primary.
  std::uint64_t database = 0;
};

bool has_known_scheme(std::string_view text);

// Throws Fault::usage.
Url parse_url(std::string_view text);

// The URL that parse_url reads as this socket.
std::string unix_url(std::string_view path);

}  // namespace tq::redis
