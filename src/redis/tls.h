// TLS over a connected socket. OpenSSL is loaded at first use, so a plain connection never pays
// for it. No session exists until the server's certificate and name have been verified.
#pragma once

#include <sys/types.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "os/socket.h"
#include "redis/url.h"

struct ssl_ctx_st;
struct ssl_st;

namespace tq::redis {

class TlsSession {
 public:
  // Like read(2) and write(2) on a non-blocking socket.
  ssize_t read(std::span<char> buffer);
  ssize_t write(std::string_view bytes);

  // What to wait for after EAGAIN, which need not match the direction of the call.
  [[nodiscard]] short wanted_event() const { return wanted_event_; }

  // OpenSSL's words for the last failure.
  static std::string last_error();

 private:
  friend class TlsContext;
  ssize_t translate(int result);

  std::shared_ptr<ssl_st> ssl_;
  short wanted_event_ = 0;
};

class TlsContext {
 public:
  // Nodes that a cluster or a sentinel names by IP address may show a certificate for `url_host`.
  TlsContext(const TlsSettings& settings, std::string url_host);

  [[nodiscard]] TlsSession handshake(const os::Fd& socket, const os::Address& peer,
                                     Duration timeout) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
  std::string url_host_;
  std::string chosen_name_;
  bool verify_;
};

}  // namespace tq::redis
