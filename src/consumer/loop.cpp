#include "consumer/loop.h"

#include <algorithm>

#include "base/backoff.h"
#include "consumer/breaker.h"
#include "os/signals.h"

namespace tq::consumer {
namespace {

constexpr Duration default_grace = 25s;

// The pause before a retry doubles up to this, unless the first one is longer.
constexpr Duration backoff_ceiling = 1h;

// At the end, a server or an output that is silent gets this long beyond a few round trips.
constexpr Duration last_wait = 1s;
constexpr int round_trips_to_leave = 5;

class Loop {
 public:
  Loop(redis::Client& client, claims::Source& source, output::Sink& sink, output::Console& console,
       output::Journal& journal, const Plan& plan)
      : client_(client),
        source_(source),
        sink_(sink),
        console_(console),
        journal_(journal),
        plan_(plan),
        breaker_(plan.breaker, console) {}

  Ending run() {
    while (true) {
      take_in_events();
      start_batches();
      change_state();
      if (state_ == State::over) break;
      if (state_ != State::flushing) source_.send(demand(), wait_);
      wait();
    }
    if (error_) throw Error(*error_);
    return {ended() >= plan_.count ? Ending::Work::finished : work_, signal_};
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
    const claims::Events events = source_.receive();
    for (const std::string& message : events.messages) console_.say(message);
    for (const std::string& hold : events.revoked) sink_.interrupt(hold);
    journal_.note_failed_in_recovery(events.failed);
    sink_.advance(wait_);
    take_results();
  }

  void take_signal() {
    const auto number = wait_.ready(signals_.fd()) ? signals_.take() : std::nullopt;
    if (!number) return;
    if (!signal_) {
      begin_to_stop(*number);
    } else if (number == SIGHUP) {
      // When a terminal is closed, both the shell and the kernel send SIGHUP, so it never cuts the
      // grace short. But nobody is left to press Ctrl-C again.
      start_grace();
    } else if (now() > signalled_at_ + os::signal_echo) {
      grace_ends_ = now();
    }
  }

  void begin_to_stop(int signal) {
    signal_ = signal;
    signalled_at_ = now();
    // A service manager kills what takes too long, but a person can decide how long to wait.
    awaits_second_ctrl_c_ =
        signal == SIGINT && !plan_.grace && grace_ends_ == never && os::is_in_foreground();
    if (!awaits_second_ctrl_c_) start_grace();
    if (in_hand_ == 0) return;
    const std::string tasks = counted(in_hand_, "task");
    console_.say(awaits_second_ctrl_c_
                     ? cat("stopping; waiting for ", tasks, ", or for a second Ctrl-C")
                     : cat("stopping; waiting up to ", format_duration(grace()), " for ", tasks,
                           ", or for a further SIGINT or SIGTERM"));
  }

  void take_results() {
    for (output::BatchResult& result : sink_.events().results) {
      const claims::Batch& batch = *result.settlement.batch;
      decide_failures(result);
      journal_.note(result);
      in_hand_ -= batch.tasks.size();
      if ((signal_ || state_ == State::abandoning) && !batch.is_cancelled) {
        stopped_tasks_ += batch.tasks.size() - result.settlement.handled;
      }
      idle_since_ = now();
      source_.settle(std::move(result.settlement));
    }
    sink_.events().results.clear();
  }

  void decide_failures(output::BatchResult& result) {
    claims::Settlement& settlement = result.settlement;
    std::size_t next = 0;
    for (claims::Failure& failure : settlement.failures) {
      if (std::exchange(next, failure.index + 1) < failure.index) {
        breaker_.note_success(result.started);
      }
      // Under --at-most-once, the server has no copy that could wait.
      if (settlement.batch->hold.empty()) {
        failure.is_postponed = false;
        failure.retry_in.reset();
      }
      if (failure.is_permanent || failure.is_postponed) continue;
      breaker_.note_failure(result.started);
      const std::uint64_t failures = settlement.batch->history(failure.index).failures;
      if (failures < plan_.retries) {
        failure.retry_in =
            Backoff(plan_.backoff, std::max(plan_.backoff, backoff_ceiling)).after(failures);
      }
    }
    if (next < settlement.handled) breaker_.note_success(result.started);
    // Under --at-most-once, a task that may have had an effect cannot go back.
    for (; settlement.batch->hold.empty() && result.begun > 0; --result.begun) {
      settlement.failures.push_back({settlement.handled++, "it was handed over but not finished"});
    }
  }

  void start_batches() {
    for (claims::Demand wanted = demand(); wanted.batches > 0; wanted = demand()) {
      claims::BatchPtr batch = source_.take(wanted);
      if (!batch) return;
      in_hand_ += batch->tasks.size();
      sink_.start(std::move(batch));
      take_results();
    }
  }

  [[nodiscard]] std::uint64_t ended() const { return journal_.done() + journal_.failed(); }

