// Pushes tasks to one end of a list, in batches. At most one batch is unconfirmed, and none is sent
// again if it may have run. So after any failure, the tasks that are in are exactly the first so
// many, and perhaps that batch.
//
// On a slow link a batch is a transaction of many commands, which the server takes or refuses
// whole.
#pragma once

#include "queue/gather.h"

namespace tq::queue {

// Positions are the caller's numbers for tasks, such as line numbers.
struct PushCounts {
  std::uint64_t pushed = 0;
  std::uint64_t skipped = 0;
  std::uint64_t last_position = 0;  // Of the last task that was pushed or skipped.
  std::uint64_t unknown = 0;        // Tasks after that one, which may or may not be in.
  std::uint64_t last_unknown_position = 0;
};

class Pusher {
 public:
  // A command is full at this size.
  static constexpr std::size_t command_bytes = std::size_t{256} << 10U;

  // With `replicas`, a batch counts as pushed only once that many have it.
  Pusher(redis::Client& client, const Queue& queue, End end, std::uint64_t replicas = 0);
  Pusher(const Pusher&) = delete;
  Pusher& operator=(const Pusher&) = delete;
  ~Pusher();

  // Adds a task to the next batch. It blocks only if that is full and the last is unconfirmed.
  void add(std::string_view task, std::uint64_t position);

  // When send would have something to do without blocking.
  [[nodiscard]] Time next_send() const;
  void send();

  // Sends and confirms all that was added.
  void flush();

  // Runs a script that pushes this many tasks, as a batch of its own. The caller does the counting.
  redis::Reply call(redis::Command script, std::size_t tasks, std::uint64_t last_position);

  // Keeps tq consumers off the queue between batches, so that tasks for the front keep their order.
  void keep_order();
  void stop_keeping_order();
  void while_waiting(Meanwhile meanwhile) { meanwhile_ = std::move(meanwhile); }

  // Makes the queue known, as a push of tasks does.
  void announce();

  // Finds out in the next round trip whether transactions are allowed.
  void probe();

  [[nodiscard]] End end() const { return end_; }
  [[nodiscard]] PushCounts& counts() { return counts_; }

 private:
  [[nodiscard]] bool has_room_for_command();
  void send_batch();
  void send_request(redis::Command command, std::size_t tasks, std::uint64_t last_position);
  void send_arrivals(std::size_t tasks);
  void confirm();
  void count_as_pushed();
  void push_singly(const redis::Command& transaction);
  redis::Reply receive(redis::RequestPtr& request);
  void check_replicas(const redis::Value& copies) const;

  redis::Client& client_;
  const Queue& queue_;
  End end_;
  std::uint64_t replicas_;
  PushCounts counts_;

  // What one LPUSH or RPUSH of a batch holds.
  struct Chunk {
    std::size_t tasks = 0;
    std::uint64_t last_position = 0;
  };

  std::optional<redis::Command> batch_;
  std::vector<Chunk> chunks_;
  std::size_t chunk_start_ = 0;  // Where the last chunk starts in the batch.
  std::size_t last_task_size_ = 0;

  redis::RequestPtr in_flight_;
  std::vector<Chunk> chunks_in_flight_;
  Time sent_at_;
  redis::RequestPtr probe_;
  // About what the link carries in a second, as far as is known.
  std::size_t link_bytes_ = SIZE_MAX;

  redis::RequestPtr arrivals_;
  std::string order_lock_;  // The hold that has the lock, if any.
  Meanwhile meanwhile_;
};

}  // namespace tq::queue
