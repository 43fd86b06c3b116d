// tq stats: counts, limits and waiting for the end.
#include <unistd.h>

#include <algorithm>

#include "base/backoff.h"
#include "cli/consumer_report.h"
#include "cli/dashboard.h"
#include "cli/queue_names.h"
#include "cli/report.h"
#include "cli/slips.h"
#include "cli/subcommand.h"
#include "os/signals.h"

namespace tq::cli {
namespace {

using queue::Counts;

std::string_view obstacle_in(const Counts& row) {
  if (row.paused) return "; it is paused";
  return row.consumers == 0 ? "; no tq is watching it" : "";
}

class Stats final : public Action {
 public:
  void declare(Grammar& grammar) override {
    grammar.heading("What is shown");
    grammar.choice("--live", view_, View::live, "A dashboard with rates and the time to empty");
    grammar.choice("--json", view_, View::json, "One JSON object");
    grammar.flag("--consumers", lists_consumers_, "Each living consumer, in place of the queues");
    Option& field = grammar.value(
        "--field", "NAME", [this](std::string_view name) { choose_field(name); },
        "Just this column, summed over the queues");
    for (const Field& each : fields) field.choices.push_back(each.name);
    grammar.choice("--prometheus", view_, View::metrics, "Prometheus metrics");
    grammar.heading("Alerts");
    grammar.duration("--max-age", max_age_, "Exit 1 if a task has waited longer");
    grammar.number("--max-waiting", max_waiting_, 0, "Exit 1 if a queue has more tasks waiting");
    grammar.number("--max-failed", max_failed_, 0, "Exit 1 if a queue has more failed tasks");
    grammar.number("--min-consumers", min_consumers_, 0, "Exit 1 if a queue has fewer consumers");
    grammar.heading("Waiting for the end");
    grammar.flag("-w,--wait", wait_, "First wait until nothing is left to do");
    grammar.timeout("-t,--timeout", timeout_, "Wait for that, but exit 1 after this long");
  }

  Exit run(const Invocation& invocation) override {
    const Grammar& grammar = invocation.grammar;
    grammar.at_most_one_of({"--json", "--field", "--prometheus", "--live"});
    grammar.at_most_one_of({"--consumers", "--field", "--prometheus", "--live"});
    if (view_ == View::live) {
      grammar.refuse(
          {"--max-age", "--max-waiting", "--max-failed", "--min-consumers", "--wait", "--timeout"},
          "is for scripts, and cannot be used with --live");
      if (isatty(STDOUT_FILENO) == 0) {
        throw Error(Fault::usage,
                    "--live needs a terminal; for a program, use --json or --prometheus");
      }
    }
    redis::Client client(invocation.server.settings());
    QueueSelection queues(client, invocation.operands.all(),
                          view_ == View::metrics || view_ == View::live);
    const redis::RequestPtr policy = ask_eviction_policy(client);
    const bool waits = wait_ || grammar.given("--timeout");
    // A command that lasts has to know a cluster's other nodes, in case its own fails.
    if (waits || view_ == View::live) client.discover_nodes();
    if (view_ == View::live) {
      warn_of_eviction(client, policy);
      show_live(client, queues);
      return Exit::done;
    }
    if (waits || max_age_ || max_waiting_ || max_failed_ || grammar.given("--min-consumers")) {
      refuse_slips(client, queues.named());
    }
    std::vector<Counts> rows = waits ? wait_for_the_end(queues) : queues.count();
    warn_of_eviction(client, policy);
    const std::vector<Error> errors = take_errors(rows);
    // A sum that leaves a queue out would pass for the whole.
    if (errors.empty() || (view_ != View::field && !rows.empty())) os::print(render(rows));
    const bool is_within = is_within_limits(rows, waits);
    for (std::size_t i = 0; i + 1 < errors.size(); ++i) say(errors[i].what());
    if (!errors.empty()) throw Error(errors.back());
    return is_within ? Exit::done : Exit::no;
  }

 private:
  enum class View { table, json, field, metrics, live };

  void choose_field(std::string_view name) {
    field_ = std::ranges::find(fields, name, &Field::name);
    if (field_ == fields.end()) {
      throw Error(Fault::usage, "needs waiting, running, delayed, failed or consumers, not ",
                  show_word(name));
    }
    view_ = View::field;
  }

  // The end must be seen twice in a row, the second time with a fresh search, because a task may
  // have moved between two queues while they were counted.
  std::vector<Counts> wait_for_the_end(QueueSelection& queues) const {
    const Time deadline = timeout_ ? now() + *timeout_ : never;
    Backoff backoff(5ms, 250ms);
    for (bool seemed_over = false;;) {
      const Time start = now();
      std::vector<Counts> rows = queues.count(seemed_over);
      const bool over =
          std::ranges::all_of(rows, [](const Counts& row) { return row.unfinished() == 0; });
      if ((over && seemed_over) || now() >= deadline) return rows;
      seemed_over = over;
      if (!over) {
        os::sleep_for(
            std::max<Duration>(0s, std::min(backoff.next() + (now() - start), deadline - now())));
      }
    }
  }

  [[nodiscard]] std::string render(Rows rows) const {
    if (lists_consumers_) {
      return (view_ == View::json ? consumers_as_json : consumers_as_table)(rows);
    }
    if (view_ == View::json) return as_json(rows);
    if (view_ == View::metrics) return as_metrics(rows);
    if (view_ == View::table) return as_table(rows);
    std::uint64_t sum = 0;
    for (const Counts& row : rows) sum += row.*field_->value;
    return cat(sum, "\n");
  }

  [[nodiscard]] bool is_within_limits(Rows rows, bool waited) const {
    bool within = true;
    const auto complain = [&](const auto&... parts) {
      say(cat(parts...));
      within = false;
    };
    if (rows.empty() && min_consumers_ > 0) complain("no queue was found, so none has a consumer");
    for (const Counts& row : rows) {
      if (waited && row.unfinished() > 0) {
        complain(row.name, " still has ", counted(row.unfinished(), "task"),
                 " to do, and the time is up", obstacle_in(row));
      }
      if (max_age_ && !row.oldest) {
        say(cat("the age of the tasks in ", row.name,
                " is unknown, because no tq has pushed or watched them in the last week; see "
                "--min-consumers"));
      } else if (max_age_ && *row.oldest > *max_age_) {
        complain(row.name, " has a task that has waited ", format_duration(*row.oldest),
                 ", over --max-age ", format_duration(*max_age_));
      }
      if (max_waiting_ && row.waiting > *max_waiting_) {
        complain(row.name, " has ", row.waiting, " waiting, over --max-waiting ", *max_waiting_);
      }
      if (max_failed_ && row.failed > *max_failed_) {
        complain(row.name, " has ", row.failed, " failed, over --max-failed ", *max_failed_);
      }
      if (row.consumers < min_consumers_) {
        complain(row.name, " has ", counted(row.consumers, "consumer"), ", under --min-consumers ",
                 min_consumers_);
      }
    }
    return within;
  }

  View view_ = View::table;
  const Field* field_ = nullptr;
  std::optional<Duration> max_age_;
  std::optional<std::uint64_t> max_waiting_;
  std::optional<std::uint64_t> max_failed_;
  std::uint64_t min_consumers_ = 0;
  bool wait_ = false;
  bool lists_consumers_ = false;
  std::optional<Duration> timeout_;
};

}  // namespace

std::unique_ptr<Action> make_stats() { return std::make_unique<Stats>(); }

}  // namespace tq::cli
