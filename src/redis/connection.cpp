#include "redis/connection.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace tq::redis {
namespace {

constexpr std::size_t largest_gathered = std::size_t{64} << 10U;

// This is the largest TLS record, so OpenSSL keeps nothing back that poll could not see. Small
// pieces also suit hiredis, which moves its unparsed bytes after each reply.
constexpr std::size_t read_size = 16384;

// A long reply is read over several turns, so that the loop can do other things between them.
constexpr int reads_per_turn = 32;

// After a hang-up, the server gets this long beyond a round trip to close the connection.
constexpr Duration time_to_close = 1s;

// If a timeout is noticed this late, tq itself was paused, and perhaps the server with it.
constexpr Duration sign_of_a_pause = 250ms;

}  // namespace

Connection::Connection(os::Address peer, os::Fd socket, std::optional<TlsSession> tls,
                       Duration timeout)
    : peer_(std::move(peer)), socket_(std::move(socket)), tls_(std::move(tls)), timeout_(timeout) {}

void Connection::send(RequestPtr request) {
  // Sending the source the first time is quicker than learning that the server lacks it.
  if (const Script* script = request->command.script();
      script != nullptr && sent_scripts_.insert(script).second) {
    request->command.include_source();
  }
  request->reply = {};
  const Time time = now();
  if (is_idle()) last_progress_ = time;
  const std::uint64_t start = std::exchange(queued_, queued_ + request->command.wire().size());
  awaited_.push_back({request, start, queued_, time});
  unsent_.push_back(std::move(request));
}

void Connection::gather_unsent() {
  gathered_.clear();
  large_.reset();
  while (!unsent_.empty() &&
         gathered_.size() + unsent_.front()->command.size() <= largest_gathered) {
    gathered_ += unsent_.front()->command.wire();
    unsent_.pop_front();
  }
  writing_ = gathered_;
  if (!gathered_.empty()) return;
  large_ = std::move(unsent_.front());
  unsent_.pop_front();
  writing_ = large_->command.wire();
}

void Connection::flush() {
  while (!has_failed_ && has_unsent()) {
    if (writing_.empty()) gather_unsent();
    const ssize_t sent =
        tls_ ? tls_->write(writing_)
             : ::send(socket_.get(), writing_.data(), writing_.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return;
    if (sent <= 0) {
      const std::string cause = tls_ ? TlsSession::last_error() : os::last_error();
      read();  // A server that hangs up on a request usually says why first.
      lose(cause);
      return;
    }
    // Later requests that merely fit into the socket's buffer are no sign of life.
    if (!is_idle() && written_ < awaited_.front().end) last_progress_ = now();
    written_ += static_cast<std::size_t>(sent);
    writing_.remove_prefix(static_cast<std::size_t>(sent));
  }
  large_.reset();
}

void Connection::read() {
  for (int i = 0; i < reads_per_turn && !has_failed_ && read_once(); ++i) {
  }
}

// Returns true if more may have arrived.
bool Connection::read_once() {
  std::array<char, read_size> buffer;
  const ssize_t bytes =
      tls_ ? tls_->read(buffer) : ::read(socket_.get(), buffer.data(), buffer.size());
  if (bytes == 0) lose("closed by the server");
  if (bytes < 0 && errno != EAGAIN) lose(tls_ ? TlsSession::last_error() : os::last_error());
  if (bytes <= 0) return false;
  last_progress_ = now();
  parser_.feed({buffer.data(), static_cast<std::size_t>(bytes)});
  while (auto reply = parser_.next()) accept(std::move(*reply));
  if (parser_.failed()) {
    fail(cat("cannot talk to ", peer_.text(),
             ": it does not speak the Redis protocol; check the port, and whether it needs "
             "rediss://"),
         Fault::refused);
  }
  return tls_ || static_cast<std::size_t>(bytes) == buffer.size();
}

void Connection::accept(Reply reply) {
  if (is_idle()) {
    messages_.push_back(std::move(reply));
    return;
  }
  Awaited& first = awaited_.front();
  Reply& whole = first.request->reply;
  if (first.request->command.replies() == 1) {
    whole = std::move(reply);
  } else {
    if (reply.is_error() && !whole.is_error()) {
      static_cast<Value&>(whole) = static_cast<Value&>(reply);
    }
    whole.parts.push_back(std::move(reply));
    if (whole.parts.size() < first.request->command.replies()) return;
  }
  round_trip_ = std::min(round_trip_.value_or(Duration::max()), last_progress_ - first.queued_at);
  finished_.push_back(std::move(first.request));
  awaited_.pop_front();
}

Time Connection::deadline() const {
  if (has_hung_up_) return last_progress_ + time_to_close + round_trip_.value_or(0s);
  return is_idle() ? never
                   : last_progress_ + timeout_ + awaited_.front().request->command.blocking_time();
}

void Connection::wait_on(os::Wait& wait) {
  flush();
  if (!finished_.empty()) wait.skip();
  if (has_failed_) return;
  const bool wants_to_write = has_unsent() && (!tls_ || tls_->wanted_event() == POLLOUT);
  wait.on(socket_.get(), wants_to_write ? POLLIN | POLLOUT : POLLIN);
  wait.until(deadline());
}

void Connection::advance(const os::Wait& wait) {
  if (has_failed_) return;
  if (is_readable(wait) || now() >= deadline()) read();
  if (wait.ready(socket_.get(), POLLOUT)) flush();
  if (now() < deadline()) return;
  if (now() - deadline() > sign_of_a_pause) {
    last_progress_ = now();
    return;
  }
  const bool is_sent = is_idle() || written_ >= awaited_.front().end;
  fail(cat("cannot talk to ", peer_.text(), is_sent ? ": no answer in " : ": it read nothing for ",
           format_duration(deadline() - last_progress_)));
}

Reply Connection::call(Command command) {
  const auto request = std::make_shared<Request>(Request{std::move(command)});
  if (has_failed_) throw Error(Fault::unreachable, "lost the connection to ", peer_.text());
  send(request);
  for (os::Wait wait; take_finished().empty(); advance(wait)) {
    wait_on(wait);
    wait.block();
  }
  return request->take();
}

void Connection::hang_up() {
  if (std::exchange(has_hung_up_, true)) return;
  last_progress_ = now();
  shutdown(socket_.get(), SHUT_WR);
}

void Connection::lose(std::string_view cause) {
  std::string_view hint = tls_ ? " (if it wants a client certificate, use --cert)"
                               : " (if the port is TLS, use rediss://)";
  if (peer_.port == 0) hint = " (see the server's log)";
  fail(cat("lost the connection to ", peer_.text(), ": ", cause, round_trip_ ? "" : hint));
}

void Connection::fail(const std::string& message, std::optional<Fault> fault) {
  if (std::exchange(has_failed_, true)) return;
  shutdown(socket_.get(), SHUT_RDWR);
  for (Awaited& awaited : std::exchange(awaited_, {})) {
    Request& request = *awaited.request;
    // Of several commands in one request, the first may run before the last is written.
    const bool may_have_run =
        request.command.replies() == 1 ? written_ >= awaited.end : written_ > awaited.start;
    // A refusal that came just before the end explains more than the end does.
    if (!request.reply.is_error()) {
      request.error.emplace(fault.value_or(may_have_run ? Fault::reply_lost : Fault::unreachable),
                            message);
    }
    finished_.push_back(std::move(awaited.request));
  }
}

}  // namespace tq::redis
