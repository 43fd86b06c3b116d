#include "redis/client.h"

#include "base/backoff.h"
#include "os/signals.h"
#include "redis/refusal.h"

namespace tq::redis {
namespace {

constexpr int most_redirections = 5;

// In timeouts: 30 s by default, twice what a cluster takes by default to give a node up.
constexpr int failover_patience = 6;

}  // namespace

Client::Client(Settings settings) : dialer_(std::move(settings)), slots_(dialer_.first_address()) {
  if (dialer_.settings().url.kind == Url::Kind::sentinel) sentinels_.emplace(dialer_);
}

template <typename Attempt>
auto Client::persist(Attempt attempt) {
  const Time start = now();
  for (Backoff backoff(5ms, 250ms);; os::sleep_for(backoff.next())) {
    try {
      return attempt();
    } catch (const Error& error) {
      if (!waits_ || error.fault() == Fault::reply_lost || now() - start >= patience_for(error)) {
        throw;
      }
    }
  }
}

Pending Client::send(Command command, std::optional<os::Address> node) {
  Pending pending{std::move(command), std::move(node)};
  try {
    dispatch(pending, pending.node ? *pending.node : node_for(pending.command.route()));
  } catch (const Error&) {
    pending.unsent = std::current_exception();
  }
  return pending;
}

Reply Client::receive(Pending& pending) {
  bool again = false;
  return persist([&] {
    if (std::exchange(again, true)) pending = send(std::move(pending.command), pending.node);
    if (pending.unsent) std::rethrow_exception(pending.unsent);
    return collect(pending);
  });
}

Reply Client::call(Command command, std::optional<os::Address> node) {
  Pending pending = send(std::move(command), std::move(node));
  return receive(pending);
}

void Client::dispatch(Pending& pending, const os::Address& node, bool asking) {
  pending.connection = connection_to(node);
  if (asking) pending.connection->call(Command("ASKING"));
  pending.ticket = pending.connection->send(pending.command);
}

Reply Client::collect(Pending& pending) {
  bool asking = false;
  for (int redirections = 0;; ++redirections) {
    const os::Address& node = pending.connection->peer();
    Reply reply;
    try {
      reply = pending.connection->receive(pending.ticket);
    } catch (const Error&) {
      doubt(node);
      throw;
    }
    reached_ = true;
    if (!reply.is_error()) return reply;
    const auto redirection = parse_redirection(reply.text, node);
    if (redirection && redirections < most_redirections) {
      asking = !follow(reply, node);
      dispatch(pending, redirection->to, asking);
    } else if (reply.text.starts_with("NOSCRIPT") && pending.command.include_source()) {
      dispatch(pending, os::Address(node), asking);
    } else {
      if (is_unknown_command(reply.text)) greet(*pending.connection);
      const Error error = refusal(reply.text, pending.command.route());
      if (error.fault() == Fault::read_only || reply.text.starts_with("CLUSTERDOWN")) doubt(node);
      throw Error(error);
    }
  }
}

bool Client::follow(const Reply& reply, const os::Address& from) {
  const auto redirection = parse_redirection(reply.text, from);
  if (!reply.is_error() || !redirection || !redirection->permanent) return false;
  slots_.assign(redirection->slot, redirection->slot, redirection->to);
  return true;
}

void Client::survey() {
  persist([&] {
    const auto connection = connection_to(node_for({}));
    try {
      if (greet(*connection).clustered) slots_.survey(*connection);
      reached_ = true;
    } catch (const Error&) {
      doubt(connection->peer());
      throw;
    }
  });
}

std::vector<os::Address> Client::primaries() {
  survey();
  return is_cluster() ? slots_.primaries() : std::vector{node_for({})};
}

Duration Client::patience_for(const Error& error) const {
  if (!error.is_outage() || (!reached_ && error.fault() != Fault::busy)) return {};
  if (is_cluster() || sentinels_) return failover_patience * timeout();
  if (error.fault() == Fault::read_only) return {};
  // Nobody else can be asked to wait while the private server reads its data.
  const bool own_server = dialer_.settings().url.kind == Url::Kind::local;
  return own_server && contains(error.what(), ": LOADING") ? longest_duration : timeout();
}

void Client::wait_on(os::Wait& wait) const {
  if (sentinels_) sentinels_->wait_on(wait);
}

bool Client::primary_changed(const os::Wait& wait) {
  if (!sentinels_ || !sentinels_->has_news(wait)) return false;
  const os::Address primary = sentinels_->primary();
  return connections_.empty() || connections_.back()->peer() != primary;
}

os::Address Client::node_for(std::string_view key) {
  return sentinels_ ? sentinels_->primary() : slots_.node_for(key);
}

std::shared_ptr<Connection> Client::connection_to(const os::Address& node) {
  std::erase_if(connections_, [&](const auto& connection) {
    return connection->peer() == node ? !connection->is_usable() : sentinels_.has_value();
  });
  for (const auto& connection : connections_) {
    if (connection->peer() == node) return connection;
  }
  return connections_.emplace_back(dial(node));
}

std::shared_ptr<Connection> Client::dial(const os::Address& node) {
  try {
    auto connection = dialer_.dial(node);
    if (sentinels_ && !greet(*connection).primary) {
      throw Error(Fault::read_only, "the sentinels name ", node.text(), ", but it is a replica");
    }
    return connection;
  } catch (const Error& error) {
    doubt(node);
    if (sentinels_) reached_ = true;  // They answered, and will find another primary.
    const bool looks_unset = !reached_ && dialer_.settings().url.kind == Url::Kind::server;
    if (!looks_unset || !std::string_view(error.what()).starts_with("cannot connect")) throw;
    throw Error(error.fault(), error.what(),
                "; name your server with --url or $TQ_URL, or use --local for a private one");
  }
}

void Client::doubt(const os::Address& node) {
  std::erase_if(connections_, [&](const auto& connection) { return connection->peer() == node; });
  if (sentinels_) {
    sentinels_->doubt();
  } else {
    slots_.doubt(node);
  }
}

}  // namespace tq::redis
