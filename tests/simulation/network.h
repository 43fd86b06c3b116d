// The sockets of every actor, and the nodes at their other ends. Bytes keep their order on each
// connection. The nodes share one real server, and imitate only what it cannot do in simulated time
// or alone: slots, blocking, subscriptions and refused connections.
#pragma once

#include <deque>

#include "simulation/world.h"

namespace tq::simulation {

class Network {
 public:
  explicit Network(World& world) : world_(world), nodes_(world.scenario.distances.size()) {}

  // Nothing is ever sent to this address. A node is known by its port.
  static os::Address address_of(std::size_t node);

  // These stand in for the system calls of the same names.
  bool connect(Actor& actor, int fd, std::uint16_t port);
  void send(int fd, std::string_view bytes);
  std::optional<std::size_t> read(int fd, std::span<char> buffer);  // Nothing if it would block.
  void shutdown(int fd);
  void close(int fd);

  [[nodiscard]] bool has(int fd) const { return sockets_.contains(fd); }
  [[nodiscard]] bool is_readable(int fd) const;

  // The node drops its connections, and refuses new ones.
  void take_down(std::size_t node, Time until);

  // The node answers nothing, and catches up afterwards.
  void silence(std::size_t node, Time until) { nodes_[node].silent_until = until; }

  // Every node is at maxclients.
  void refuse_clients(Time until) { full_until_ = until; }

 private:
  struct Node {
    Time down_until{};
    Time silent_until{};
  };

  struct Request {
    Words words;
    Time sent_at;
  };

  struct Socket {
    Actor* actor = nullptr;
    std::size_t node = 0;
    redis::ReplyParser parser;
    Time last_to_node{};
    Time last_to_actor{};
    bool has_shut_down = false;

    // This is the node's end.
    std::deque<Request> requests;
    bool is_blocked = false;  // Its first request is a BLMOVE that waits.
    std::uint64_t blockings = 0;
    std::set<std::string> channels;
    bool is_dropped = false;
    bool loses_replies = false;

    // This is the actor's end.
    std::string received;
    bool is_at_end = false;
  };
  using SocketPtr = std::shared_ptr<Socket>;

  Duration one_way(const Socket& socket);
  void to_node(const SocketPtr& socket, std::function<void()> arrival);
  void to_actor(const SocketPtr& socket, std::optional<std::string> bytes);
  void strike(const SocketPtr& socket, LinkFault fault);
  void drop(const SocketPtr& socket);

  void serve(const SocketPtr& socket);
  void serve_blocked();
  std::optional<std::string> answer(const SocketPtr& socket, const Request& request);
  std::optional<std::string> move_or_block(const SocketPtr& socket, const Request& request);
  redis::Reply execute(const Socket& socket, const Words& words, Time sent_at);
  [[nodiscard]] std::optional<std::string> misdirection(const Socket& socket,
                                                        const Words& words) const;
  [[nodiscard]] std::string slot_ranges() const;

  World& world_;
  std::vector<Node> nodes_;
  Time full_until_{};
  std::map<int, SocketPtr> sockets_;  // By the actor's descriptor, which differs in a replay.
  std::list<SocketPtr> accepted_;     // The oldest comes first.
  std::list<SocketPtr> blocked_;      // The one that has waited longest comes first.
};

}  // namespace tq::simulation
