// The state of one run. Every command and every start of a task passes through here, on its way to
// the trace and to the checks.
#pragma once

#include <list>

#include "simulation/ledger.h"

namespace tq::simulation {

struct Violation {
  std::string check;
  std::string text;
};

struct Options {
  std::uint64_t seed = 0;
  std::size_t steps = 2000;  // After this many, the faults end and the queues are drained.
  bool prints_trace = false;
  std::vector<Rewrite> planted{};
  std::string only_check{};  // If this is set, the other checks are left out.
  std::optional<Focus> focus{};
};

class World {
 public:
  World(Store& server, const Options& options);

  [[nodiscard]] Time now() const { return scheduler.now(); }
  [[nodiscard]] const Snapshot& snapshot() const { return snapshot_; }
  [[nodiscard]] std::size_t steps() const { return steps_; }
  [[nodiscard]] std::size_t digest() const { return digest_; }
  [[nodiscard]] const std::optional<Violation>& violation() const { return violation_; }

  // Runs an actor's command on the server, as one step.
  Store::Outcome execute(const Actor& actor, Time sent_at, const Words& command);

  // Tells every check of something, as in tell(&Check::on_start, run).
  template <typename Method, typename... Arguments>
  void tell(Method method, const Arguments&... arguments) {
    for (const auto& check : checks_) (*check.*method)(arguments...);
  }

  // The trace is digested even if it is not printed, to show that a replay is exact.
  template <typename... Parts>
  void trace(const Parts&... parts) {
    add_to_trace(cat(parts...));
  }

  // Only the first violation counts, and it ends the run.
  void fail(std::string_view check, const std::string& text);

  Store& store;
  Dice dice;
  const Scenario scenario;
  Scheduler scheduler;
  Ledger ledger;
  std::list<Actor> actors;
  std::vector<Actor*> consumers;  // Those that are alive.
  bool is_winding_down = false;   // Nothing more is pushed, and nothing more goes wrong.

 private:
  void add_to_trace(const std::string& line);

  bool prints_trace_;
  Words queue_names_;
  Snapshot snapshot_;
  std::vector<std::unique_ptr<Check>> checks_;
  std::size_t steps_ = 0;
  std::size_t digest_ = 0;
  std::optional<Violation> violation_;
};

}  // namespace tq::simulation
