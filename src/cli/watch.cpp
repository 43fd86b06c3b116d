// tq watch: waits for tasks, and prints each or gives it to a command.
#include <unistd.h>

#include <csignal>

#include "cli/confirmation.h"
#include "cli/consumer_options.h"
#include "cli/dry_run.h"
#include "cli/queue_names.h"
#include "jobs/job.h"
#include "output/stream_sink.h"
#include "queue/counts.h"

namespace tq::cli {
namespace {

using consumer::Plan;
using Work = consumer::Ending::Work;
using Role = claims::LeaseTerms::Role;

// The time between starts for "100/s".
Duration parse_rate(std::string_view text) {
  std::string_view unit = text;
  const auto starts = parse_decimal(take_until(unit, '/'));
  if (unit == "min") unit = "m";
  const auto period =
      unit == "s" || unit == "m" || unit == "h" ? parse_duration(cat("1", unit)) : std::nullopt;
  if (!starts || !period || *starts == 0 || std::cmp_greater(*starts, period->count())) {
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

FieldFormat parse_field_format(std::string_view name) {
  if (name == "tsv") return FieldFormat::tsv;
  if (name == "tabs") return FieldFormat::tabs;
  if (name == "json") return FieldFormat::json;
  throw Error(
      Fault::usage, "needs tsv, tabs or json, not ", show_word(name),
      name == "csv" ? "; turn CSV into JSON lines with mlr --icsv --ojsonl --infer-none cat" : "");
}

// One script must count the holds of all the queues. Some proxies show their slots only by
// refusing.
void check_one_slot(redis::Client& client, const queue::Queues& queues) {
  const auto other = std::ranges::find_if(
      queues, [&](const queue::Queue& queue) { return queue.slot() != queues[0].slot(); });
  if (other == queues.end()) return;
  redis::Command probe("EXISTS");
  for (const queue::Queue& queue : queues) probe.key(queue.name());
  client.await(client.send(std::move(probe)));
  if (!client.has_slots()) return;
  const auto tagged = [](const queue::Queue& queue) {
    std::string name = queue.name();
    std::erase_if(name, [](char letter) { return letter == '{' || letter == '}'; });
    return quote("{app}" + name);
  };
  throw Error(Fault::usage,
              "--max-running needs its queues in one slot of the cluster; give them one "
              "hash tag, as in ",
              tagged(queues[0]), " and ", tagged(*other));
}

// Somebody who types `tq watch q` may only mean to look, and would empty the queue.
bool may_print_tasks(redis::Client& client, const queue::Queues& queues) {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return true;
  std::vector<std::string> names;
  for (const queue::Queue& queue : queues) names.push_back(queue.name());
  std::uint64_t waiting = 0;
  bool is_known = true;  // A user who may take tasks may not be allowed to count them.
  for (const queue::Counts& counts : queue::count_tasks(client, names)) {
    waiting += counts.waiting;
    is_known = is_known && !counts.error;
  }
  if (is_known && waiting == 0) return true;
  return confirm(cat("watch removes each task that it prints; tq peek only shows them.\nTake ",
                     is_known ? counted(waiting, "waiting task") : "the waiting tasks", "?"));
}

class Watch final : public Action {
 public:
  void declare(Grammar& grammar) override {
    Plan& plan = options_.plan;
    grammar.heading("Running commands ({} is the task, {.} {/} {//} {/.} path parts, {%} the job)");
    grammar.number("-j,--jobs", options_.jobs, 1, "Run up to N commands at once (1)", 4096);
    grammar.choice("--drain", plan.until, Plan::Until::drained,
                   "Stop when no task waits and no retry is pending");
    grammar.number("-n,--count", plan.count, 1, "Stop after N tasks");
    grammar.timeout("-t,--timeout", plan.idle_timeout, "Stop after this long with nothing to do");
    grammar
        .value(
            "--fields", "tsv|tabs|json",
            [this](std::string_view name) { fields_ = parse_field_format(name); },
            "Give the task's fields as {1} or {name}")
        .choices = {"tsv", "tabs", "json"};
    grammar.flag("--dry-run", is_dry_run_, "Print the commands; take and run nothing");
    grammar.flag("--persistent", persistent_, "Keep the command running; send it tasks on stdin");
    grammar.heading("Failures");
    grammar.number("--retries", plan.retries, 0, "Try a task again up to N times (0)",
                   1'000'000'000);
    grammar.duration("--backoff", plan.backoff, "The first pause before a retry; it doubles (1s)");
    grammar.timeout("--task-timeout", task_timeout_, "Fail a task that runs for this long");
    grammar.number("--breaker", plan.breaker, 1,
                   "After N failures in a row, try one task at a time");
    grammar.number("--max-failures", plan.max_failures, 1,
                   "Stop and exit 1 once N tasks have become failed");
    grammar.heading("Output and records");
    grammar.text("--output", "PATH", output_, "Append each task's output to a file: logs/{/}.log");
    grammar.flag("--group", groups_, "Keep each task's whole output together");
    grammar.flag("--tag", tags_, "Start each line of output with the task");
    grammar.flag("--reply", replies_, "Send a task's stdout to its waiting tq call");
    grammar.text("--log", "FILE", options_.journal.log_path,
                 "Append a line of JSON for each attempt");
    grammar.flag("--progress", shows_progress_, "Keep a progress line on the terminal");
    grammar.heading("Sharing the work");
    grammar.value(
        "--weights", "N,N...",
        [this](std::string_view text) { options_.weights = parse_weights(text); },
        "Serve the queues in this ratio, not by priority");
    grammar.value(
        "--rate", "N/s|m|h",
        [this](std::string_view text) { options_.terms.interval = parse_rate(text); },
        "Limit starts, together with other consumers");
    grammar.number("--max-running", options_.terms.max_running, 1,
                   "Limit running tasks, counting every consumer's");
    grammar.heading("Stopping");
    options_.declare_grace(grammar);
    grammar.begin_rare_options();
    options_.declare_crashes(grammar);
    grammar.flag("-v,--verbose", options_.journal.is_verbose, "Write a message for each task");
    grammar.flag("--no-replace", no_replace_, "Leave braces in the command alone");
    grammar.number("--batch", batch_, 1, "Tasks at once, also with --persistent (1)",
                   BatchSize::most_tasks);
    grammar.flag("--print", prints_, "Print without asking; every name is a queue");
    options_.output.declare(grammar);
    grammar.flag("--release-only", releases_only_, "Take nothing; release due and abandoned tasks");
  }

  Exit run(const Invocation& invocation) override {
    const auto& command = invocation.operands.after_dashes;
    if (command && command->empty()) {
      throw Error(Fault::usage,
                  "there is no command after --; name one, or leave out -- to print the tasks");
    }
    const queue::Queues queues = queues_named(invocation.operands.words);
    check(invocation.grammar, command.has_value(), queues.size());
    const bool has_fixed_end =
        options_.plan.until == Plan::Until::drained || invocation.grammar.given("--count");
    options_.rides_out_outages = true;
    options_.terms.role = releases_only_ ? Role::releaser : Role::consumer;
    options_.terms.use = command ? queue::Use::run : queue::Use::pass;
    options_.terms.drains = options_.plan.until == Plan::Until::drained;
    options_.journal.shows_progress = shows_progress_ && isatty(STDERR_FILENO) == 1;
    options_.journal.shows_summary =
        has_fixed_end && !releases_only_ && os::may_draw_on(STDERR_FILENO);
    if (is_dry_run_) {
      const jobs::JobRules rules = job_rules(invocation);
      redis::Client client(invocation.server.settings());
      check_on_server(client, queues);
      return dry_run(client, queues, rules, options_.plan.count);
    }
    const ConsumerOptions::MakeSink make_sink = choose_sink(invocation);

    redis::Client client(invocation.server.settings());
    const auto check_commands = options_.ask_for_commands(client, queues[0]);
    const redis::RequestPtr policy = ask_eviction_policy(client);
    const Suspect suspect = command || releases_only_ ? Suspect::operands : Suspect::programs;
    check_on_server(client, queues, prints_ ? Suspect::globs : suspect);
    check_commands();
    if (options_.terms.max_running) check_one_slot(client, queues);
    warn_of_eviction(client, policy);
    if (!command && !prints_ && !releases_only_ && !may_print_tasks(client, queues)) {
      say("nothing was taken");
      return Exit::no;
    }

    const ConsumerOptions::Totals totals = options_.consume(client, queues, make_sink);
    const auto [work, signal] = totals.ending;
    // SIGTERM is the ordinary end of a service, but `--drain && next-step` must not go on after it.
    if (signal && (signal != SIGTERM || (has_fixed_end && work == Work::cut_short))) {
      os::die_of(*signal);
    }
    if (!signal && totals.done + totals.failed == 0 && has_fixed_end) {
      explain_nothing_found(client, queues, queue::State::waiting);
    }
    return exit_for(totals, has_fixed_end);
  }

 private:
  [[nodiscard]] Exit exit_for(const ConsumerOptions::Totals& totals, bool has_fixed_end) const {
    if (totals.failed >= options_.plan.max_failures) {
      os::unblock_stop_signals();
      say(cat("stopped, because ", counted(totals.failed, "task"), " failed; see --max-failures"));
      return Exit::no;
    }
    const bool empties_queues = options_.terms.drains && !releases_only_;
    if (empties_queues && totals.ending.work == Work::left_tasks) return Exit::no;
    return has_fixed_end && totals.failed > 0 ? Exit::no : Exit::done;
  }

  void check(const Grammar& grammar, bool has_command, std::size_t queues) const {
    if (!has_command) {
      grammar.refuse({"--jobs", "--persistent", "--no-replace", "--fields", "--retries",
                      "--backoff", "--task-timeout", "--breaker", "--max-failures", "--group",
                      "--tag", "--reply", "--output", "--dry-run"},
                     "needs a command after --");
    } else if (releases_only_ || prints_) {
      grammar.refuse({"--release-only", "--print"}, "cannot be used with a command");
    } else if (persistent_) {
      grammar.refuse({"--raw"},
                     "cannot keep a --persistent command's tasks apart; use -0 or --json");
      grammar.refuse({"--fields", "--group", "--tag", "--output", "--dry-run"},
                     "needs a command that runs once for each task, so not --persistent");
    } else {
      grammar.refuse({"--batch", "--null", "--raw", "--json", "--with-queue"},
                     "is for printing or for --persistent; a command gets one task, as it is");
    }
    grammar.at_most_one_of({"--fields", "--no-replace"});
    if (!has_command && isatty(STDOUT_FILENO) == 1) {
      grammar.refuse({"--progress"}, "would be mixed with the printed tasks; redirect them");
    }
    if (!grammar.given("--retries")) {
      grammar.refuse({"--backoff"}, "is the pause before a retry, and so needs --retries");
    }
    if (options_.at_most_once) {
      grammar.refuse({"--retries", "--backoff", "--lease", "--rate", "--release-only", "--reply",
                      "--max-running"},
                     "needs tq's own keys, which --at-most-once does not use");
    }
    if (releases_only_) {
      grammar.refuse(
          {"--count", "--batch", "--weights", "--rate", "--max-running", "--log", "--progress"},
          "is about taking tasks, which --release-only does not");
    }
    if (queues > queue::most_queues_in_claim) {
      grammar.refuse({"--max-running"},
                     cat("works with at most ", queue::most_queues_in_claim, " queues"));
    }
    if (!options_.weights.empty() && options_.weights.size() != queues) {
      throw Error(Fault::usage, "--weights has ", counted(options_.weights.size(), "number"),
                  " for ", counted(queues, "queue"), "; give one for each");
    }
  }

  [[nodiscard]] ConsumerOptions::MakeSink choose_sink(const Invocation& invocation) const {
    if (invocation.operands.after_dashes) {
      return [rules = job_rules(invocation)](redis::Client& client, output::Console& console) {
        return jobs::make_job_pool(rules, client, console);
      };
    }
    const Format format = options_.output.format(invocation.grammar, options_.plan.count);
    return [rules = output::StreamRules{format, batch_, std::nullopt, options_.at_most_once}](
               redis::Client& /*client*/, output::Console& console) {
      return std::make_unique<output::StreamSink>(console, rules);
    };
  }

  [[nodiscard]] jobs::JobRules job_rules(const Invocation& invocation) const {
    Format format = options_.output.format(invocation.grammar, options_.plan.count);
    const auto& command = invocation.operands.after_dashes;
    const jobs::Program program({command->begin(), command->end()},
                                no_replace_ ? jobs::Braces::kept : jobs::Braces::replaced, fields_);
    if (persistent_ && program.arguments().has_placeholders()) {
      throw Error(Fault::usage,
                  "a --persistent command reads its tasks from stdin; remove the placeholder, or "
                  "add --no-replace");
    }
    format.alone = format.terminal = false;
    jobs::JobRules rules{.program = program,
                         .jobs = options_.jobs,
                         .task_timeout = task_timeout_,
                         .grace_after_timeout = options_.plan.grace,
                         .is_persistent = persistent_,
                         .format = format,
                         .batch = batch_,
                         .groups_output = groups_,
                         .tags_output = tags_,
                         .shows_progress = options_.journal.shows_progress,
                         .replies = replies_};
    if (!output_.empty()) rules.output.emplace(output_, fields_);
    return rules;
  }

  ConsumerOptions options_;
  std::size_t batch_ = 1;
  std::optional<Duration> task_timeout_;
  FieldFormat fields_ = FieldFormat::none;
  bool no_replace_ = false;
  bool persistent_ = false;
  bool groups_ = false;
  bool tags_ = false;
  bool replies_ = false;
  bool is_dry_run_ = false;
  std::string output_;
  bool shows_progress_ = false;
  bool prints_ = false;
  bool releases_only_ = false;
};

}  // namespace

std::unique_ptr<Action> make_watch() { return std::make_unique<Watch>(); }

}  // namespace tq::cli
