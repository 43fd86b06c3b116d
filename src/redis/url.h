// Server URLs. No error repeats any part of one, since a mistyped URL can put its password
// anywhere.
#pragma once

#include <array>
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

struct TlsSettings {
  std::string ca_file;  // Empty for the system's roots.
  std::string certificate_file;
  std::string key_file;
  std::string name;  // What the server's certificate must be issued to; empty for the host.
  bool insecure = false;
};

// A TLS setting can be given as an option, as a parameter of the URL or in the environment.
struct TlsParameter {
  std::string_view name;
  const char* variable;
  std::string TlsSettings::*value;
};

inline constexpr std::array<TlsParameter, 4> tls_parameters{{
    {"cacert", "TQ_CACERT", &TlsSettings::ca_file},
    {"cert", "TQ_CERT", &TlsSettings::certificate_file},
    {"key", "TQ_KEY", &TlsSettings::key_file},
    {"tls-name", "TQ_TLS_NAME", &TlsSettings::name},
}};

struct Url {
  enum class Kind { server, sentinel, local };

  Kind kind = Kind::server;
  bool tls = false;
  TlsSettings tls_settings;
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
