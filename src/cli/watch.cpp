// tq watch: waits for tasks, and prints each or gives it to a command.
#include <csignal>

#include "cli/consumer_options.h"
#include "cli/queue_names.h"
#include "consume/command_sink.h"
#include "consume/persistent_sink.h"
#include "consume/stream_sink.h"

namespace tq::cli {
namespace {

using consume::Plan;
using Role = queue::LeasedSource::Role;

// The time between starts for "100/s".
Duration parse_rate(std::string_view text) {
  std::string_view unit = text;
  const auto starts = parse_decimal(take_until(unit, '/'));
  if (unit == "min") unit = "m";
  const auto period =
      unit == "s" || unit == "m" || unit == "h" ? parse_duration(cat("1", unit)) : std::nullopt;
  if (!starts || !period || *starts == 0 || *starts > static_cast<std::uint64_t>(period->count())) {
    throw Error(Fault::usage, "needs a rate such as 100/s, 30/m or 500/h, not ", show_word(text));
  }
  const auto count = static_cast<Duration::rep>(*starts);
  return (*period + Duration(count - 1)) / count;
}

std::vector<std::uint64_t> parse_weights(std::string_view text) {
  std::vector<std::uint64_t> weights;
  for (const std::string_view weight : split(text, ',')) {
    weights.push_back(Grammar::to_number(weight, 1, 100'000));
  }
  return weights;
}

class Watch final : public Action {
 public:
  void declare(Grammar& grammar) override {
    Plan& plan = options_.plan;
    options_.role = Role::consumer;
    grammar.number("-j,--jobs", jobs_, 1, "Commands at once (1)", 4096);
    grammar.flag("--persistent", persistent_, "Start the command once; it answers on descriptor 3");
    grammar.number("--batch", batch_, 1, "Tasks at once to a reader or persistent command (1)",
                   10'000);
    grammar.flag("--no-replace", no_replace_, "Leave {} in the command alone");
    grammar.choice("--drain", plan.until, Plan::Until::drained,
                   "Stop when nothing waits and no retry is pending");
    grammar.number("-n,--count", plan.count, 1, "Stop after N tasks");
    grammar.timeout("-t,--timeout", plan.idle_timeout, "Stop after this long idle");
    grammar.number("--retries", plan.retries, 0, "Try a failed task again up to N times (0)",
                   1'000'000'000);
    grammar.duration("--backoff", plan.backoff, "The first pause before a retry; it doubles (1s)");
    grammar.timeout("--task-timeout", task_timeout_,
                    "Stop a command after this long, as a failure");
    grammar.value(
        "--weights", "N,N...",
        [this](std::string_view text) { options_.weights = parse_weights(text); },
        "Share turns in this ratio, not by strict priority");
    grammar.value(
        "--rate", "N/s|m|h",
        [this](std::string_view text) { options_.terms.interval = parse_rate(text); },
        "Limit starts, with other consumers that pass it");
    grammar.choice("--release-only", options_.role, Role::releaser,
                   "Take nothing; release due and abandoned tasks");
    grammar.flag("-v,--verbose", plan.verbose, "Log a line for each task");
    options_.declare(grammar);
  }

  Exit run(const Invocation& invocation) override {
    const auto& command = invocation.operands.after_dashes;
    if (command && command->empty()) {
      throw Error(Fault::usage,
                  "there is no command after --; name one, or leave out -- to print the tasks");
    }
    const queue::Queues queues = queues_named(invocation.operands.words);
    check(invocation.grammar, command.has_value(), queues.size());
    options_.plan.rides_out_outages = true;
    options_.terms.use = command ? queue::Use::run : queue::Use::pass;
    std::unique_ptr<consume::Sink> sink = make_sink(invocation);

    redis::Client client(invocation.server.settings());
    check_on_server(client, queues);
    warn_of_eviction(client);
    const consume::Outcome outcome = options_.consume(client, queues, std::move(sink), SIGTERM);
    const bool is_a_run =
        options_.plan.until == Plan::Until::drained || invocation.grammar.given("--count");
    return is_a_run && outcome.failed > 0 && !outcome.signal ? Exit::no : Exit::done;
  }

 private:
  void check(const Grammar& grammar, bool has_command, std::size_t queues) const {
    if (!has_command) {
      grammar.refuse(
          {"--jobs", "--persistent", "--no-replace", "--retries", "--backoff", "--task-timeout"},
          "needs a command after --");
    } else if (options_.role == Role::releaser) {
      throw Error(Fault::usage, "--release-only takes no task, so it runs no command");
    } else if (!persistent_) {
      grammar.refuse({"--batch", "--null", "--raw", "--json", "--with-queue"},
                     "is for printing or for --persistent; a command gets one task, as it is");
    }
    if (!grammar.given("--retries")) {
      grammar.refuse({"--backoff"}, "is the pause before a retry, and so needs --retries");
    }
    if (persistent_) {
      grammar.refuse({"--raw"},
                     "cannot keep a --persistent command's tasks apart; use -0 or --json");
    }
    if (options_.at_most_once) {
      grammar.refuse({"--retries", "--backoff", "--lease", "--rate", "--release-only"},
                     "needs tq's own keys, which --at-most-once does not use");
    }
    if (options_.role == Role::releaser) {
      grammar.refuse({"--count", "--batch", "--weights", "--rate"},
                     "is about taking tasks, which --release-only does not");
    }
    if (!options_.weights.empty() && options_.weights.size() != queues) {
      throw Error(Fault::usage, "--weights has ", counted(options_.weights.size(), "number"),
                  " for ", counted(queues, "queue"), "; give one for each");
    }
  }

  [[nodiscard]] std::unique_ptr<consume::Sink> make_sink(const Invocation& invocation) const {
    Format format = options_.output.format(invocation.grammar, options_.plan.count);
    const auto& command = invocation.operands.after_dashes;
    if (!command) return std::make_unique<consume::StreamSink>(format, batch_);
    consume::Braces braces = persistent_ ? consume::Braces::refused : consume::Braces::replaced;
    if (no_replace_) braces = consume::Braces::kept;
    consume::Program program({command->begin(), command->end()}, braces);
    if (!persistent_) {
      return std::make_unique<consume::CommandSink>(std::move(program), jobs_, task_timeout_);
    }
    format.alone = format.terminal = false;

    return std::make_unique<consume::PersistentSink>(
        consume::WorkerRules{std::move(program), format, batch_, task_timeout_}, jobs_);
  }

  ConsumerOptions options_;
  std::size_t jobs_ = 1;
  std::size_t batch_ = 1;
  bool persistent_ = false;
  bool no_replace_ = false;
  std::optional<Duration> task_timeout_;
};

}  // namespace

std::unique_ptr<Action> make_watch() { return std::make_unique<Watch>(); }

}  // namespace tq::cli
