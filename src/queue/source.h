// Where a consumer gets its tasks. Every batch that claim gives out must come back through settle.
// A call that throws loses nothing that the source was told, so it can be made again later.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/wait.h"
#include "queue/keys.h"
#include "queue/record.h"
#include "redis/reply.h"

namespace tq::queue {

struct Demand {
  std::size_t tasks = 0;
  // For a sink that is keeping up: how many to request now for the next claim, which may then
  // return that many whatever it asks for.
  std::size_t soon = 0;
};

// Tasks of one queue, in order.
struct Batch {
  const Queue* queue = nullptr;
  std::string hold;  // Empty if the server keeps no copy.
  std::vector<std::string_view> tasks;
  std::vector<History> histories;  // Empty if no task has one.
  redis::Reply storage;

  // Takes an array of tasks.
  void fill(redis::Reply reply) {
    storage = std::move(reply);
    tasks.reserve(storage.items.size());
    for (const redis::Value& task : storage.items) tasks.push_back(task.text);
  }

  [[nodiscard]] History history(std::size_t index) const {
    return index < histories.size() ? histories[index] : History{};
  }
};

struct Failure {
  std::size_t index = 0;
  std::string reason;
  bool permanent = false;
  std::optional<Duration> retry_in{};
};

// The first `handled` tasks are done, but for the failures. The rest go back.
struct Settlement {
  Batch batch;
  std::size_t handled = 0;
  std::vector<Failure> failures{};
  std::size_t begun = 0;  // How many of the rest may have had an effect already.
};

class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  // Takes in what the last wait found.
  virtual void notice(const os::Wait& wait) = 0;

  // Does not block, and asks the server only if there may be something.
  virtual std::optional<Batch> claim(Demand demand) = 0;

  // Reaches the server with the next claim or maintain.
  virtual void settle(Settlement settlement) = 0;

  // Does whatever is due. Returns the holds that turned out to be lost.
  virtual std::vector<std::string> maintain() = 0;

  // Arranges to be woken by the next task, if there is none now.
  virtual void park(Time until) = 0;

  virtual void wait_on(os::Wait& wait, bool hungry) const = 0;

  // The last claim found nothing, and nothing has happened since.
  [[nodiscard]] virtual bool is_empty() const = 0;

  // Empty, and no task is on its way back.
  virtual bool is_drained() { return is_empty(); }

  [[nodiscard]] virtual bool has_unsent() const = 0;

  // Tasks that this consumer made failed because others had died running them.
  [[nodiscard]] virtual std::size_t failed_in_recovery() const { return 0; }

  // The server has changed or failed.
  virtual void reconnect() = 0;

  // Leaves nothing of this consumer on the server.
  virtual void close() = 0;
};

}  // namespace tq::queue
