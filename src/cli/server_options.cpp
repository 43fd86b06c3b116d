#include "cli/server_options.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

namespace tq::cli {
namespace {

constexpr std::size_t longest_password_file = 16384;

// The path is never shown, in case it is the password itself.
std::string read_password(const std::string& path) {
  const os::Fd file =
      os::opened(open(path.c_str(), O_RDONLY | O_CLOEXEC), "the file named by --password-file");
  std::string content;
  for (std::string_view bytes;
       content.size() <= longest_password_file && !(bytes = os::read_available(file)).empty();) {
    content += bytes;
  }
  std::string_view text = content;
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  text.remove_prefix(std::min(text.size(), text.find_first_not_of("\r\n")));
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  std::string_view problem;
  if (contains(text, "\n") || content.size() > longest_password_file) {
    problem = "holds more than one line";
  }
  if (text.find('\0') != std::string_view::npos) problem = "is UTF-16 or binary";
  if (text.empty()) problem = "is empty or unreadable";
  if (!problem.empty()) {
    throw Error(Fault::usage, "the file named by --password-file ", problem,
                "; it must hold just the password, in UTF-8");
  }
  return cat(text);
}

// A pipe cannot be read twice. A file that is being replaced may be missing or empty for a moment.
std::optional<std::string> reread_password(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  try {
    return read_password(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> from_environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const std::string_view value = os::environment(name); !value.empty()) return cat(value);
  }
  return std::nullopt;
}

}  // namespace

void ServerOptions::declare(Grammar& grammar) {
  grammar.text("-u,--url", "URL", url_, "The server; else $TQ_URL, $REDIS_URL or localhost");
  grammar.flag("--local", local_, "Use a private server, started on demand");
  grammar.text("--password-file", "FILE", password_file_,
               "Else the URL's, $TQ_PASSWORD or $REDISCLI_AUTH");
  grammar.text("--cacert", "FILE", tls_.ca_file, "TLS: trust these authorities, not the system's");
  grammar.text("--cert", "FILE", tls_.certificate_file, "TLS: the client certificate");
  grammar.text("--key", "FILE", tls_.key_file, "TLS: its private key");
  grammar.text("--tls-name", "NAME", tls_.name, "TLS: the name on the server's certificate");
  grammar.flag("--insecure", tls_.insecure, "TLS: do not verify the server");
  grammar.duration("--connect-timeout", timeout_, "Give up on a silent server after this (5s)",
                   1ms);
}

redis::Url ServerOptions::chosen_url() const {
  if (local_ || !url_.empty()) return redis::parse_url(local_ ? "local" : url_);
  std::string_view empty_variable;
  for (const char* name : {"TQ_URL", "REDIS_URL"}) {
    if (std::getenv(name) != nullptr) empty_variable = name;
    if (os::environment(name).empty()) continue;
    try {
      return redis::parse_url(os::environment(name));
    } catch (const Error& error) {
      throw Error(Fault::usage, "in $", name, ", ", error.what());
    }
  }
  if (!empty_variable.empty()) {
    throw Error(Fault::usage, "$", empty_variable, " is empty; set it to a URL, or unset it");
  }
  return redis::parse_url("redis://127.0.0.1:6379");
}

// An option overrides the URL, which overrides the environment.
void ServerOptions::choose_tls(redis::Url& url) const {
  redis::TlsSettings& tls = url.tls_settings;
  tls.insecure = tls.insecure || tls_.insecure;
  bool has_option = tls_.insecure;
  for (const redis::TlsParameter& parameter : redis::tls_parameters) {
    const std::string& option = tls_.*parameter.value;
    std::string& value = tls.*parameter.value;
    has_option = has_option || !option.empty();
    if (!option.empty()) value = option;
    if (value.empty() && url.tls) value = os::environment(parameter.variable);
  }
  if (has_option && !url.tls) {
    throw Error(Fault::usage,
                "a TLS option was given, but the URL is not TLS; start it with rediss://");
  }
  if (!tls.key_file.empty() && tls.certificate_file.empty()) {
    throw Error(Fault::usage, "--key needs --cert");
  }
}

redis::Settings ServerOptions::settings() const {
  redis::Settings settings{
      chosen_url(),
      {cat(os::environment("TQ_SENTINEL_USER")), from_environment({"TQ_SENTINEL_PASSWORD"})},
      timeout_};
  choose_tls(settings.url);
  if (settings.url.kind == redis::Url::Kind::local) return settings;
  redis::Credentials& credentials = settings.url.credentials;
  if (!password_file_.empty()) {
    credentials.password = read_password(password_file_);
    settings.reread_password = [path = password_file_] { return reread_password(path); };
  }
  if (!credentials.password) {
    credentials.password = from_environment({"TQ_PASSWORD", "REDISCLI_AUTH"});
  }
  // As for redis-cli, a lone word before the @ is the password, unless there is another.
  if (!credentials.password && !credentials.user.empty()) {
    credentials.password = std::exchange(credentials.user, {});
  }
  return settings;
}

}  // namespace tq::cli
