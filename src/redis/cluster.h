// Which node serves which slot, as far as is known. A wrong guess costs only a redirection, so a
// standalone server is simply a map that is never corrected.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "redis/connection.h"
#include "redis/slot.h"

namespace tq::redis {

struct Redirection {
  bool permanent;  // This is true for MOVED, and false for ASK.
  Slot slot;
  os::Address to;
};

std::optional<Redirection> parse_redirection(std::string_view reply, const os::Address& from);

class SlotMap {
 public:
  explicit SlotMap(os::Address seed) : nodes_{std::move(seed)} {}

  [[nodiscard]] bool is_cluster() const { return !owners_.empty(); }
  [[nodiscard]] const os::Address& node_for(std::string_view key) const;
  [[nodiscard]] std::vector<os::Address> primaries() const;

  void assign(Slot first, Slot last, const os::Address& node);

  // Learns every node from a reply to CLUSTER SLOTS, and so whom else to ask when one of them dies.
  void read_slots(const Reply& reply, const os::Address& from);

  // Learns every primary by asking about each slot, for a user who may not run CLUSTER.
  void probe_slots(Connection& connection);

  // The node did not serve, so another is asked about its slots from now on.
  void avoid(const os::Address& node);

 private:
  std::uint16_t index_of(const os::Address& node);

  std::vector<os::Address> nodes_;
  std::vector<std::uint16_t> owners_;  // For each slot, an index into nodes_.
  bool is_complete_ = false;
  std::uint16_t contact_ = 0;  // The node that gets requests with no key.
};

}  // namespace tq::redis
