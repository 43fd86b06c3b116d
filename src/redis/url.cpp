#include "redis/url.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/error.h"

namespace tq::redis {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::uint16_t server_port = 6379;
constexpr std::uint16_t sentinel_port = 26379;

struct Scheme {
  std::string_view name;
  Url::Kind kind;
  bool tls;
};

constexpr std::array<Scheme, 6> network_schemes{{
    {"redis", Url::Kind::server, false},
    {"rediss", Url::Kind::server, true},
    {"valkey", Url::Kind::server, false},
    {"valkeys", Url::Kind::server, true},
    {"redis+sentinel", Url::Kind::sentinel, false},
    {"rediss+sentinel", Url::Kind::sentinel, true},
}};

[[noreturn]] void refuse(std::string_view problem) {
  throw Error(Fault::usage, "the server URL ", problem);
}

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](unsigned char byte) {
    return std::isalnum(byte) != 0 || punctuation.find(static_cast<char>(byte)) != npos;
  });
}

// A % without two hex digits stands for itself.
std::string percent_decoded(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escape = text.size() >= 3 && text[0] == '%' &&
                        std::from_chars(&text[1], text.data() + 3, byte, 16).ptr == text.data() + 3;
    out += escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escape ? 3 : 1);
  }
  return out;
}

// Cuts at the last @, so a password may hold @, / or ? unescaped.
Credentials take_credentials(std::string_view& text) {
  const std::size_t at = text.rfind('@');
  if (at == npos) return {};
  std::string_view both = text.substr(0, at);
  text.remove_prefix(at + 1);
  const bool has_password = contains(both, ":") && both.find(':') + 1 < both.size();
  Credentials credentials{percent_decoded(take_until(both, ':')), std::nullopt};
  if (has_password) credentials.password = percent_decoded(both);
  return credentials;
}

os::Address parse_address(std::string_view text, std::uint16_t default_port) {
  const bool bracketed = text.starts_with('[') && contains(text, "]");
  const std::size_t host_end =
      bracketed ? text.find(']') + 1 : std::min(text.find(':'), text.size());
  const std::string host =
      percent_decoded(bracketed ? text.substr(1, host_end - 2) : text.substr(0, host_end));
  text.remove_prefix(host_end);
  if (std::ranges::count(text, ':') > 1) {
    refuse("needs brackets around an IPv6 address, as in redis://[::1]:6379");
  }
  if (host.empty() || !is_made_of(host, bracketed ? ":.%-_" : ".-_")) {
    refuse("has no valid host; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]");
  }
  if (text.empty()) return {host, default_port};
  const auto port = text.starts_with(':') ? parse_decimal(text.substr(1)) : std::nullopt;
  if (!port || *port == 0 || *port > UINT16_MAX) {
    refuse("has a port that is not a number from 1 to 65535");
  }
  return {host, static_cast<std::uint16_t>(*port)};
}

std::uint64_t parse_database(std::string_view text) {
  const auto database = parse_decimal(text);
  if (!database) {
    refuse("has a database that is not a number; write /0, or unix:///PATH for a socket");
  }
  return *database;
}

// An application's URL may have these for its own client library. Leaving them out loosens nothing.
constexpr auto others_parameters = std::to_array<std::string_view>(
    {"family", "protocol", "client_name", "decode_responses", "encoding", "health_check_interval",
     "max_connections", "retry_on_timeout", "socket_connect_timeout", "socket_keepalive",
     "socket_timeout", "ssl_check_hostname"});

// Python's libraries have other names for the TLS files.
std::string_view own_name_for(std::string_view name) {
  if (name == "ssl_ca_certs") return "cacert";
  if (name == "ssl_certfile") return "cert";
  return name == "ssl_keyfile" ? "key" : name;
}

bool is_verified(std::string_view requirement) {
  if (requirement == "none" || requirement == "CERT_NONE") return false;
  for (const std::string_view word : {"required", "optional", "CERT_REQUIRED", "CERT_OPTIONAL"}) {
    if (requirement == word) return true;
  }
  refuse("needs required, optional or none for ssl_cert_reqs");
}

