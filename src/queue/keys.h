// The one home of key names. The list is the user's. Every other key is tq:PART:{TAG}:..., in the
// same cluster slot, and exists only while it has something to record. See docs/storage.md.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "redis/command.h"
#include "redis/slot.h"

namespace tq::queue {

inline constexpr auto part_names = std::to_array<std::string_view>(
    {"list", "inbox", "leases", "history", "delayed", "retries", "failed", "paused", "consumers",
     "counters", "rate", "unique", "notes", "arrivals", "followed", "tickets", "callers",
     "retried"});

inline constexpr std::uint64_t unlimited = UINT64_MAX;

// Where tasks join a queue. The front is also called its head.
enum class End { back, front };

// One of a queue's keys. It is written as its name, which is checked when the code is compiled.
class Part {
 public:
  consteval Part(const char* name) {
    while (part_names.at(index_) != name) ++index_;
  }

  [[nodiscard]] std::size_t index() const { return index_; }
  [[nodiscard]] std::string_view name() const { return part_names[index_]; }

 private:
  std::size_t index_ = 0;
};

// A script from lua/, and the keys that it gets for each queue.
struct Script {
  redis::Script lua;
  std::span<const Part> parts;
};

class Queue {
 public:
  explicit Queue(std::string_view name);

  [[nodiscard]] const std::string& name() const { return keys_[0]; }
  [[nodiscard]] const std::string& key(Part part) const { return keys_[part.index()]; }
  [[nodiscard]] std::span<const std::string> own_keys() const {
    return std::span(keys_).subspan(1);
  }
  [[nodiscard]] redis::Slot slot() const { return slot_; }
  [[nodiscard]] std::string channel() const;
  [[nodiscard]] std::string hold_key(std::string_view hold_name) const;

  // Adds a caller's two keys: its answers, and its account.
  void declare_caller(std::string_view caller, redis::Command& call) const;
  [[nodiscard]] std::string answers_key(std::string_view caller) const;
  static constexpr std::size_t keys_of_caller = 2;

  // Adds the keys that the script takes for this queue.
  void declare(const Script& script, redis::Command& call) const;

  // Starts a call of a script whose keys are this queue's and then the hold, if one is given.
  [[nodiscard]] redis::Command run(const Script& script, std::string_view hold = {}) const;

 private:
  redis::Slot slot_;
  std::string tag_;
  std::array<std::string, part_names.size()> keys_;
};

using Queues = std::vector<Queue>;

// If this is one of tq's own keys, returns its queue's name. That is empty for a key
// of a hold or of a caller.
std::optional<std::string_view> queue_of_own_key(std::string_view key);

// What the tasks in a hold are there for.
enum class Use {
  run,    // A command runs them. Only this can be the cause of a consumer's death.
  pass,   // They are being printed.
  move,   // A requeue is moving them, and may add more.
  aside,  // They are still waiting, while the tasks behind them are searched.
};

// This process, as others see it.
class Identity {
 public:
  // Holds are named with their lease, so that whoever finds one expired knows how long to wait.
  explicit Identity(Duration lease = {});

  // HOST:PID
  [[nodiscard]] const std::string& name() const { return name_; }

  // Returns SUFFIX:HOST:PID, which stands for this process in a queue's consumers. recover.lua
  // rebuilds it from a hold's name.
  [[nodiscard]] std::string listing() const;

  // Each id is unique anywhere, and sorts after the one before.
  std::string next_id(WallTime time = wall_now());

  std::string next_hold_name(Use use, WallTime time = wall_now());

 private:
  std::string name_;
  std::string suffix_;
  WallTime last_;
};

// What a hold's key says, as views into it.
struct HoldInfo {
  WallTime since;
  Use use;
  std::string_view consumer;
  bool can_be_cancelled;  // Version 1 of tq does not look for cancellations.
};
HoldInfo parse_hold_key(std::string_view key);

// The listing of the consumer that has made this hold.
std::string listing_of(std::string_view hold_key);

// What a consumer's listing says, as views into it.
struct Listing {
  std::string_view consumer;
  std::optional<Duration> lease;
};

Listing parse_listing(std::string_view listing);

}  // namespace tq::queue
