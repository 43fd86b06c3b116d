#include "redis/dialer.h"

#include "redis/refusal.h"

namespace tq::redis {
namespace {

// Setting a connection up changes nothing, so a lost reply leaves no doubt.
Reply prepare(Connection& connection, Command command) {
  try {
    return connection.call(std::move(command));
  } catch (const Error& error) {
    throw error.fault() == Fault::reply_lost ? Error(Fault::unreachable, error.what()) : error;
  }
}

void authenticate(Connection& connection, const Credentials& credentials) {
  if (!credentials.password) return;
  Command auth("AUTH");
  if (!credentials.user.empty()) auth.add(credentials.user);
  const Reply reply = prepare(connection, auth.add(*credentials.password));
  if (!reply.is_error()) return;
  if (reply.text.starts_with("ERR max number")) throw refusal(reply.text);
  // A server's own words can repeat the password, so they are never shown.
  const bool unwanted =
      contains(reply.text, "without any password") || contains(reply.text, "no password is set");
  throw Error(Fault::refused, "authentication failed at ", connection.peer().text(),
              unwanted ? ": it has no password, but one was given; check the URL, $TQ_PASSWORD and "
                         "$REDISCLI_AUTH"
                       : "; check the user and the password");
}

bool is_supported(std::string_view version) {
  const auto major = parse_decimal(take_until(version, '.')).value_or(0);
  const auto minor = parse_decimal(take_until(version, '.')).value_or(0);
  return major > 6 || (major == 6 && minor >= 2);
}

}  // namespace

Dialer::Dialer(Settings settings) : settings_(std::move(settings)) {
  if (settings_.url.kind == Url::Kind::local) local_.emplace();
  if (settings_.url.tls) tls_.emplace(settings_.tls, first_address().host);
}

os::Address Dialer::first_address() const {
  return local_ ? local_->address() : settings_.url.addresses.front();
}

std::shared_ptr<Connection> Dialer::dial(const os::Address& address) const {
  auto connection = open(address);
  authenticate(*connection, settings_.url.credentials);
  if (settings_.url.database != 0) {
    const Reply reply = prepare(*connection, Command("SELECT").add(settings_.url.database));
    if (reply.is_error()) throw refusal(reply.text);
  }
  return connection;
}

std::shared_ptr<Connection> Dialer::dial_sentinel(const os::Address& address) const {
  auto connection = open(address);
  if (settings_.sentinel.password) {
    authenticate(*connection, settings_.sentinel);
  } else if (prepare(*connection, Command("PING")).text.starts_with("NOAUTH")) {
    authenticate(*connection, settings_.url.credentials);
  }
  return connection;
}

std::shared_ptr<Connection> Dialer::open(const os::Address& address) const {
  const Duration timeout = settings_.timeout;
  os::Fd socket = local_ ? local_->connect(timeout) : os::connect_to(address, timeout);
  std::optional<TlsSession> session;
  if (tls_) session = tls_->handshake(socket, address, timeout);
  return std::make_shared<Connection>(address, std::move(socket), std::move(session), timeout);
}

// HELLO is the only source of these facts that no ACL withholds.
Greeting greet(Connection& connection) {
  const Reply reply = prepare(connection, Command("HELLO").add(2));
  if (reply.is_error() && !is_unknown_command(reply.text)) throw refusal(reply.text);
  const auto field = [&](std::string_view name) -> std::string_view {
    for (std::size_t i = 0; i + 1 < reply.items.size(); i += 2) {
      if (reply[i].text == name) return reply[i + 1].text;
    }
    return {};
  };
  const std::string peer = connection.peer().text();
  if (const std::string_view version = field("version"); !is_supported(version)) {
    throw Error(Fault::refused, peer,
                version.empty() ? " is an old Redis, or not Redis" : cat(" runs Redis ", version),
                "; tq needs Redis 6.2 or later, or Valkey");
  }
  if (field("mode") == "sentinel") {
    throw Error(Fault::refused, peer, " is a sentinel; use redis+sentinel://", peer, "/NAME");
  }
  return {.clustered = field("mode") == "cluster", .primary = field("role") == "master"};
}

}  // namespace tq::redis
