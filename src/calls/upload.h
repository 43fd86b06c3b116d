// Sends the output of one batch's called tasks to their callers, before the batch is settled. It
// never blocks, and goes on through an outage.
#pragma once

#include <list>

#include "claims/source.h"
#include "os/spool.h"
#include "redis/client.h"

namespace tq::calls {

inline constexpr std::uint64_t largest_output = std::uint64_t{64} << 20U;

// The outputs of a batch's tasks, one after another. A task beyond the last end has none.
struct Outputs {
  os::Spool bytes{os::Spool::default_limit};
  std::vector<std::uint64_t> ends{};
  bool is_open = false;  // More may yet be written, so they cannot be sent whole.

  // Where this task's output starts, which is where that of the task before it ends.
  [[nodiscard]] std::uint64_t start(std::size_t task) const {
    return task == 0 || ends.empty() ? 0 : ends[std::min(task, ends.size()) - 1];
  }
  [[nodiscard]] std::uint64_t size(std::size_t task) const { return start(task + 1) - start(task); }

  // The bytes that have been added since the last end are this task's output.
  void end(std::size_t task) {
    ends.resize(task, start(task));
    ends.push_back(bytes.size());
  }
};

class Upload {
 public:
  // It fills in the settlement's receipts. `outage_at` is when an upload of this consumer last met
  // an outage. All these must outlive it.
  Upload(redis::Client& client, claims::Settlement& settlement, const Outputs& outputs,
         std::optional<Time>& outage_at);

  // Takes in the replies and sends what is next. Throws Fault::data if the outputs cannot be read.
  void advance();
  void wait_on(os::Wait& wait) const;

  // Gives up on the outputs that have not arrived.
  void abandon();

  [[nodiscard]] bool is_over() const { return entries_.empty() && next_ == tickets_.size(); }

 private:
  struct Entry {
    std::string_view caller;
    std::string frames{};
    std::vector<std::size_t> tickets{};
    redis::RequestPtr request{};
    Time send_at{};
  };

  void prepare_entries();
  void send(Entry& entry);
  bool receive(Entry& entry);

  redis::Client& client_;
  const claims::Batch& batch_;
  const std::vector<queue::Ticket>& tickets_;
  std::vector<queue::Receipt>& receipts_;
  const Outputs& outputs_;
  std::optional<Time>& outage_at_;
  std::list<Entry> entries_;  // There is at most one for each caller.
  std::size_t next_ = 0;      // The ticket whose output goes next, from this offset on.
  std::uint64_t offset_ = 0;
};

}  // namespace tq::calls
