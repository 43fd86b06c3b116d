// Producers, consumers and operators of every kind at work on four queues, for faults to be thrown
// at. $TQ_SEED chooses the tasks and the faults; timing is the machine's.
#pragma once

#include <random>

#include "faults/ledger.h"
#include "support/shell.h"

namespace tq::test {

// A number from the environment.
std::size_t setting(const char* variable, std::size_t otherwise);

struct Consumer {
  // A signal that the test did not send is a crash.
  [[nodiscard]] bool may_end_with(const Result& result, bool server_may_be_down) const;

  // Only once, as a second signal would cut the grace short.
  void terminate();
  void kill();

  std::string script;
  std::unique_ptr<Process> process{};
  bool terminated = false;
  bool killed = false;
  bool stopped = false;
};

class Workload : public Shell {
 protected:
  // One of each kind. Each records a queue and a task in the file `done` before it reports success.
  void start_consumers(const std::string& options);
  void restart_those_that_ended();
  Consumer& any_consumer() { return consumers_[below(consumers_.size())]; }
  std::vector<Consumer>& consumers() { return consumers_; }

  // The reader of one consumer's tasks and the reader of another's log stop, or go on.
  void stall_output();
  void resume_output();

  // Starts a push of unique, identical, failing, slow and delayed tasks. Up to two earlier pushes
  // or chores go on beside it.
  void produce(std::size_t tasks, const std::string& options = {});

  // Starts a requeue, a purge or a push --unique, none of which may harm another task.
  void start_chore(const std::string& options = {});

  void finish_clients();
  [[nodiscard]] std::size_t confirmed() const { return confirmed_; }

  // Of every consumer, push and chore that is running and not stopped.
  std::vector<pid_t> process_groups();

  // Returns when more is done, or when there seems to be nothing to do.
  void let_work();

  // Stops everything, checks that no task is stranded or moved, and accounts for all of them.
  Audit audit();

  std::size_t below(std::size_t limit) { return random_() % limit; }

  // `low` and `{low}twin` share a hash tag. `ordered` has one consumer and one push at a time.
  Words open_queues_{"high", "low", "{low}twin", "ordered"};  // Those that get pushes and chores.
  bool server_may_be_down_ = true;                            // If not, exit 3 is a failure.
  Ledger ledger_;

 private:
  // A push, or a chore, which has no tasks.
  struct Client {
    std::string queue;
    Words tasks{};
    std::unique_ptr<Process> process{};
  };

  std::string make_task(const std::string& queue, bool may_be_identical);
  void start_client(Client client, const std::string& script);
  void finish_oldest_client();
  void check_exit(Consumer& consumer) const;
  void record_failed();
  void record_found(const std::string& lines);

  std::mt19937_64 random_{setting("TQ_SEED", 1)};
  std::vector<Consumer> consumers_;
  std::deque<Client> clients_;
  bool keeps_failures_ = true;
  std::size_t serial_ = 0;
  std::size_t chores_ = 0;
  std::size_t confirmed_ = 0;
};

}  // namespace tq::test
