#include "consume/loop.h"

#include <algorithm>

#include "base/backoff.h"
#include "os/signals.h"

namespace tq::consume {
namespace {

constexpr Duration longest_backoff = 1h;

// timeout(1) signals the process and then its group, which is one request and not two.
constexpr Duration signal_echo = 2ms;

// One more death would fail a task in this batch, so no other may run beside it and share the
// blame.
bool is_on_last_chance(const Batch& batch) {
  return std::ranges::any_of(batch.histories,
                             [](queue::History history) { return history.deaths >= 2; });
}

class Loop {
 public:
  Loop(redis::Client& client, queue::Source& source, Sink& sink, const Plan& plan)
      : client_(client), source_(source), sink_(sink), plan_(plan) {}

  Outcome run() {
    client_.never_wait();
    while (true) {
      take_signals();
      sink_.advance(wait_);
      take_report();
      if (now() >= next_try_) try_server();
      if (is_over()) break;
      block();
    }
    close();
    outcome_.failed += source_.failed_in_recovery();
    return outcome_;
  }

 private:
  void take_signals() {
    const auto number = wait_.ready(signals_.fd()) ? signals_.take() : std::nullopt;
    if (!number) return;
    if (outcome_.signal) {
      if (now() > signalled_at_ + signal_echo) give_up_at_ = now();
      return;
    }
    outcome_.signal = number;
    signalled_at_ = now();
    if (in_hand_ > 0) {
      say(cat("stopping; waiting up to ", format_duration(plan_.grace), " for ",
              counted(in_hand_, "task"), ", or for a second signal"));
    }
    stop();
  }

  void take_report() {
    Report& report = sink_.report();
    for (Settlement& settlement : report.settlements) account(std::move(settlement));
    report.settlements.clear();
    if (report.error && !error_) error_ = report.error;
    outcome_.reader_gone = report.reader_gone;
    if (error_ || report.reader_gone || ended() >= plan_.count) stop();
  }

  void account(Settlement settlement) {
    const Batch& batch = settlement.batch;
    auto failure = settlement.failures.begin();
    for (std::size_t i = 0;
         i < settlement.handled && (plan_.verbose || failure != settlement.failures.end()); ++i) {
      if (failure != settlement.failures.end() && failure->index == i) {
        decide(batch, *failure++);
      } else if (plan_.verbose) {
        say(cat(batch.queue->name(), ": done ", quote(batch.tasks[i])));
      }
    }
    if (const std::size_t rest = batch.tasks.size() - settlement.handled;
        plan_.verbose && rest > 0 && !batch.hold.empty()) {
      say(cat(batch.queue->name(), ": put back ", counted(rest, "task")));
    }
    outcome_.done += settlement.handled - settlement.failures.size();
    in_hand_ -= batch.tasks.size();
    if (is_on_last_chance(batch)) runs_alone_ = false;
    idle_since_ = now();
    source_.settle(std::move(settlement));
  }

  void decide(const Batch& batch, queue::Failure& failure) {
    const queue::History history = batch.history(failure.index);
    if (!failure.permanent && history.failures < plan_.retries) {
      failure.retry_in = Backoff(plan_.backoff, longest_backoff).after(history.failures);
    } else {
      ++outcome_.failed;
    }
    const std::string_view headline =
        std::string_view(failure.reason).substr(0, failure.reason.find('\n'));
    const std::string_view end = batch.hold.empty() ? "dropped" : "kept as failed";
    say(cat(batch.queue->name(), ": attempt ", history.attempts() + 1, " at ",
            quote(batch.tasks[failure.index]), " failed: ", headline, "; ",
            failure.retry_in ? cat("retry in ", format_duration(*failure.retry_in)) : end));
  }

  // The one place where a failure of the server is caught.
  void try_server() {
    try {
      serve();
    } catch (const Error& error) {
      if (!outage_) outage_ = Outage{now()};
      const bool rides_out =
          plan_.rides_out_outages && (served_ || client_.patience_for(error) > 0s);
      const bool passing =
          error.is_outage() && (rides_out || now() - outage_->since < client_.patience_for(error));
      if (!passing || is_idle_too_long()) {
        if (!error_) error_ = error;
        server_given_up_ = true;
        stop();
      } else if (plan_.rides_out_outages && !std::exchange(outage_->logged, true)) {
        say(cat(error.what(), "; trying again until it is back"));
      }
      source_.reconnect();
      next_try_ = now() + tries_.next();
      return;
    }
    if (outage_ && outage_->logged) {
      say(cat("the server is back after ", format_duration(now() - outage_->since)));
    }
    outage_.reset();
    tries_.reset();
  }

