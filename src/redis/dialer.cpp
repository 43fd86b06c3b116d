#include "redis/dialer.h"

#include "redis/refusal.h"

namespace tq::redis {
namespace {

// Setting a connection up changes nothing on the server, so a lost reply leaves no doubt.
Reply set_up(Connection& connection, Command command) {
  try {
    return connection.call(std::move(command));
  } catch (const Error& error) {
    throw error.fault() == Fault::reply_lost ? Error(Fault::unreachable, error.what()) : error;
  }
}

// A server may cut a word that it quotes, so any four bytes of the password count.
bool repeats(std::string_view reply, std::string_view password) {
  const std::size_t length = std::min<std::size_t>(password.size(), 4);
  for (std::size_t at = 0; at + length <= password.size(); ++at) {
    if (contains(reply, password.substr(at, length))) return true;
  }
  return false;
}

// A server's own words about AUTH can repeat the password, and are then not shown.
Error failed_login(std::string_view reply, std::string_view password, const os::Address& peer) {
  const bool is_about_password = reply.starts_with("WRONGPASS") || reply.starts_with("NOAUTH") ||
                                 contains(reply, "password") || contains(reply, "invalid user");
  if (!is_about_password) {
    Error error = refusal(reply);
    if (!repeats(reply, password)) return error;
    return {error.fault(), error.code(), peer.text(), " refused the login",
            error.code() == Code::max_clients
                ? ", as it has no connection to spare"
                : "; its reply is not shown, as it may repeat the password"};
  }
  const bool is_unwanted =
      contains(reply, "without any password") || contains(reply, "no password is set");
  return {Fault::refused, Code::wrong_password, "authentication failed at ", peer.text(),
          is_unwanted ? ": it has no password, but one was given; check the URL, $TQ_PASSWORD and "
                        "$REDISCLI_AUTH"
                      : "; check the user and the password"};
}

// Takes one round trip, or none if there is no password and the database is 0.
void log_in(Connection& connection, const Credentials& credentials, std::uint64_t database) {
  if (!credentials.password && database == 0) return;
  Command command(credentials.password ? "AUTH" : "SELECT");
  if (credentials.password) {
    if (!credentials.user.empty()) command.add(credentials.user);
    command.add(*credentials.password);
    if (database != 0) command.then("SELECT");
  }
  if (database != 0) command.add(database);
  const Reply reply = set_up(connection, std::move(command));
  if (!reply.is_error()) return;
  const bool first_failed = reply.parts.empty() || reply.parts[0].is_error();
  throw credentials.password && first_failed
      ? failed_login(reply.text, *credentials.password, connection.peer())
      : refusal(reply.text);
}

}  // namespace

ServerRole parse_hello(const Reply& reply, const os::Address& from) {
  if (reply.is_error() && refusal(reply.text).code() != Code::unknown_command) {
    throw refusal(reply.text);
  }
  ServerRole role;
  for (std::size_t i = 0; i + 1 < reply.items.size(); i += 2) {
    const std::string_view value = reply[i + 1].text;
    if (reply[i].text == "role") role.is_primary = value == "master";
    if (reply[i].text != "mode") continue;
    role.is_cluster = value == "cluster";
    if (value == "sentinel") {
      throw Error(Fault::refused, from.text(), " is a sentinel; use redis+sentinel://", from.text(),
                  "/NAME");
    }
  }
  return role;
}

Dialer::Dialer(Settings settings)
    : settings_(std::move(settings)), credentials_(settings_.url.credentials) {
  if (settings_.url.kind == Url::Kind::local) local_.emplace();
  if (settings_.url.tls) tls_.emplace(settings_.url.tls_settings, first_address().host);
}

os::Address Dialer::first_address() const {
  return local_ ? local_->address() : settings_.url.addresses.front();
}

std::unique_ptr<Connection> Dialer::dial(const os::Address& address) {
  auto connection = open(address);
  try {
    log_in(*connection, current_credentials(), settings_.url.database);
  } catch (const Error& error) {
    // While a password is being changed, the server may have the new one before the file does.
    if (error.code() != Code::wrong_password || !has_logged_in_ || !settings_.reread_password) {
      throw;
    }
    throw Error(Fault::busy, error.code(), error.what());
  }
  has_logged_in_ = true;
  if (settings_.url.kind == Url::Kind::sentinel &&
      !parse_hello(set_up(*connection, Command("HELLO").add(2)), address).is_primary) {
    throw Error(Fault::read_only, "the sentinels name ", address.text(), ", but it is a replica");
  }
  return connection;
}

std::unique_ptr<Connection> Dialer::dial_sentinel(const os::Address& address) {
  auto connection = open(address);
  if (settings_.sentinel.password) {
    log_in(*connection, settings_.sentinel, 0);
  } else if (set_up(*connection, Command("PING")).text.starts_with("NOAUTH")) {
    log_in(*connection, current_credentials(), 0);
  }
  return connection;
}

std::unique_ptr<Connection> Dialer::open(const os::Address& address) const {
  const Duration timeout = settings_.timeout;
  os::Fd socket = local_ ? local_->connect(timeout) : os::connect_to(address, timeout);
  std::optional<TlsSession> session;
  if (tls_) session = tls_->handshake(socket, address, timeout);
  return std::make_unique<Connection>(address, std::move(socket), std::move(session), timeout);
}

Credentials Dialer::current_credentials() {
  auto password = settings_.reread_password ? settings_.reread_password() : std::nullopt;
  const std::scoped_lock lock(mutex_);
  if (password) credentials_.password = std::move(password);
  return credentials_;
}

}  // namespace tq::redis
