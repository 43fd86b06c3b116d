#include "redis/connection.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "os/wait.h"
#include "redis/refusal.h"

namespace tq::redis {

Connection::Connection(os::Address peer, os::Fd socket, std::optional<TlsSession> tls,
                       Duration timeout)
    : peer_(std::move(peer)), socket_(std::move(socket)), tls_(std::move(tls)), timeout_(timeout) {}

Connection::Ticket Connection::send(Command& command) {
  if (failure_) throw Error(Fault::unreachable, *failure_);
  for (std::string_view rest = command.wire(); !rest.empty();) {
    const ssize_t sent =
        tls_ ? tls_->write(rest) : ::send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent > 0) {
      rest.remove_prefix(static_cast<std::size_t>(sent));
    } else if (sent == 0 || errno != EAGAIN) {
      // A server that hangs up on a request usually says why first.
      const std::string cause = io_error();
      const auto parting = asked_ == answered_ ? poll() : std::nullopt;
      failure_ = loss(cause);
      if (parting && parting->is_error()) throw refusal(parting->text, command.route());
      throw Error(Fault::unreachable, *failure_);
    } else if (!os::wait_for(fd(), event_for(POLLOUT), now() + timeout_)) {
      fail(Fault::unreachable, cat("it read nothing for ", format_duration(timeout_)));
    }
  }
  return {std::exchange(asked_, asked_ + command.replies()), command.replies()};
}

Reply Connection::receive(Ticket ticket, Duration extra_time) {
  Reply answer;
  for (std::size_t i = 0; i < ticket.replies; ++i) {
    Reply reply = receive_one(ticket.first + i, extra_time);
    if (answer.is_error()) continue;
    if (ticket.replies == 1 || reply.is_error()) {
      answer = std::move(reply);
    } else {
      answer.parts.push_back(std::move(reply));
    }
  }
  last_used_ = now();
  return answer;
}

Reply Connection::receive_one(std::uint64_t place, Duration extra_time) {
  if (auto early = unclaimed_.extract(place)) return std::move(early.mapped());
  if (failure_) throw Error(Fault::reply_lost, *failure_);
  while (true) {
    if (auto reply = parser_.next()) {
      if (answered_++ == place) return std::move(*reply);
      unclaimed_.emplace(answered_ - 1, std::move(*reply));
    } else if (parser_.failed()) {
      fail(Fault::refused,
           "it does not speak the Redis protocol; check the port, and whether it needs rediss://");
    } else if (!read_some()) {
      if (failure_) throw Error(Fault::reply_lost, *failure_);
      if (!os::wait_for(fd(), event_for(POLLIN), now() + timeout_ + extra_time)) {
        fail(Fault::reply_lost, cat("no answer in ", format_duration(timeout_ + extra_time)));
      }
    }
  }
}

std::optional<Reply> Connection::poll() {
  do {
    if (auto reply = parser_.next()) {
      answered_ = std::min(answered_ + 1, asked_);
      last_used_ = now();
      return reply;
    }
  } while (!parser_.failed() && read_some());
  return std::nullopt;
}

bool Connection::is_usable() {
  if (!failure_ && asked_ == answered_ && now() - last_used_ > 1ms) read_some();
  return !failure_ && !parser_.failed();
}

void Connection::hang_up(Time deadline) {
  shutdown(fd(), SHUT_WR);
  while (!failure_ && os::wait_for(fd(), POLLIN, deadline)) read_some();
}

// False if nothing has arrived; sets failure_ if nothing ever will.
bool Connection::read_some() {
  // hiredis moves its unparsed bytes after each reply, so small pieces are faster. This is also
  // the largest TLS record, so OpenSSL keeps nothing back that poll could not see.
  static std::array<char, 16384> buffer;
  const ssize_t bytes = tls_ ? tls_->read(buffer) : read(fd(), buffer.data(), buffer.size());
  if (bytes > 0) {
    parser_.feed({buffer.data(), static_cast<std::size_t>(bytes)});
  } else if (bytes == 0 || errno != EAGAIN) {
    failure_ = loss(bytes == 0 ? "closed by the server" : io_error());
  }
  return bytes > 0;
}

std::string Connection::loss(std::string_view cause) const {
  std::string_view hint = tls_ ? " (if it wants a client certificate, use --cert)"
                               : " (if the port is TLS, use rediss://)";
  if (peer_.port == 0) hint = " (see the server's log)";
  return cat("lost the connection to ", peer_.text(), ": ", cause, answered_ == 0 ? hint : "");
}

std::string Connection::io_error() const {
  return tls_ ? TlsSession::last_error() : os::last_error();
}

void Connection::fail(Fault fault, std::string_view cause) {
  failure_ = cat("cannot talk to ", peer_.text(), ": ", cause);
  shutdown(fd(), SHUT_RDWR);
  throw Error(fault, *failure_);
}

}  // namespace tq::redis
