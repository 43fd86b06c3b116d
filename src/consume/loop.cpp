#include "consume/loop.h"

#include <algorithm>

#include "base/backoff.h"
#include "consume/breaker.h"
#include "os/signals.h"

namespace tq::consume {
namespace {

constexpr Duration longest_backoff = 1h;

// timeout(1) signals a process and then its group. Signals this close together are one request.
constexpr Duration signal_echo = 2ms;

// At the end, a server or an output that is silent gets this long beyond a few round trips.
constexpr Duration last_wait = 1s;
constexpr int round_trips_to_leave = 5;

// One more death would fail a task in this batch, so no other may start and share the blame.
bool is_on_last_chance(const source::Batch& batch) {
  return std::ranges::any_of(batch.histories, [](queue::History history) {
    return history.deaths + 1 >= queue::most_deaths;
  });
}

class Loop {
 public:
  Loop(redis::Client& client, source::Source& source, Sink& sink, Console& console,
       Journal& journal, const Plan& plan)
      : client_(client),
        source_(source),
        sink_(sink),
        console_(console),
        journal_(journal),
        plan_(plan),
        breaker_(plan.breaker, console) {}

  std::optional<int> run() {
    while (true) {
      take_in_events();
      start_batches();
      change_state();
      if (state_ == State::over) break;
      if (state_ != State::flushing) source_.send(demand(), wait_);
      wait();
    }
    if (error_) throw Error(*error_);
    return signal_;
  }

 private:
  enum class State {
    serving,
    finishing,   // It takes nothing new, and waits for the tasks in hand.
    abandoning,  // It has told the sink to give up the tasks in hand.
    leaving,     // The sink is idle, and the server is being told.
    flushing,    // Only output is left to write.
    over,
  };

  void take_in_events() {
    take_signal();
    client_.advance(wait_);
    journal_.advance(wait_);
    const source::Events events = source_.receive();
    for (const std::string& message : events.messages) console_.say(message);
    for (const std::string& hold : events.revoked) sink_.interrupt(hold);
    journal_.note_failed_in_recovery(events.failed);
    sink_.advance(wait_);
    take_results();
  }

  void take_signal() {
    const auto number = wait_.ready(signals_.fd()) ? signals_.take() : std::nullopt;
    if (!number) return;
    if (signal_) {
      // When a terminal is closed, both the shell and the kernel send SIGHUP.
      if (number != SIGHUP && now() > signalled_at_ + signal_echo) grace_ends_ = now();
      return;
    }
    signal_ = number;
    signalled_at_ = now();
    start_grace();
    if (in_hand_ == 0) return;
    console_.say(cat("stopping; waiting up to ", format_duration(plan_.grace), " for ",
                     counted(in_hand_, "task"), ", or for a further SIGINT or SIGTERM"));
  }

  void take_results() {
    for (BatchResult& result : sink_.events().results) {
      const source::Batch& batch = *result.settlement.batch;
      decide_failures(result);
      journal_.note(result);
      in_hand_ -= batch.tasks.size();
      if (is_on_last_chance(batch)) runs_alone_ = false;
      idle_since_ = now();
      source_.settle(std::move(result.settlement));
    }
    sink_.events().results.clear();
  }

  void decide_failures(BatchResult& result) {
    source::Settlement& settlement = result.settlement;
    std::size_t next = 0;
    for (Failure& failure : settlement.failures) {
      if (std::exchange(next, failure.index + 1) < failure.index) {
        breaker_.note_success(result.started);
      }
      if (failure.is_permanent) continue;
      breaker_.note_failure(result.started);
      const std::uint64_t failures = settlement.batch->history(failure.index).failures;
      if (failures < plan_.retries) {
        failure.retry_in = Backoff(plan_.backoff, longest_backoff).after(failures);
      }
    }
    if (next < settlement.handled) breaker_.note_success(result.started);
    // Under --at-most-once, a task that may have had an effect cannot go back.
    for (; settlement.batch->hold.empty() && result.begun > 0; --result.begun) {
      settlement.failures.push_back({settlement.handled++, "it was handed over but not finished"});
    }
  }

  void start_batches() {
    while (demand().batches > 0) {
      BatchPtr batch = source_.take();
      if (!batch) return;
      in_hand_ += batch->tasks.size();
      runs_alone_ = is_on_last_chance(*batch);
      sink_.start(std::move(batch));
      take_results();
    }
  }

  [[nodiscard]] std::uint64_t ended() const { return journal_.done() + journal_.failed(); }

  // A task is claimed only for room that is free now, so that a more urgent one can still go next.
  Demand demand() {
    const bool is_taking =
        state_ == State::serving && !must_stop() && !runs_alone_ && !journal_.is_congested();
    if (!is_taking) return {};
    Demand demand = breaker_.restrict(sink_.demand(client_.round_trip()), in_hand_ > 0);
    demand.limit = plan_.count - std::min(plan_.count, ended() + in_hand_);
    return demand.limit == 0 ? Demand{} : demand;
  }

