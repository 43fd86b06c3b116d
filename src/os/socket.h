// Where a server listens, and a non-blocking socket to it.
#pragma once

#include <cstdint>
#include <string>

#include "base/duration.h"
#include "os/fd.h"

namespace tq::os {

struct Address {
  std::string host;        // A name, an IP address without brackets, or the path of a Unix socket.
  std::uint16_t port = 0;  // 0 for a Unix socket.

  bool operator==(const Address&) const = default;
  [[nodiscard]] std::string text() const;
};

bool is_ip_address(const std::string& host);

// Tries every address of the host. The timeout includes the name lookup. Throws Fault::unreachable.
Fd connect_to(const Address& address, Duration timeout);

// An empty Fd, with errno set, on failure.
Fd connect_to_path(const std::string& path, Duration timeout);

}  // namespace tq::os
