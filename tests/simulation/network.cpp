#include "simulation/network.h"

namespace tq::simulation {
namespace {

using Kind = redis::Value::Kind;

constexpr std::uint16_t first_port = 1;

// This is longer than tq waits for a reply, so a late request may run after its sender gave up.
constexpr Duration longest_lateness = 8s;

std::string bulk(std::string_view text) { return cat("$", text.size(), "\r\n", text, "\r\n"); }
std::string integer(std::integral auto number) { return cat(":", number, "\r\n"); }

std::string array(const Words& items) {
  std::string bytes = cat("*", items.size(), "\r\n");
  for (const std::string& item : items) bytes += item;
  return bytes;
}

// NOLINTNEXTLINE(misc-no-recursion): a reply is a tree.
std::string encode(const redis::Value& value) {
  switch (value.kind) {
    case Kind::nil: return "$-1\r\n";
    case Kind::integer: return integer(value.integer);
    case Kind::text: return bulk(value.text);
    case Kind::error: return cat("-", value.text, "\r\n");
    case Kind::array: break;
  }
  Words items;
  for (const redis::Value& item : value.items) items.push_back(encode(item));
  return array(items);
}

std::span<const std::string> keys_of(std::span<const std::string> words) {
  const std::string& name = words[0];
  if (name.starts_with("EVAL")) return words.subspan(3, std::stoul(words[2]));
  if (name.ends_with("LMOVE")) return words.subspan(1, 2);
  if (name == "DEL" || name == "EXISTS") return words.subspan(1);
  return words.subspan(1, words.size() > 1 ? 1 : 0);
}

}  // namespace

// The actors' ends
// ---------------------------------------------------------------------------------

os::Address Network::address_of(std::size_t node) {
  return {"192.0.2.1", static_cast<std::uint16_t>(first_port + node)};
}

bool Network::connect(Actor& actor, int fd, std::uint16_t port) {
  const std::size_t node = port - first_port;
  if (actor.is_killed() || world_.now() < nodes_.at(node).down_until) return false;
  const auto socket = sockets_[fd] = accepted_.emplace_back(std::make_shared<Socket>());
  socket->actor = &actor;
  socket->node = node;
  if (world_.now() < full_until_) {
    to_node(socket, [this, socket] {
      to_actor(socket, "-ERR max number of clients reached\r\n");
      drop(socket);
    });
  }
  return true;
}

void Network::send(int fd, std::string_view bytes) {
  const SocketPtr socket = sockets_.at(fd);
  if (socket->actor->is_killed() || socket->has_shut_down) return;
  const std::optional<LinkFault> fault = std::exchange(socket->actor->link_fault, std::nullopt);
  if (fault) strike(socket, *fault);
  std::vector<Request> requests;
  socket->parser.feed(bytes);
  while (const auto command = socket->parser.next()) {
    requests.push_back({{}, world_.now()});
    for (const redis::Value& word : command->items) requests.back().words.emplace_back(word.text);
  }
  to_node(socket, [this, socket, requests = std::move(requests), fault] {
    socket->requests.insert(socket->requests.end(), requests.begin(), requests.end());
    socket->loses_replies = fault == LinkFault::lost_reply;
    serve(socket);
    serve_blocked();
    if (socket->loses_replies) drop(socket);
  });
}

std::optional<std::size_t> Network::read(int fd, std::span<char> buffer) {
  if (!is_readable(fd)) return std::nullopt;
  std::string& received = sockets_.at(fd)->received;
  const std::size_t size = received.copy(buffer.data(), buffer.size());
  received.erase(0, size);
  return size;
}

bool Network::is_readable(int fd) const {
  const Socket& socket = *sockets_.at(fd);
  return !socket.received.empty() || socket.is_at_end;
}

void Network::shutdown(int fd) {
  const SocketPtr socket = sockets_.at(fd);
  if (!std::exchange(socket->has_shut_down, true)) {
    to_node(socket, [this, socket] { drop(socket); });
  }
}

void Network::close(int fd) {
  shutdown(fd);
  sockets_.erase(fd);
}

// The way between
// ----------------------------------------------------------------------------------

Duration Network::one_way(const Socket& socket) {
  const Duration longest = world_.scenario.distances[socket.node] / 2;
  return longest - world_.dice.up_to(longest / 5);
}

void Network::to_node(const SocketPtr& socket, std::function<void()> arrival) {
  socket->last_to_node = std::max(
      {socket->last_to_node, world_.now() + one_way(*socket), nodes_[socket->node].silent_until});
  world_.scheduler.at(socket->last_to_node, [socket, arrival = std::move(arrival)] {
    if (!socket->is_dropped) arrival();
  });
}

// No bytes means the end of the connection.
void Network::to_actor(const SocketPtr& socket, std::optional<std::string> bytes) {
  if (bytes && socket->loses_replies) return;
  // The replies to one write mostly arrive together, but nothing may depend on that.
  const Time earliest = world_.now() + one_way(*socket);
  socket->last_to_actor =
      std::max({socket->last_to_actor, earliest, nodes_[socket->node].silent_until});
  world_.scheduler.at(socket->last_to_actor, [socket, bytes = std::move(bytes)] {
    socket->received += bytes.value_or("");
    socket->is_at_end = !bytes;
    socket->actor->wake();
  });
}

void Network::strike(const SocketPtr& socket, LinkFault fault) {
  static constexpr std::array names{"lost request", "lost reply", "late request", "late reply"};
  const bool is_late = fault == LinkFault::late_request || fault == LinkFault::late_reply;
  const Time until = world_.now() + (is_late ? world_.dice.up_to(longest_lateness) : 0s);
  world_.trace("FAULT #", socket->actor->id, " ", names.at(static_cast<std::size_t>(fault)),
               " until ", format_seconds(until - dawn));
  world_.ledger.note({Mishap::link, until, socket->actor});
  if (fault == LinkFault::lost_request) to_node(socket, [this, socket] { drop(socket); });
  Time& last = fault == LinkFault::late_request ? socket->last_to_node : socket->last_to_actor;
  last = std::max(last, until);
}

void Network::drop(const SocketPtr& socket) {
  if (std::exchange(socket->is_dropped, true)) return;
  to_actor(socket, std::nullopt);
  blocked_.remove(socket);
  accepted_.remove(socket);
}

void Network::take_down(std::size_t node, Time until) {
  nodes_[node].down_until = until;
  for (const SocketPtr& socket : std::list(accepted_)) {
    if (socket->node == node) drop(socket);
  }
}

// The nodes
// ----------------------------------------------------------------------------------------

void Network::serve(const SocketPtr& socket) {
  while (!socket->requests.empty() && !socket->is_blocked) {
    const std::optional<std::string> reply = answer(socket, socket->requests.front());
    if (!reply) return;
    socket->requests.pop_front();
    to_actor(socket, reply);
    serve_blocked();
  }
}

// As in Redis, this happens after each command, and whoever has waited longest is served first.
void Network::serve_blocked() {
  for (auto next = blocked_.begin(); next != blocked_.end();) {
    const SocketPtr socket = *next++;
    const Request& request = socket->requests.front();
    const queue::Queues& queues = world_.scenario.queues;
    const auto queue = std::ranges::find(queues, request.words[1], &queue::Queue::name);
    const bool is_empty =
        queue == queues.end()
            ? world_.store.call({"EXISTS", request.words[1]}).integer == 0
            : world_.snapshot().queues.at(static_cast<QueueId>(queue - queues.begin())).listed == 0;
    if (is_empty) continue;
    blocked_.remove(socket);
    socket->is_blocked = false;
    if (const auto reply = move_or_block(socket, request)) {
      socket->requests.pop_front();
      to_actor(socket, reply);
    }
  }
}

// Returns nothing if the command blocks.
std::optional<std::string> Network::answer(const SocketPtr& socket, const Request& request) {
  const Words& words = request.words;
  if (words[0] == "HELLO") {
    const bool is_cluster = world_.scenario.topology == Topology::cluster;
    return array(
        {bulk("mode"), bulk(is_cluster ? "cluster" : "standalone"), bulk("role"), bulk("master")});
  }
  if (words[0] == "CLUSTER") return slot_ranges();
  // Only pushes of thousands of tasks put anything between these.
  if (words[0] == "MULTI") return bulk("OK");
  if (words[0] == "EXEC") return array({});
  if (words[0] == "SUBSCRIBE") {
    std::string replies;
    for (const std::string& channel : std::span(words).subspan(1)) {
      socket->channels.insert(channel);
      replies += array({bulk("subscribe"), bulk(channel), integer(socket->channels.size())});
    }
    return replies;
  }
  if (auto refusal = misdirection(*socket, words)) return refusal;
  if (words[0] == "BLMOVE") return move_or_block(socket, request);
  return encode(execute(*socket, words, request.sent_at));
}

std::optional<std::string> Network::move_or_block(const SocketPtr& socket, const Request& request) {
  const Words& words = request.words;
  const redis::Reply reply =
      execute(*socket, {"LMOVE", words[1], words[2], words[3], words[4]}, request.sent_at);
  if (!reply.is_nil()) return encode(reply);
  socket->is_blocked = true;
  blocked_.push_back(socket);
  const std::chrono::duration<double> timeout(std::stod(words[5]));
  world_.scheduler.after(std::chrono::ceil<Duration>(timeout),
                         [this, socket, blocking = ++socket->blockings] {
                           if (blocking != socket->blockings || blocked_.remove(socket) == 0) {
                             return;
                           }
                           socket->is_blocked = false;
                           socket->requests.pop_front();
                           to_actor(socket, "*-1\r\n");
                           serve(socket);
                         });
  return std::nullopt;
}

redis::Reply Network::execute(const Socket& socket, const Words& words, Time sent_at) {
  Store::Outcome outcome = world_.execute(*socket.actor, sent_at, words);
  for (const auto& [channel, text] : outcome.published) {
    for (const SocketPtr& listener : accepted_) {
      if (!listener->channels.contains(channel)) continue;
      to_actor(listener, array({bulk("message"), bulk(channel), bulk(text)}));
    }
  }
  return std::move(outcome.reply);
}

// Returns the error for a command whose keys this node does not serve together.
std::optional<std::string> Network::misdirection(const Socket& socket, const Words& words) const {
  const auto keys = keys_of(words);
  if (keys.empty() || world_.scenario.topology == Topology::standalone) return std::nullopt;
  const redis::Slot slot = redis::slot_of(keys.front());
  if (std::ranges::any_of(keys,
                          [&](const std::string& key) { return redis::slot_of(key) != slot; })) {
    return "-CROSSSLOT Keys in request don't hash to the same slot\r\n";
  }
  const std::size_t node = world_.scenario.node_of(slot);
  if (node == socket.node) return std::nullopt;
  return cat("-MOVED ", slot, " ", address_of(node).text(), "\r\n");
}

std::string Network::slot_ranges() const {
  const auto first_slot = [&](std::size_t node) {
    return (node * redis::slot_count + nodes_.size() - 1) / nodes_.size();
  };
  Words ranges;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    const os::Address address = address_of(node);
    ranges.push_back(array({integer(first_slot(node)), integer(first_slot(node + 1) - 1),
                            array({bulk(address.host), integer(address.port)})}));
  }
  return array(ranges);
}

}  // namespace tq::simulation
