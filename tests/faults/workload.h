// Producers and consumers of every kind at work on two queues, for faults to be thrown at.
// $TQ_SEED chooses the tasks and the faults; timing is the machine's.
#pragma once

#include <random>

#include "faults/ledger.h"
#include "support/shell.h"

namespace tq::test {

// A number from the environment.
std::size_t setting(const char* variable, std::size_t otherwise);

class Workload : public Shell {
 protected:
  struct Consumer {
    std::string script;
    std::unique_ptr<Process> process{};
    bool terminated = false;
    bool stopped = false;
  };

  // One of each kind. Each records a task in the file `done` before it reports success.
  void start_consumers(const std::string& options);
  void restart(Consumer& consumer) { consumer = {consumer.script, start(consumer.script)}; }
  static void terminate(Consumer& consumer);
  Consumer& any_consumer() { return consumers_[below(consumers_.size())]; }
  std::vector<Consumer>& consumers() { return consumers_; }

  // Starts a push of unique, identical, failing and delayed tasks, beside up to two earlier ones.
  void produce(std::size_t tasks, const std::string& options = {});
  [[nodiscard]] std::size_t confirmed() const { return confirmed_; }

  // Returns when more is done, or when there seems to be nothing to do.
  void let_work();

  // Stops everything, checks that no task is stranded, and accounts for all of them.
  Audit audit();

  std::size_t below(std::size_t limit) { return random_() % limit; }

 private:
  struct Producer {
    Words tasks;
    std::unique_ptr<Process> process;
  };

  void collect_oldest_producer();

  std::mt19937_64 random_{setting("TQ_SEED", 1)};
  std::vector<Consumer> consumers_;
  std::deque<Producer> producers_;
  Ledger ledger_;
  bool keeps_failures_ = true;
  std::size_t serial_ = 0;
  std::size_t confirmed_ = 0;
};

}  // namespace tq::test
