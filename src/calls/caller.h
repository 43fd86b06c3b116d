// Pushes tasks with tickets, and collects their answers. It never blocks and prints nothing. In
// each turn its loop calls receive, then add and take as often as it needs, then send, and then
// waits.
//
// One request is on its way at a time, and each may be repeated. So an outage or a lost reply
// neither doubles a task nor loses an answer.
#pragma once

#include "calls/roster.h"
#include "claims/health.h"
#include "claims/parking.h"

namespace tq::calls {

class Caller {
 public:
  Caller(redis::Client& client, const queue::Queue& queue, queue::End end);

  // Takes in the replies that have arrived, and returns messages for the user.
  std::vector<std::string> receive();

  // False while enough tasks wait to be pushed, or for their results to be taken.
  [[nodiscard]] bool wants_tasks() const;
  void add(std::string_view task) { roster_.add(task); }
  void end_input() { has_all_tasks_ = true; }

  // Stops waiting, and withdraws the tasks that have not started.
  void stop();

  // The next task's result, once there is one. Each task that was added gets exactly one.
  std::optional<Result> take() { return roster_.take(); }

  void send(os::Wait& wait);

  // Every task has its result, and the caller has left the server.
  [[nodiscard]] bool is_over() const { return stage_ == Stage::over; }

  // Why it has stopped by itself.
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }

 private:
  enum class Stage { calling, withdrawing, leaving, over };
  enum class Kind { push, collect, withdraw };

  void enter(Stage stage);
  void enter_next_stage();
  void send_next();
  void send_request(Kind kind, redis::Command& command);
  [[nodiscard]] redis::Command script(const queue::Script& script) const;
  void push();
  void collect();
  void withdraw();
  void read_reply(redis::Request& request);
  void read_answers(const redis::Value& reply);
  void read_withdrawal(const redis::Value& reply);
  void note_failure(const Error& error);
  void give_up(const Error& error);
  [[nodiscard]] bool may_push() const;
  [[nodiscard]] Time next_collection() const;
  // A task's place in the order of pushing, which for the front starts with the last task. It is
  // its own inverse.
  [[nodiscard]] std::uint64_t push_order_of(std::uint64_t number) const;

  redis::Client& client_;
  const queue::Queues queues_;
  const queue::End end_;
  // Identical tasks answer the caller whose id sorts first.
  const std::string id_ = cat(end_ == queue::End::front ? "0" : "", queue::Identity().next_id());
  claims::Events events_;
  claims::Health health_{client_, queues_, true, events_};
  claims::Parking parking_{client_, events_, 1};
  Roster roster_;
  Stage stage_ = Stage::calling;
  bool has_all_tasks_ = false;
  std::optional<Error> error_;

  redis::RequestPtr request_;
  Kind kind_ = Kind::collect;  // That of the latest request.

  std::uint64_t pushed_ = 0;
  std::size_t pushing_ = 0;    // The tasks of the push that is not confirmed yet.
  std::uint64_t doubted_ = 0;  // This many may have been pushed by a request whose reply was lost.
  std::size_t entries_read_ = 0;  // The server has yet to drop these.
  std::string last_entry_;
  bool has_news_ = false;
  bool has_asked_to_leave_ = false;  // The latest request to collect also leaves.
  Time next_check_ = never;
  Time collected_at_{};

  std::uint64_t withdrawn_from_ = 0;        // The tasks from this number on have been dealt with.
  std::vector<std::uint64_t> withdrawing_;  // The numbers in the latest request to withdraw.
  Time next_withdrawal_{};
  Time patient_until_ = never;  // It then goes on to the next stage, whatever the server does.
};

}  // namespace tq::calls
