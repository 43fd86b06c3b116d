// One open socket to one server, which never blocks. Replies come back in the order of their
// requests. When the connection fails, each request's error says whether it can have run:
// Fault::unreachable if not, and Fault::reply_lost if it may have.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>

#include "base/error.h"
#include "os/socket.h"
#include "os/wait.h"
#include "redis/command.h"
#include "redis/reply.h"
#include "redis/tls.h"

namespace tq::redis {

// Requests in one lane share a connection to each node. A command that blocks needs a lane of its
// own.
using Lane = std::size_t;
inline constexpr Lane main_lane = 0;

struct Route {
  std::optional<os::Address> node{};  // Set if the command's first key does not decide it.
  Lane lane = main_lane;
};

// A command on its way, shared between its sender and the client that carries it.
struct Request {
  Command command;
  Route route{};
  bool is_done = false;
  Reply reply{};
  std::optional<Error> error{};
  std::uint64_t finish_order = 0;  // A request that is done later has a higher number.
  int redirections = 0;
  bool is_asking = false;  // It follows an ASK redirection.

  // Returns the reply or throws the error. The request must be done.
  Reply take() {
    if (error) throw Error(*error);
    return std::move(reply);
  }
};

using RequestPtr = std::shared_ptr<Request>;

class Connection {
 public:
  // `timeout` is how long the server may stay silent while it owes a reply.
  Connection(os::Address peer, os::Fd socket, std::optional<TlsSession> tls, Duration timeout);

  // Only queues the request, so that all the requests of one turn leave in one write.
  void send(RequestPtr request);

  // Writes what the socket takes now.
  void flush();

  // Reads what has arrived.
  void read();

  void wait_on(os::Wait& wait);
  void advance(const os::Wait& wait);

  // The requests that have got their reply or their error since the last call.
  std::vector<RequestPtr> take_finished() { return std::exchange(finished_, {}); }

  // What the server has sent unasked since the last call, as it does to a subscriber.
  std::vector<Reply> take_messages() { return std::exchange(messages_, {}); }

  // Blocks until the reply comes. An error reply is returned, not thrown.
  Reply call(Command command);

  // Tells the server that nothing more will come. It then cancels a blocked command, and closes.
  // If it stays silent instead, the connection soon fails.
  void hang_up();

  [[nodiscard]] bool is_readable(const os::Wait& wait) const {
    return wait.ready(socket_.get(), ~POLLOUT);
  }
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] bool has_unsent() const { return written_ < queued_; }
  [[nodiscard]] bool is_idle() const { return awaited_.empty(); }
  [[nodiscard]] Duration idle_time() const { return is_idle() ? now() - last_progress_ : 0s; }
  [[nodiscard]] Time last_progress() const { return last_progress_; }
  [[nodiscard]] const os::Address& peer() const { return peer_; }

  // The shortest time that a request has taken, or nothing before the first reply.
  [[nodiscard]] std::optional<Duration> round_trip() const { return round_trip_; }

 private:
  struct Awaited {
    RequestPtr request;
    // Where the request lies in the stream of bytes to the server.
    std::uint64_t start;
    std::uint64_t end;
    Time queued_at;
  };

  void gather_unsent();
  bool read_once();
  void accept(Reply reply);
  [[nodiscard]] Time deadline() const;
  void lose(std::string_view cause);
  void fail(const std::string& message, std::optional<Fault> fault = {});

  os::Address peer_;
  os::Fd socket_;
  std::optional<TlsSession> tls_;
  Duration timeout_;
  ReplyParser parser_;
  std::set<const Script*> sent_scripts_;

  std::deque<Awaited> awaited_;
  std::deque<RequestPtr> unsent_;
  std::string gathered_;      // Copies of small requests, for one write.
  RequestPtr large_;          // A large request is written without a copy.
  std::string_view writing_;  // What is left of one of those two.
  std::uint64_t queued_ = 0;  // This and written_ count bytes.
  std::uint64_t written_ = 0;

  std::vector<RequestPtr> finished_;
  std::vector<Reply> messages_;
  bool has_hung_up_ = false;
  Time last_progress_ = now();
  std::optional<Duration> round_trip_;
  bool has_failed_ = false;
};

}  // namespace tq::redis