// `database` is the part of the path that names one, if any.
void parse_parameters(Url& url, std::string_view database, std::string_view query) {
  bool has_database = !database.empty();
  if (has_database) url.database = parse_database(database);
  while (!query.empty()) {
    std::string_view value = take_until(query, '&');
    const std::string_view name = own_name_for(take_until(value, '='));
    if (std::ranges::count(others_parameters, name) > 0) continue;
    const auto* parameter = std::ranges::find(tls_parameters, name, &TlsParameter::name);
    if (name == "db") {
      if (std::exchange(has_database, true)) refuse("names the database twice; keep one");
      url.database = parse_database(value);
    } else if (name == "ssl_cert_reqs") {
      url.tls_settings.insecure = !is_verified(value);
    } else if (parameter == tls_parameters.end()) {
      refuse("has a parameter other than db, cacert, cert, key and tls-name; remove it");
    } else if (!url.tls) {
      refuse("has a TLS parameter, but is not TLS; start it with rediss://");
    } else if (value.empty() || !(url.tls_settings.*parameter->value).empty()) {
      refuse(cat("needs exactly one value for ", parameter->name));
    } else {
      url.tls_settings.*parameter->value = percent_decoded(value);
    }
  }
}

Url parse_unix(std::string_view text) {
  Url url;
  if (!text.starts_with('/')) url.credentials = take_credentials(text);
  if (contains(text.substr(0, text.find("@/") + 1), ":")) {
    refuse("has a password inside its path; write unix://:PASSWORD@/PATH");
  }
  const std::string path = percent_decoded(take_until(text, '?'));
  if (!path.starts_with('/') || path.find('\0') != npos) {
    refuse("needs an absolute path, as in unix:///run/redis.sock");
  }
  url.addresses = {{path}};
  parse_parameters(url, {}, text);
  return url;
}

Url parse_network(const Scheme& scheme, std::string_view text) {
  Url url;
  url.kind = scheme.kind;
  url.tls = scheme.tls;
  url.credentials = take_credentials(text);
  std::string_view path = take_until(text, '?');
  const std::string_view hosts = take_until(path, '/');
  if (url.kind == Url::Kind::sentinel) {
    for (const std::string_view host : split(hosts, ',')) {
      url.addresses.push_back(parse_address(host, sentinel_port));
    }
    url.service = percent_decoded(take_until(path, '/'));
    if (url.service.empty()) {
      refuse("lacks the primary's name; write redis+sentinel://HOST:PORT/NAME");
    }
  } else {
    if (contains(hosts, ",")) {
      refuse("lists several hosts; name one node of a cluster, or use redis+sentinel://");
    }
    url.addresses = {parse_address(hosts, server_port)};
  }
  if (path.ends_with('/')) path.remove_suffix(1);
  parse_parameters(url, path, text);
  return url;
}

std::string scheme_of(std::string_view text) {
  std::string name(text.substr(0, contains(text, "://") ? text.find("://") : 0));
  for (char& letter : name) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return name;
}

}  // namespace

bool has_known_scheme(std::string_view text) {
  const std::string name = scheme_of(text);
  return name == "unix" || std::ranges::count(network_schemes, name, &Scheme::name) > 0;
}

Url parse_url(std::string_view text) {
  if (text.empty()) refuse("is empty; is a variable unset?");
  if (text == "local") {
    Url url;
    url.kind = Url::Kind::local;
    return url;
  }
  const std::size_t scheme_end = text.find("://");
  if (scheme_end == npos) {
    return text.starts_with('/') ? parse_unix(text) : parse_network(network_schemes[0], text);
  }
  const std::string name = scheme_of(text);
  text.remove_prefix(scheme_end + 3);
  if (name == "unix") return parse_unix(text);
  const auto* scheme = std::ranges::find(network_schemes, name, &Scheme::name);
  if (scheme == network_schemes.end()) {
    refuse("has an unknown scheme; use redis://, rediss://, unix:// or redis+sentinel://");
  }
  return parse_network(*scheme, text);
}

std::string unix_url(std::string_view path) {
  std::string url = "unix://";
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    if (is_made_of({&letter, 1}, "/.-_~")) {
      url += letter;
    } else {
      url += {'%', hex_digits[byte >> 4U], hex_digits[byte & 0xFU]};
    }
  }
  return url;
}

}  // namespace tq::redis
