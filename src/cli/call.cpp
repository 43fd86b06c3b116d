// tq call: pushes tasks, waits for their outcomes, and prints their output in order.
#include <cerrno>
#include <csignal>
#include <cstring>

#include "cli/call_report.h"
#include "cli/queue_names.h"
#include "cli/task_input.h"
#include "os/signals.h"

namespace tq::cli {
namespace {

// After a signal, a reader that has stalled gets this long.
constexpr Duration last_wait = 1s;

class Loop {
 public:
  Loop(redis::Client& client, calls::Caller& caller, TaskInput& input, output::Console& console,
       CallReport& report)
      : client_(client), caller_(caller), input_(input), console_(console), report_(report) {}

  Exit run(Time deadline) {
    while (true) {
      take_in_events();
      if (now() >= deadline && !caller_.is_over()) stop("the time is up");
      const bool has_printed_all = report_.print(caller_);
      if (caller_.is_over() && has_printed_all) break;
      if (!caller_.is_over()) caller_.send(wait_);
      if (!why_stopped_ && !caller_.is_over()) wait_.until(deadline);
      wait_for_input();
      client_.wait_on(wait_);
      client_.never_block();
      wait();
    }
    const Exit exit = conclude();
    while (!console_.is_idle() && now() < patient_until_) {
      wait();
      take_signal();
      console_.advance(wait_);
    }
    if (signal_) os::die_of(*signal_);
    if (caller_.error()) throw caller_.error()->with("; ", report_.summary());
    const int error = console_.writer(output::Stream::out).error();
    if (error == 0 || error == EPIPE) return exit;
    os::unblock_stop_signals();
    say(cat("cannot write the output: ", std::strerror(error)));
    return Exit::no_output;
  }

 private:
  void take_in_events() {
    take_signal();
    client_.advance(wait_);
    console_.advance(wait_);
    for (const std::string& message : caller_.receive()) console_.say(message);
    if (const int error = console_.writer(output::Stream::out).error(); error != 0) {
      stop(error == EPIPE ? "the reader has gone" : "the output cannot be written");
      report_.drop_output();
    }
    if (now() >= patient_until_) report_.drop_output();
    read_input();
  }

  void take_signal() {
    const auto number = wait_.ready(signals_.fd()) ? signals_.take() : std::nullopt;
    if (!number) return;
    if (signal_ && number != SIGHUP && now() > signalled_at_ + os::signal_echo) {
      os::die_of(*signal_);
    }
    if (!signal_) signalled_at_ = now();
    signal_ = signal_.value_or(*number);
    stop("interrupted");
  }

  void stop(std::string_view why) {
    if (!why_stopped_) why_stopped_ = why;
    caller_.stop();
  }

  // The tasks before bad input are still waited for.
  void read_input() {
    try {
      if (caller_.wants_tasks() && (input_fd_ ? wait_.ready(*input_fd_) : !input_.descriptor())) {
        input_.read([this](std::string_view task, std::uint64_t) { caller_.add(task); });
      }
      input_fd_ = caller_.wants_tasks() && !input_.is_over() ? input_.descriptor() : std::nullopt;
    } catch (const Error& error) {
      console_.say(cat(error.what(), "; the rest of the input is left out"));
      has_bad_input_ = true;
      input_fd_.reset();
    }
    if (input_.is_over() || has_bad_input_) caller_.end_input();
  }

  void wait_for_input() {
    if (!caller_.wants_tasks()) input_fd_.reset();
    if (caller_.wants_tasks()) input_fd_ ? wait_.on(*input_fd_) : wait_.skip();
  }

  void wait() {
    if (signal_ && caller_.is_over()) patient_until_ = std::min(patient_until_, now() + last_wait);
    wait_.on(signals_.fd());
    console_.wait_on(wait_);
    if (now() < patient_until_) wait_.until(patient_until_);
    wait_.block();
  }

  Exit conclude() {
    const bool has_input_left = !input_.is_over() && !has_bad_input_;
    const Exit exit = has_input_left ? Exit::no_outcome : report_.exit();
    if (why_stopped_ && exit == Exit::no_outcome && !caller_.error()) {
      console_.say(cat(*why_stopped_, has_input_left ? " before the end of the input" : "", "; ",
                       report_.summary()));
    } else if (signal_ && caller_.error()) {
      console_.say(cat(caller_.error()->what(), "; ", report_.summary()));
    } else {
      report_.say_gone();
    }
    patient_until_ = never;
    return exit != Exit::no_outcome && has_bad_input_ ? Exit::no_output : exit;
  }

  redis::Client& client_;
  calls::Caller& caller_;
  TaskInput& input_;
  output::Console& console_;
  CallReport& report_;
  os::Signals signals_ = os::Signals::to_stop();
  os::Wait wait_;
  std::optional<int> input_fd_;  // The last wait was also for this.
  bool has_bad_input_ = false;
  std::optional<std::string_view> why_stopped_;
  std::optional<int> signal_;
  Time signalled_at_;
  Time patient_until_ = never;
};

class Call final : public Action {
 public:
  void declare(Grammar& grammar) override {
    input_.declare(grammar);
    grammar.heading("Waiting for them (a consumer sends output only with watch --reply)");
    grammar.choice("--front", end_, queue::End::front,
                   "Put them ahead of the tasks that are waiting");
    grammar.timeout("-t,--timeout", timeout_, "After this long, withdraw the rest and exit 6");
    grammar.flag("--json", as_json_, "Print a record for each task, with its outcome");
  }

  Exit run(const Invocation& invocation) override {
    const Time deadline = timeout_ ? now() + *timeout_ : never;
    const std::vector<std::string_view> words = invocation.operands.all();
    const queue::Queue queue =
        only_queue(std::span(words).first(std::min<std::size_t>(words.size(), 1)));
    input_.check(invocation.grammar, std::span(words).subspan(1));
    redis::Client client(invocation.server.settings());
    client.discover_nodes();
    calls::Caller caller(client, queue, end_);
    output::Console console;
    CallReport report(console, queue.name(), as_json_);
    return Loop(client, caller, input_, console, report).run(deadline);
  }

 private:
  TaskInput input_;
  queue::End end_ = queue::End::back;
  std::optional<Duration> timeout_;
  bool as_json_ = false;
};

}  // namespace

std::unique_ptr<Action> make_call() { return std::make_unique<Call>(); }

}  // namespace tq::cli
