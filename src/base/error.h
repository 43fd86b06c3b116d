// The one exception type. Its fault decides the exit code and whether trying again is safe.
#pragma once

#include <stdexcept>
#include <string>

#include "base/text.h"

namespace tq {

enum class Fault {
  usage,        // The command line is wrong, or its command cannot be started.
  data,         // Bad input, or output that cannot be written.
  full,         // The queue is at --max-length.
  refused,      // The server said no, and will say it again.
  unreachable,  // The request never arrived, so it did not run.
  busy,         // The server cannot serve just now; the request did not run.
  read_only,    // The server is a replica; the request did not run.
  reply_lost,   // The request may or may not have run.
  interrupted,  // A signal to stop is pending.
};

// The few causes that a caller acts on. Most come from the code that starts a server's error.
enum class Code {
  other,
  cannot_connect,
  wrong_type,
  no_permission,
  unknown_command,
  cross_slot,
  loading,
  out_of_memory,
  max_clients,
  wrong_password
};

class Error : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit Error(Fault fault, const Parts&... parts)
      : std::runtime_error(cat(parts...)), fault_(fault) {}

  template <typename... Parts>
  Error(Fault fault, Code code, const Parts&... parts)
      : std::runtime_error(cat(parts...)), fault_(fault), code_(code) {}

  [[nodiscard]] Fault fault() const { return fault_; }
  [[nodiscard]] Code code() const { return code_; }

  // A copy of this error with more text at the end of its message.
  template <typename... Parts>
  [[nodiscard]] Error with(const Parts&... parts) const {
    return Error(fault_, code_, what(), parts...);
  }

  // True if the trouble lies with the server and may pass, so the request itself was not wrong.
  [[nodiscard]] bool is_outage() const {
    return fault_ == Fault::unreachable || fault_ == Fault::busy || fault_ == Fault::read_only ||
           fault_ == Fault::reply_lost;
  }

 private:
  Fault fault_;
  Code code_ = Code::other;
};

}  // namespace tq
