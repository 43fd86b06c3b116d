// The checker: every task that a push confirmed must be done, waiting, delayed or failed, in the
// queue that it was pushed to.
#pragma once

#include <map>
#include <string>

namespace tq::test {

struct Audit {
  std::size_t confirmed = 0;
  std::size_t lost = 0;
  std::size_t moved = 0;         // Found in a queue that it was never pushed to.
  std::size_t repeated = 0;      // Found more often than it can have been pushed.
  std::size_t out_of_order = 0;  // Found straight after a task that was confirmed later.
  std::size_t blamed = 0;        // Failed, or given a further attempt, through no fault of its own.
  std::string examples;          // A line for each of the first tasks that were lost or moved.
};

class Ledger {
 public:
  void confirm(const std::string& queue, const std::string& task) {
    Entry& entry = queues_[queue][task];
    ++entry.confirmed;
    entry.position = ++confirmations_;
  }

  // It may be there or not: a push could not tell whether it arrived, or a purge may delete it.
  void note_uncertain(const std::string& queue, const std::string& task) {
    ++queues_[queue][task].uncertain;
  }

  // Call this in the order in which the queue's tasks were served.
  void find(const std::string& queue, const std::string& task);

  void blame(const std::string& queue, const std::string& task) { ++queues_[queue][task].blamed; }

  // Of one queue, or else of all. Order means something only for a queue with one consumer.
  [[nodiscard]] Audit audit(const std::string& only_queue = {}) const;

 private:
  struct Entry {
    std::size_t confirmed = 0;
    std::size_t uncertain = 0;
    std::size_t found = 0;
    std::size_t blamed = 0;
    std::size_t position = 0;
    bool out_of_order = false;
  };

  std::map<std::string, std::map<std::string, Entry>> queues_;
  std::map<std::string, std::size_t> last_found_;  // A position for each queue.
  std::size_t confirmations_ = 0;
};

}  // namespace tq::test
