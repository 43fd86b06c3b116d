// One socket to one server. Every wait has a deadline, and a failure says whether the request can
// have run: Fault::unreachable if not, Fault::reply_lost if it may have.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "base/error.h"
#include "os/socket.h"
#include "redis/command.h"
#include "redis/reply.h"
#include "redis/tls.h"

namespace tq::redis {

class Connection {
 public:
  // The places of a request's replies in the stream.
  struct Ticket {
    std::uint64_t first = 0;
    std::size_t replies = 0;
  };

  Connection(os::Address peer, os::Fd socket, std::optional<TlsSession> tls, Duration timeout);

  Ticket send(Command& command);

  // Tickets may be redeemed in any order. An error reply is returned, not thrown.
  Reply receive(Ticket ticket, Duration extra_time = {});

  Reply call(Command command, Duration extra_time = {}) {
    return receive(send(command), extra_time);
  }

  // The next reply or published message, if it has arrived. Not to be mixed with open tickets.
  std::optional<Reply> poll();

  // False if it failed, or the server closed it while it lay unused.
  bool is_usable();

  // Returns once the server has dropped the connection, and so any command blocked on it.
  void hang_up(Time deadline);

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] const os::Address& peer() const { return peer_; }

 private:
  Reply receive_one(std::uint64_t place, Duration extra_time);
  bool read_some();
  [[nodiscard]] short event_for(short direction) const {
    return tls_ ? tls_->wanted_event() : direction;
  }
  [[nodiscard]] std::string io_error() const;
  [[nodiscard]] std::string loss(std::string_view cause) const;
  [[noreturn]] void fail(Fault fault, std::string_view cause);

  os::Address peer_;
  os::Fd socket_;
  std::optional<TlsSession> tls_;
  Duration timeout_;
  ReplyParser parser_;
  std::uint64_t asked_ = 0;
  std::uint64_t answered_ = 0;
  std::map<std::uint64_t, Reply> unclaimed_;
  Time last_used_ = now();
  std::optional<std::string> failure_;
};

}  // namespace tq::redis
