#include "redis/client.h"

#include <algorithm>

#include "base/backoff.h"
#include "os/signals.h"
#include "redis/refusal.h"

namespace tq::redis {
namespace {

constexpr int most_redirections = 5;

// A failover is awaited for this many timeouts. By default that is 30 s, twice what a cluster takes
// to give a node up.
constexpr int failover_patience = 6;

constexpr Duration longest_silence = 1s;
constexpr int round_trips_to_stall = 4;

}  // namespace

Client::Client(Settings settings)
    : dialer_(std::make_shared<Dialer>(std::move(settings))), slots_(dialer_->first_address()) {
  if (dialer_->settings().url.kind == Url::Kind::sentinel) sentinels_.emplace(dialer_);
}

RequestPtr Client::send(Command command, Route route) {
  auto request = std::make_shared<Request>(Request{std::move(command), std::move(route)});
  if (sentinels_) {
    unrouted_.push_back(request);
  } else {
    dispatch_to(request->route.node.value_or(slots_.node_for(request->command.first_key())),
                request);
  }
  return request;
}

void Client::dispatch_to(const os::Address& node, RequestPtr request) {
  const Lane lane = request->route.lane;
  auto link = std::ranges::find_if(
      links_, [&](const Link& each) { return each.lane() == lane && each.node() == node; });
  if (link == links_.end()) link = links_.emplace(link, dialer_, node, lane);
  link->send(std::move(request), blocking_);
}

void Client::follow_sentinels() {
  const os::Address* primary = nullptr;
  try {
    primary = sentinels_->primary(blocking_);
  } catch (const Error& error) {
    for (const RequestPtr& request : std::exchange(unrouted_, {})) fail(*request, error);
  }
  if (primary == nullptr) return;
  has_been_answered_ = true;
  if (primary_ != *primary) {
    primary_ = *primary;
    // Commands that are blocked on the old primary would miss what happens on the new one.
    for (Link& link : links_) {
      if (link.lane() != main_lane) link.hang_up();
    }
  }
  links_.remove_if([&](const Link& link) {
    return link.node() != primary_ && link.lane() == main_lane && link.is_idle();
  });
  for (RequestPtr& request : std::exchange(unrouted_, {})) {
    dispatch_to(*primary_, std::move(request));
  }
}

void Client::wait_on(os::Wait& wait) {
  if (!unrouted_.empty()) {
    const RequestPtr first = unrouted_.front();
    follow_sentinels();
    if (first->is_done) wait.skip();
  }
  if (sentinels_) sentinels_->wait_on(wait);
  for (Link& link : links_) link.wait_on(wait);
}

void Client::advance(const os::Wait& wait) {
  if (sentinels_ && (!unrouted_.empty() || sentinels_->has_news(wait))) follow_sentinels();
  for (Link& link : links_) {
    const std::vector<RequestPtr> finished = link.advance(wait, blocking_);
    if (const auto time = link.connection() ? link.connection()->round_trip() : std::nullopt) {
      round_trip_ = std::min(round_trip_.value_or(*time), *time);
    }
    bool has_failed = false;
    bool cannot_connect = false;
    for (const RequestPtr& request : finished) {
      examine(link, request);
      const auto fault = request->error ? std::optional(request->error->fault()) : std::nullopt;
      has_failed = has_failed || fault == Fault::unreachable || fault == Fault::reply_lost ||
                   fault == Fault::read_only || request->reply.text.starts_with("CLUSTERDOWN");
      cannot_connect = cannot_connect || fault == Fault::unreachable ||
                       (fault && request->error->code() == Code::max_clients);
    }
    if (cannot_connect && link.lane() == main_lane) free_connections_to(link.node());
    if (!has_failed || link.lane() != main_lane) continue;
    // A new connection may reach another server behind the same name.
    link.reconnect();
    sentinels_ ? sentinels_->note_failure() : slots_.avoid(link.node());
  }
}

// The server may be at maxclients, and the main lane matters most.
void Client::free_connections_to(const os::Address& node) {
  for (Link& link : links_) {
    if (link.node() == node) link.reconnect();
  }
}

// Marks a finished request as done, unless its reply says to send it again.
void Client::examine(const Link& link, RequestPtr request) {
  request->finish_order = ++finished_;
  if (request->error) {
    fail(*request, *request->error);
    return;
  }
  has_been_answered_ = true;
  const std::string_view text = request->reply.is_error() ? request->reply.text : "";
  const auto redirection = parse_redirection(text, link.node());
  if (!request->reply.is_error()) {
    request->is_done = true;
  } else if (redirection && ++request->redirections <= most_redirections) {
    request->is_asking = !redirection->permanent;
    if (redirection->permanent) {
      slots_.assign(redirection->slot, redirection->slot, redirection->to);
    }
    dispatch_to(redirection->to, std::move(request));
  } else if (text.starts_with("NOSCRIPT") && request->command.include_source()) {
    dispatch_to(link.node(), std::move(request));
  } else {
    fail(*request, refusal(text, request->command.first_key()));
  }
}

void Client::fail(Request& request, const Error& error) {
  const bool url_may_be_unset = error.code() == Code::cannot_connect && !has_been_answered_ &&
                                dialer_->settings().url.kind == Url::Kind::server;
  if (error.code() == Code::cross_slot) refuses_cross_slot_ = true;
  request.error =
      error.with(url_may_be_unset
                     ? "; name your server with --url or $TQ_URL, or use --local for a private one"
                     : "",
                 error.is_outage() ? dialer_->explain_outage() : "");
  request.is_done = true;
}

void Client::wait_once() {
  os::Wait wait;
  wait_on(wait);
  wait.block();
  advance(wait);
}

void Client::flush() {
  os::Wait unused;
  wait_on(unused);
}

void Client::await(const RequestPtr& request) {
  while (!request->is_done) wait_once();
}

Reply Client::receive(RequestPtr& request) {
  std::optional<Time> first_failure;
  for (Backoff backoff(5ms, 250ms);; os::sleep_for(backoff.next())) {
    if (first_failure) request = send(std::move(request->command), request->route);
    await(request);
    if (!request->error || !retries_) break;
    if (!first_failure) first_failure = now();
    const Error& error = *request->error;
    if (error.fault() == Fault::reply_lost && !request->command.is_repeatable()) break;
    if (now() - *first_failure >= patience_for(error)) break;
  }
  return request->take();
}

Reply Client::call(Command command, Route route) {
  RequestPtr request = send(std::move(command), std::move(route));
  return receive(request);
}

void Client::discover_nodes() {
  Reply hello;
  try {
    hello = call(Command("HELLO").add(2).repeatable());
  } catch (const Error& error) {
    if (error.code() != Code::unknown_command) throw;
  }
  const os::Address node = slots_.node_for({});
  if (!parse_hello(hello, node).is_cluster) return;
  try {
    slots_.read_slots(call(Command("CLUSTER").add("SLOTS").repeatable()), node);
  } catch (const Error& error) {
    if (error.is_outage()) throw;
    slots_.probe_slots(*dialer_->dial(node));
  }
}

std::vector<os::Address> Client::primaries() {
  discover_nodes();
  return slots_.is_cluster() ? slots_.primaries() : std::vector{slots_.node_for({})};
}

Duration Client::patience_for(const Error& error) const {
  if (!error.is_outage() || (!has_been_answered_ && error.fault() != Fault::busy)) return {};
  if (slots_.is_cluster() || sentinels_) return failover_patience * timeout();
  if (error.fault() == Fault::read_only) return {};
  // The private server is certain to finish loading its data, however long that takes.
  const bool is_local = dialer_->settings().url.kind == Url::Kind::local;
  return is_local && error.code() == Code::loading ? longest_duration : timeout();
}

Time Client::stalls_at(std::string_view key) const {
  const os::Address& node = slots_.node_for(key);
  for (const Link& link : links_) {
    if (link.lane() != main_lane || link.node() != node || link.is_idle()) continue;
    return link.silent_since() + longest_silence + round_trips_to_stall * round_trip();
  }
  return never;
}

void Client::hang_up(Lane lane) {
  for (Link& link : links_) {
    if (link.lane() == lane) link.hang_up();
  }
}

void Client::close(Lane lane) {
  links_.remove_if([&](const Link& link) { return link.lane() == lane; });
}

std::vector<Reply> Client::take_messages(Lane lane) {
  std::vector<Reply> messages;
  for (Link& link : links_) {
    if (link.lane() == lane) std::ranges::move(link.take_messages(), std::back_inserter(messages));
  }
  return messages;
}

bool Client::is_open(Lane lane) const {
  return std::ranges::any_of(links_, [&](const Link& link) {
    return link.lane() == lane && link.connection() != nullptr;
  });
}

}  // namespace tq::redis
