// Pushes tasks by the rules of `tq push`. Plain tasks go straight to a Pusher. With a condition or
// a delay they are gathered first, and pushed by a script.
#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "queue/pusher.h"
#include "queue/step_size.h"
#include "queue/uniqueness.h"

namespace tq::queue {

struct PushRules {
  End end = End::back;
  bool unique = false;
  bool wait_for_room = false;
  std::optional<Duration> delay;
  std::optional<WallTime> at;  // The server's clock decides when this time has come.
  std::optional<std::uint64_t> max_length;
  std::uint64_t replicas = 0;
};

class Producer {
 public:
  Producer(redis::Client& client, const Queue& queue, PushRules rules);

  // Makes sure that the server answers and that the name is not another type of key.
  void check_server();

  void add(std::string_view task, std::uint64_t position);

  // When to call send if no more input has come by then.
  [[nodiscard]] Time next_send() const;
  void send();

  // Pushes and confirms all that was added. For the front, that is from the last task backwards.
  void flush();

  // Makes the queue known, for a push that had no tasks.
  void announce() { pusher_.announce(); }

  [[nodiscard]] const PushCounts& counts() { return pusher_.counts(); }

 private:
  using Items = std::span<InputTask>;

  // What one call of the script is given.
  struct Step {
    std::vector<const InputTask*> chosen;
    std::string followers;  // As push.lua reads them.
    std::size_t seen = 0;   // This also counts the tasks that are skipped.
    std::size_t bytes = 0;
  };

  [[nodiscard]] bool needs_script() const {
    return rules_.unique || rules_.delay || rules_.at || rules_.max_length;
  }
  [[nodiscard]] bool is_full(std::size_t tasks, std::size_t bytes) const;
  void push_gathered();
  void push_scripted(Items items);
  std::size_t push_while_possible(Items items, Uniqueness* uniqueness);
  [[nodiscard]] Step next_step(Items items, const Uniqueness* uniqueness) const;
  redis::Command script_for(const Step& step, const Uniqueness* uniqueness);
  bool take_expired_holds(const redis::Reply& reply);
  std::size_t wait_for_room();

  redis::Client& client_;
  const Queue& queue_;
  PushRules rules_;
  Pusher pusher_;
  StepSize step_;
  std::optional<Identity> identity_;
  std::vector<std::string> expired_holds_;
  std::vector<InputTask> gathered_;
  std::pmr::monotonic_buffer_resource storage_{std::size_t{64} << 10U};
  std::size_t gathered_bytes_ = 0;
  Time gathering_since_;
  Duration last_search_{};  // How long the last search of --unique took.
};

}  // namespace tq::queue
