#include "redis/tls.h"

#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "os/fd.h"
#include "os/wait.h"

namespace tq::redis {
namespace {

void* find_symbol(const char* name) {
  static void* const library = dlopen(cat("libssl.so.", OPENSSL_SHLIB_VERSION).c_str(), RTLD_LAZY);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) throw Error(Fault::refused, "TLS needs OpenSSL 3; install libssl3");
  return symbol;
}

// The OpenSSL function of this name, with the type that its header gives it.
#define OPENSSL(name)                                                                      \
  ([] {                                                                                    \
    static auto* const function = reinterpret_cast<decltype(&(name))>(find_symbol(#name)); \
    return function;                                                                       \
  }())

// The value is shown only if a file has that name, in case it is a private key itself.
void require(int result, std::string_view option, const std::string& file,
             std::string_view advice = {}) {
  if (result == 1) return;
  if (access(file.c_str(), F_OK) != 0) {
    throw Error(Fault::usage, "cannot find the file named by ", option, ": ", os::last_error());
  }
  throw Error(Fault::usage, "cannot use ", option, " ", quote(file), ": ", TlsSession::last_error(),
              advice);
}

bool is_for(X509* certificate, const std::string& host) {
  if (os::is_ip_address(host)) return OPENSSL(X509_check_ip_asc)(certificate, host.c_str(), 0) == 1;
  return OPENSSL(X509_check_host)(certificate, host.data(), host.size(),
                                  X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, nullptr) == 1;
}

}  // namespace

TlsContext::TlsContext(const TlsSettings& settings, std::string url_host)
    : url_host_(std::move(url_host)), chosen_name_(settings.name), verify_(!settings.insecure) {
  OPENSSL(OPENSSL_init_ssl)(OPENSSL_INIT_NO_ATEXIT, nullptr);
  context_.reset(OPENSSL(SSL_CTX_new)(OPENSSL(TLS_client_method)()), OPENSSL(SSL_CTX_free));
  SSL_CTX* context = context_.get();
  if (context == nullptr) {
    throw Error(Fault::refused, "cannot set up TLS: ", TlsSession::last_error());
  }
  OPENSSL(SSL_CTX_ctrl)(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
  OPENSSL(SSL_CTX_ctrl)(context, SSL_CTRL_MODE, SSL_MODE_ENABLE_PARTIAL_WRITE, nullptr);
  // The protocol has its own framing, so a cut stream cannot pass for a whole reply.
  OPENSSL(SSL_CTX_set_options)(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  OPENSSL(SSL_CTX_set_verify)(context, verify_ ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  if (!settings.ca_file.empty()) {
    require(OPENSSL(SSL_CTX_load_verify_file)(context, settings.ca_file.c_str()), "--cacert",
            settings.ca_file);
  } else if (verify_) {
    OPENSSL(SSL_CTX_set_default_verify_paths)(context);
  }
  if (!settings.certificate_file.empty()) {
    // Otherwise OpenSSL asks for a passphrase, and with no terminal reads it from the tasks on
    // stdin.
    OPENSSL(SSL_CTX_set_default_passwd_cb)(context, [](char*, int, int, void*) { return -1; });
    const std::string& chain = settings.certificate_file;
    const std::string& key = settings.key_file.empty() ? chain : settings.key_file;
    require(OPENSSL(SSL_CTX_use_certificate_chain_file)(context, chain.c_str()), "--cert", chain);
    require(OPENSSL(SSL_CTX_use_PrivateKey_file)(context, key.c_str(), SSL_FILETYPE_PEM), "--key",
            key, "; it must be PEM with no passphrase");
    require(OPENSSL(SSL_CTX_check_private_key)(context), "--key", key);
  }
}

TlsSession TlsContext::handshake(const os::Fd& socket, const os::Address& peer,
                                 Duration timeout) const {
  TlsSession session;
  session.ssl_.reset(OPENSSL(SSL_new)(context_.get()), OPENSSL(SSL_free));
  SSL* ssl = session.ssl_.get();
  if (ssl == nullptr || OPENSSL(SSL_set_fd)(ssl, socket.get()) != 1) throw std::bad_alloc();
  std::string name = os::is_ip_address(peer.host) ? url_host_ : peer.host;
  if (!chosen_name_.empty()) name = chosen_name_;
  if (!os::is_ip_address(name)) {
    OPENSSL(SSL_ctrl)(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
  }
  const Time deadline = now() + timeout;
  for (ssize_t result = 0; (result = session.translate(OPENSSL(SSL_connect)(ssl))) != 1;) {
    const bool waiting = result < 0 && errno == EAGAIN;
    if (waiting && os::wait_for(socket.get(), session.wanted_event(), deadline)) continue;
    const long problem = OPENSSL(SSL_get_verify_result)(ssl);
    if (verify_ && problem != X509_V_OK) {
      OPENSSL(ERR_clear_error)();
      throw Error(Fault::refused, "the certificate of ", peer.text(),
                  " is not trusted: ", OPENSSL(X509_verify_cert_error_string)(problem),
                  "; name its authority with --cacert");
    }
    throw Error(
        Fault::unreachable, "TLS handshake with ", peer.text(),
        " failed: ", waiting || result == 0 ? "no answer" : TlsSession::last_error(),
        "; use redis:// if the port is not TLS, or --cert if it wants a client certificate");
  }
  X509* certificate = OPENSSL(SSL_get0_peer_certificate)(ssl);
  const bool is_named =
      certificate != nullptr &&
      (chosen_name_.empty() ? is_for(certificate, peer.host) ||
                                  (!os::is_ip_address(name) && is_for(certificate, name))
                            : is_for(certificate, name));
  if (verify_ && !is_named) {
    throw Error(Fault::refused, "the certificate of ", peer.text(),
                " is for another host name; connect by the name that it was issued for, or give "
                "that name with --tls-name");
  }
  return session;
}

ssize_t TlsSession::read(std::span<char> buffer) {
  return translate(OPENSSL(SSL_read)(ssl_.get(), buffer.data(), static_cast<int>(buffer.size())));
}

ssize_t TlsSession::write(std::string_view bytes) {
  const auto size = static_cast<int>(std::min<std::size_t>(bytes.size(), INT_MAX));
  return translate(OPENSSL(SSL_write)(ssl_.get(), bytes.data(), size));
}

ssize_t TlsSession::translate(int result) {
  if (result > 0) return result;
  const int system_error = errno;
  const int error = OPENSSL(SSL_get_error)(ssl_.get(), result);
  if (error == SSL_ERROR_ZERO_RETURN) return 0;
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
    wanted_event_ = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    errno = EAGAIN;
  } else {
    errno = error == SSL_ERROR_SYSCALL && system_error != EAGAIN ? system_error : EPROTO;
  }
  return -1;
}

// Also empties OpenSSL's error queue, which would make the next call on any session look failed.
std::string TlsSession::last_error() {
  std::string system_error = os::last_error();
  const char* reason = OPENSSL(ERR_reason_error_string)(OPENSSL(ERR_get_error)());
  OPENSSL(ERR_clear_error)();
  return reason != nullptr ? reason : system_error;
}

}  // namespace tq::redis
