// An invariant of docs/promise.md. It is told what happens, and changes nothing.
#pragma once

#include "calls/roster.h"
#include "queue/counts.h"
#include "simulation/actor.h"

namespace tq::simulation {

class World;

// One command that the server has run.
struct Step {
  const Actor& actor;
  Time sent_at;
  const Snapshot& before;
  const Snapshot& after;
  std::vector<Move> moves;
  bool has_succeeded;
};

// A batch in the hands of a job.
struct Run {
  const Actor* consumer;
  QueueId queue;
  claims::BatchPtr batch;
  std::vector<Task> tasks{};

  // No two attempts at a task have the same output.
  [[nodiscard]] std::string output(std::size_t index) const {
    return cat(index, "\n", batch->hold);
  }
};

// What a command would print at its end. A killed one prints nothing.
struct Report {
  bool is_complete = false;    // It met no error, and was not interrupted.
  bool found_nothing = false;  // A consumer has left because its queues were empty.
  queue::PushCounts pushed{};
  std::size_t edited = 0;
  std::size_t given = 0;  // How many of its tasks a call has read.
  std::vector<Task> peeked{};
  queue::Counts counts{};
};

class Check {
 public:
  Check(World& world, std::string_view name) : world_(world), name_(name) {}
  Check(const Check&) = delete;
  Check& operator=(const Check&) = delete;
  virtual ~Check() = default;

  [[nodiscard]] std::string_view name() const { return name_; }

  virtual void on_step(const Step& /*step*/) {}
  virtual void on_start(const Run& /*run*/) {}
  virtual void on_end(const Run& /*run*/, const claims::Settlement& /*settlement*/) {}
  virtual void on_sent(const Run& /*run*/, std::size_t /*index*/) {}
  virtual void on_result(const Actor& /*caller*/, const calls::Result& /*result*/) {}
  virtual void on_report(const Actor& /*actor*/, const Report& /*report*/) {}

  // The clock has moved, and nothing else has changed since the last event.
  virtual void on_time() {}

  // The faults are over, and a consumer has had ample time to finish everything.
  virtual void on_finish() {}

 protected:
  template <typename... Parts>
  void fail(const Parts&... parts) const {
    report(cat(parts...));
  }

  [[nodiscard]] const World& world() const { return world_; }

 private:
  void report(const std::string& text) const;

  World& world_;
  std::string_view name_;
};

std::unique_ptr<Check> check_conservation(World& world);
std::unique_ptr<Check> check_order(World& world);
std::unique_ptr<Check> check_shares(World& world);
std::unique_ptr<Check> check_promptness(World& world);
std::unique_ptr<Check> check_uniqueness(World& world);
std::unique_ptr<Check> check_counts(World& world);
std::unique_ptr<Check> check_isolation(World& world);
std::unique_ptr<Check> check_answers(World& world);
std::unique_ptr<Check> check_limits(World& world);

inline constexpr std::array all_checks{check_conservation, check_order,      check_shares,
                                       check_promptness,   check_uniqueness, check_counts,
                                       check_isolation,    check_answers,    check_limits};

}  // namespace tq::simulation
