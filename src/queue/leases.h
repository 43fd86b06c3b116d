// The transitions of held tasks, each one script. Keeps no state but the consumer's identity.
#pragma once

#include <span>
#include <variant>

#include "queue/source.h"
#include "queue/turns.h"
#include "redis/client.h"

namespace tq::queue {

struct Hold {
  const Queue* queue;
  std::string key;
};

// A settlement without its tasks, which the server has.
struct Verdict {
  Hold hold;
  std::size_t handled = 0;
  std::vector<Failure> failures{};
  bool simple = false;  // All done and no history, so a claim can carry it.
};

struct Terms {
  Duration lease = 15s;
  Duration interval{};  // Between starts; zero for no limit.
  Use use = Use::pass;
};

// A claim on its way.
struct Claim {
  Group group;
  std::string hold_name;
  std::vector<Verdict> finished;
  redis::Pending script;
  std::optional<redis::Pending> tasks;  // Read from the hold of the queue that is likely to serve.
};

struct Taken {
  Hold hold;
  std::size_t count;
  redis::Reply reply;
};
struct Abandoned {
  const Queue* queue;
  std::vector<std::string> holds;
};
struct Limited {
  Duration wait;
};
struct Nothing {
  std::optional<Duration> next_due;
  bool retry_pending;
  Group paused;
};
using Answer = std::variant<Taken, Abandoned, Limited, Nothing>;

class Leases {
 public:
  Leases(redis::Client& client, Terms terms);

  [[nodiscard]] const Terms& terms() const { return terms_; }

  // The new lease is shorter by `age`.
  Claim claim(Group group, std::size_t wanted, std::vector<Verdict> finished = {},
              bool recover = false, const Queue* likely = nullptr, Duration age = {});
  Answer answer(Claim& claim);
  Batch fetch(Claim& claim, Taken taken);

  // Returns how many tasks became failed.
  std::size_t recover(Abandoned abandoned);

  void pace(const Queue& queue);

  // Returns the holds that are lost. A listed consumer is counted by `stats`.
  std::vector<std::string> renew(const Queue& queue, std::span<const Hold> holds, bool listed);
  void leave(const Queue& queue);

 private:
  redis::Client& client_;
  Terms terms_;
  Identity identity_;
  std::string listing_;
};

// Ends a hold as the verdict says.
void settle(redis::Client& client, const Verdict& verdict);

}  // namespace tq::queue