  [[nodiscard]] bool must_stop() const {
    return signal_ || error_ || sink_.events().error || sink_.events().is_reader_gone ||
           ended() >= plan_.count || journal_.failed() >= plan_.max_failures;
  }

  [[nodiscard]] Time idle_deadline() const {
    return plan_.idle_timeout && in_hand_ == 0 ? idle_since_ + *plan_.idle_timeout : never;
  }

  [[nodiscard]] bool has_run_out(const source::Status& status) const {
    if (in_hand_ > 0) return false;
    if (now() >= idle_deadline() && (status.is_empty || status.is_blocked)) return true;
    if (plan_.until == Plan::Until::drained) return status.is_drained;
    return status.is_empty && (plan_.until == Plan::Until::empty ||
                               (plan_.until == Plan::Until::empty_after_task && ended() > 0));
  }

  void start_grace() { grace_ends_ = std::min(grace_ends_, now() + plan_.grace); }

  void change_state() {
    const source::Status status = source_.status();
    backlog_ = status.backlog;
    if (!error_) error_ = sink_.events().error ? sink_.events().error : journal_.error();
    if (state_ == State::serving &&
        (must_stop() || status.has_no_queue_left || has_run_out(status))) {
      // A queue that could not be served makes a run incomplete, even if the others are empty.
      if (!must_stop()) error_ = status.error;
      sink_.wind_down();
      state_ = State::finishing;
    }
    // After --max-failures, the tasks in hand may take as long as they need.
    if (state_ == State::finishing && (in_hand_ == 0 || error_ || sink_.events().is_reader_gone)) {
      start_grace();
    }
    if (state_ == State::finishing && now() >= grace_ends_) {
      sink_.interrupt(std::nullopt);
      wait_.skip();
      state_ = State::abandoning;
    }
    if ((state_ == State::finishing || state_ == State::abandoning) && sink_.is_idle() &&
        in_hand_ == 0) {
      source_.close();
      enter(State::leaving);
      wait_.skip();
    } else if (state_ == State::leaving &&
               (status.is_closed || now() >= leaving_deadline(status))) {
      if (status.owes_settlement) report_lost_settlement(status);
      journal_.finish();
      enter(State::flushing);
    }
    // Like any program, tq waits for its reader, unless it has been told to stop.
    if (state_ == State::flushing) {
      if (signal_) state_deadline_ = std::min(state_deadline_, now() + last_wait);
      if (journal_.is_idle() || now() >= state_deadline_) state_ = State::over;
    }
  }

  void enter(State state) {
    state_ = state;
    state_deadline_ = state == State::leaving
                          ? now() + last_wait + round_trips_to_leave * client_.round_trip()
                          : never;
  }

  // Only a task that would be lost or repeated is worth the rest of the grace.
  [[nodiscard]] Time leaving_deadline(const source::Status& status) const {
    return status.owes_settlement || status.may_get_tasks ? std::max(state_deadline_, grace_ends_)
                                                          : state_deadline_;
  }

  void report_lost_settlement(const source::Status& status) {
    console_.say(
        "the server was not told about the last tasks: held ones will run again, and any taken "
        "with --at-most-once are lost");
    if (!error_) {
      error_ = status.error.value_or(Error(Fault::reply_lost, "the server did not answer in time"));
    }
  }

  void wait() {
    wait_.on(signals_.fd());
    journal_.show_progress(backlog_ ? std::optional(*backlog_ + in_hand_) : std::nullopt, wait_);
    journal_.wait_on(wait_);
    sink_.wait_on(wait_);
    breaker_.wait_on(wait_);
    client_.wait_on(wait_);
    if (state_ == State::serving && now() < idle_deadline()) wait_.until(idle_deadline());
    if (state_ == State::finishing) wait_.until(grace_ends_);
    if (state_ == State::leaving) {
      wait_.until(now() < state_deadline_ ? state_deadline_ : grace_ends_);
    }
    if (state_ == State::flushing) wait_.until(state_deadline_);
    client_.never_block();
    wait_.block();
  }

  redis::Client& client_;
  source::Source& source_;
  Sink& sink_;
  Console& console_;
  Journal& journal_;
  const Plan& plan_;
  Breaker breaker_;
  os::Signals signals_ = os::Signals::to_stop();
  os::Wait wait_;

  State state_ = State::serving;
  std::uint64_t in_hand_ = 0;  // Tasks that the sink has.
  std::optional<std::uint64_t> backlog_;
  bool runs_alone_ = false;
  Time idle_since_ = now();

  std::optional<int> signal_;
  Time signalled_at_;
  Time grace_ends_ = never;
  Time state_deadline_ = never;  // For leaving and for flushing.
  std::optional<Error> error_;
};

}  // namespace

std::optional<int> run(redis::Client& client, source::Source& source, Sink& sink, Console& console,
                       Journal& journal, const Plan& plan) {
  return Loop(client, source, sink, console, journal, plan).run();
}

}  // namespace tq::consume
