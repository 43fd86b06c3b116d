// Pushes tasks in batches. At most one batch is unconfirmed and none is ever resent, so after any
// failure the tasks that are in are exactly the first so many, and perhaps that batch.
#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "queue/keys.h"
#include "redis/client.h"

namespace tq::queue {

class Uniqueness;

struct PushRules {
  bool front = false;
  bool unique = false;
  bool wait_for_room = false;
  std::optional<Duration> delay;
  std::optional<std::uint64_t> max_length;
  std::uint64_t replicas = 0;
};

// Positions are the caller's numbers for tasks, such as line numbers.
struct Receipt {
  std::uint64_t pushed = 0;
  std::uint64_t skipped = 0;
  std::uint64_t settled_through = 0;  // The position of the last task pushed or skipped.
  std::uint64_t unknown = 0;          // Tasks after it that may or may not be in.
  std::uint64_t unknown_through = 0;
};

class Producer {
 public:
  Producer(redis::Client& client, const Queue& queue, PushRules rules)
      : client_(client), queue_(queue), rules_(rules) {}

  void add(std::string_view task, std::uint64_t position);

  // Pushes and confirms all that was added. For the front, that is from the last task backwards.
  void flush();

  // How long to wait for more input before a flush; nothing means until it ends.
  [[nodiscard]] std::optional<Duration> patience() const;

  [[nodiscard]] const Receipt& receipt() const { return receipt_; }

 private:
  struct Item {
    std::string_view task;
    std::uint64_t position;
  };
  using Items = std::span<const Item>;

  void push_gathered();
  void push_plain(Items items);
  void push_scripted(Items items);
  Items push_while_possible(Items items, Uniqueness* uniqueness);
  redis::Command script_for(std::span<const Item* const> chosen, const Uniqueness* uniqueness);
  void wait_for_room();
  void send(redis::Command command, std::size_t tasks, std::uint64_t last_position);
  redis::Reply receive();
  void confirm();

  redis::Client& client_;
  const Queue& queue_;
  PushRules rules_;
  std::optional<Identity> identity_;
  std::vector<Item> gathered_;
  std::pmr::monotonic_buffer_resource storage_{std::size_t{64} << 10U};
  std::size_t gathered_bytes_ = 0;
  Time gathering_since_;
  std::optional<redis::Pending> in_flight_;
  Receipt receipt_;
};

}  // namespace tq::queue