  // A task is claimed only for room that is free now, so that a more urgent one can still go next.
  claims::Demand demand() {
    const bool is_taking = state_ == State::serving && !must_stop() && !journal_.is_congested();
    if (!is_taking) return {};
    claims::Demand demand = breaker_.restrict(sink_.demand(client_.round_trip()), in_hand_ > 0);
    demand.limit = plan_.count - std::min(plan_.count, ended() + in_hand_);
    return demand.limit == 0 ? claims::Demand{} : demand;
  }

  [[nodiscard]] bool must_stop() const {
    return signal_ || error_ || sink_.events().error || sink_.events().is_reader_gone ||
           ended() >= plan_.count || journal_.failed() >= plan_.max_failures;
  }

  [[nodiscard]] Time idle_deadline() const {
    return plan_.idle_timeout && in_hand_ == 0 ? idle_since_ + *plan_.idle_timeout : never;
  }

  [[nodiscard]] bool has_run_out(const claims::Status& status) const {
    if (in_hand_ > 0) return false;
    if (now() >= idle_deadline() && (status.is_empty || status.is_blocked)) return true;
    if (plan_.until == Plan::Until::drained) return status.is_drained;
    return status.is_empty && (plan_.until == Plan::Until::empty ||
                               (plan_.until == Plan::Until::empty_after_task && ended() > 0));
  }

  [[nodiscard]] Duration grace() const { return plan_.grace.value_or(default_grace); }
  void start_grace() { grace_ends_ = std::min(grace_ends_, now() + grace()); }

  // After --max-failures or Ctrl-C, the tasks in hand may take as long as they need. Ctrl-C also
  // ends the rest of a pipeline, so the reader's exit then changes nothing.
  [[nodiscard]] bool may_wait_without_limit() const {
    return in_hand_ > 0 && !error_ && (awaits_second_ctrl_c_ || !sink_.events().is_reader_gone);
  }

  void stop_serving(const claims::Status& status) {
    if (!must_stop()) {
      // A queue that could not be served makes a run incomplete, even if the others are empty.
      error_ = status.error;
      const bool leaves_retries =
          plan_.until == Plan::Until::drained && status.has_retries && !status.is_drained;
      if (leaves_retries) {
        console_.say("the time is up, and a retry is still pending; see --timeout");
      }
      work_ = status.has_paused_tasks || leaves_retries ? Ending::Work::left_tasks
                                                        : Ending::Work::finished;
    }
    sink_.wind_down();
    state_ = State::finishing;
  }

  void start_leaving() {
    if (stopped_tasks_ > 0) {
      console_.say(cat("stopped and put back ", counted(stopped_tasks_, "task")));
    }
    source_.close();
    enter(State::leaving);
    wait_.skip();
  }

  void change_state() {
    const claims::Status status = source_.status();
    backlog_ = status.backlog;
    if (!error_) error_ = sink_.events().error ? sink_.events().error : journal_.error();
    if (state_ == State::serving &&
        (must_stop() || status.has_no_queue_left || has_run_out(status))) {
      stop_serving(status);
    }
    if (state_ == State::finishing && !may_wait_without_limit()) start_grace();
    if (state_ == State::finishing && now() >= grace_ends_) {
      sink_.interrupt(std::nullopt);
      wait_.skip();
      state_ = State::abandoning;
    }
    if ((state_ == State::finishing || state_ == State::abandoning) && sink_.is_idle() &&
        in_hand_ == 0) {
      start_leaving();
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
  [[nodiscard]] Time leaving_deadline(const claims::Status& status) const {
    return status.owes_settlement || status.may_get_tasks ? std::max(state_deadline_, grace_ends_)
                                                          : state_deadline_;
  }

  void report_lost_settlement(const claims::Status& status) {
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
  claims::Source& source_;
  output::Sink& sink_;
  output::Console& console_;
  output::Journal& journal_;
  const Plan& plan_;
  Breaker breaker_;
  os::Signals signals_ = os::Signals::to_stop();
  os::Wait wait_;

  State state_ = State::serving;
  std::uint64_t in_hand_ = 0;  // Tasks that the sink has.
  std::optional<std::uint64_t> backlog_;
  Time idle_since_ = now();

  Ending::Work work_ = Ending::Work::cut_short;
  std::uint64_t stopped_tasks_ = 0;  // Those that went back because the consumer is stopping.
  std::optional<int> signal_;
  bool awaits_second_ctrl_c_ = false;
  Time signalled_at_;
  Time grace_ends_ = never;
  Time state_deadline_ = never;  // For leaving and for flushing.
  std::optional<Error> error_;
};

}  // namespace

Ending run(redis::Client& client, claims::Source& source, output::Sink& sink,
           output::Console& console, output::Journal& journal, const Plan& plan) {
  return Loop(client, source, sink, console, journal, plan).run();
}

}  // namespace tq::consumer
