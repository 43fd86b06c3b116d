// The one home of key names. The list is the user's; every other key is tq:KIND:{TAG}:..., in the
// same cluster slot, and exists only while it has something to record.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "redis/command.h"

namespace tq::queue {

// In the order in which scripts expect them.
enum class Part {
  list,
  inbox,
  leases,
  history,
  delayed,
  retries,
  failed,
  paused,
  consumers,
  counters,
  rate,
  unique
};
inline constexpr std::size_t part_count = 12;

std::string_view name_of(Part part);

class Queue {
 public:
  explicit Queue(std::string_view name);

  [[nodiscard]] const std::string& name() const { return keys_[0]; }
  [[nodiscard]] const std::string& key(Part part) const {
    return keys_[static_cast<std::size_t>(part)];
  }
  [[nodiscard]] std::string channel() const;
  [[nodiscard]] std::string hold_key(std::string_view hold_name) const;

  void declare(redis::Command& script_call) const;

  // A call of a script whose keys are this queue's and, if given, one more.
  [[nodiscard]] redis::Command run(const redis::Script& script,
                                   std::string_view extra_key = {}) const;

 private:
  std::string tag_;
  std::array<std::string, part_count> keys_;
};

using Queues = std::vector<Queue>;

// What one of tq's own keys is. A hold names no queue.
struct OwnKey {
  std::optional<Part> part;
  std::string_view queue;
};
std::optional<OwnKey> parse_own_key(std::string_view key);

// What a consumer does with the tasks that it holds. Only running one can be the cause of a death.
enum class Use { run, pass };

// This process, as others see it.
class Identity {
 public:
  Identity();

  // HOST:PID
  [[nodiscard]] const std::string& name() const { return name_; }

  // Unique anywhere, and later in order than each one before it.
  std::string next_id();

  std::string next_hold_name(Use use);

 private:
  std::string name_;
  std::string nonce_;
  WallTime last_;
};

// What a hold's key says, as views into it.
struct HoldInfo {
  std::string_view id;
  WallTime since;
  Use use;
  std::string_view consumer;
};
HoldInfo parse_hold_key(std::string_view key);

}  // namespace tq::queue