  void serve() {
    if (client_.primary_changed(wait_)) source_.reconnect();
    source_.notice(wait_);
    if (const Demand wanted = demand(); wanted.tasks > 0) {
      auto batch = source_.claim(wanted);
      served_ = true;
      if (batch) {
        in_hand_ += batch->tasks.size();
        asked_ahead_ = wanted.soon;
        runs_alone_ = is_on_last_chance(*batch);
        sink_.start(std::move(*batch));
      }
    }
    for (const std::string& hold : source_.maintain()) {
      say("a lease ran out and its tasks were recovered; giving them up");
      sink_.interrupt(hold);
    }
    if (!stopping_ && in_hand_ == 0 && is_finished()) stop();
    if (demand().tasks > 0) source_.park(idle_deadline());
  }

  [[nodiscard]] std::uint64_t ended() const { return outcome_.done + outcome_.failed; }

  [[nodiscard]] Demand demand() const {
    const Report& report = sink_.report();
    if (stopping_ || runs_alone_ || report.error || report.reader_gone) return {};
    const std::uint64_t left = plan_.count - ended() - in_hand_;
    Demand wanted = sink_.demand();
    wanted.tasks = std::min(wanted.tasks, left);
    wanted.soon =
        std::min(wanted.soon, left - std::min(left, std::max(wanted.tasks, asked_ahead_)));
    return wanted;
  }

  bool is_finished() {
    if (!source_.is_empty()) return false;
    if (plan_.until == Plan::Until::empty || is_idle_too_long()) return true;
    if (plan_.until == Plan::Until::first_empty) return ended() > 0;
    return plan_.until == Plan::Until::drained && source_.is_drained();
  }

  [[nodiscard]] Time idle_deadline() const {
    return plan_.idle_timeout && in_hand_ == 0 ? idle_since_ + *plan_.idle_timeout : never;
  }

  [[nodiscard]] bool is_idle_too_long() const { return now() >= idle_deadline(); }

  void stop() {
    if (std::exchange(stopping_, true)) return;
    give_up_at_ = now() + plan_.grace;
    sink_.wind_down();
  }

  bool is_over() {
    if (!stopping_) return false;
    if (now() >= give_up_at_) {
      sink_.interrupt(std::nullopt);
      give_up_at_ = never;
      server_given_up_ = true;
    }
    return sink_.is_idle() && in_hand_ == 0 && (!source_.has_unsent() || server_given_up_);
  }

  void block() {
    wait_.on(signals_.fd());
    wait_.until(give_up_at_);
    sink_.wait_on(wait_);
    if (!sink_.report().settlements.empty()) wait_.skip();
    if (outage_) {
      wait_.until(next_try_);
    } else {
      client_.wait_on(wait_);
      source_.wait_on(wait_, demand().tasks > 0);
      if (!stopping_ && source_.is_empty()) wait_.until(idle_deadline());
    }
    wait_.block();
  }

  void close() {
    try {
      // With nothing to tell a server that is away, leaving need not wait for it.
      if (!outage_ || source_.has_unsent() || (error_ && !error_->is_outage())) source_.close();
    } catch (const Error& error) {
      if (source_.has_unsent()) {
        say("the server was not told about the last tasks: held ones will run again, and any taken "
            "with --at-most-once are lost");
        if (!error_) error_ = error;
      }
    }
    if (error_) throw Error(*error_);
  }

  struct Outage {
    Time since;
    bool logged = false;
  };

  redis::Client& client_;
  queue::Source& source_;
  Sink& sink_;
  const Plan& plan_;
  os::Signals signals_ = os::Signals::to_stop();
  os::Wait wait_;

  Outcome outcome_;
  std::uint64_t in_hand_ = 0;
  std::size_t asked_ahead_ = 0;
  bool runs_alone_ = false;
  Time idle_since_ = now();

  bool served_ = false;
  std::optional<Outage> outage_;
  Backoff tries_{10ms, 1s};
  Time next_try_{};

  bool stopping_ = false;
  bool server_given_up_ = false;
  Time signalled_at_;
  Time give_up_at_ = never;
  std::optional<Error> error_;
};

}  // namespace

Outcome run(redis::Client& client, queue::Source& source, Sink& sink, const Plan& plan) {
  return Loop(client, source, sink, plan).run();
}

}  // namespace tq::consume
