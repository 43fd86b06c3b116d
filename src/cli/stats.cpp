// tq stats: counts, limits and waiting for the end.
#include <unistd.h>

#include <algorithm>

#include "base/backoff.h"
#include "cli/live.h"
#include "cli/queue_names.h"
#include "cli/report.h"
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
    grammar.choice("--json", view_, View::json, "As one JSON object");
    Option& field = grammar.value(
        "--field", "NAME", [this](std::string_view name) { choose_field(name); },
        "Just this column, summed over the queues");
    for (const Field& each : fields) field.choices.push_back(each.name);
    grammar.choice("--prometheus", view_, View::metrics, "As Prometheus metrics");
    grammar.choice("--live", view_, View::live, "A dashboard with rates and the time to empty");
    grammar.number("--max-waiting", max_waiting_, 0, "Exit 1 if a queue has more waiting");
    grammar.number("--max-failed", max_failed_, 0, "Exit 1 if a queue has more failed");
    grammar.number("--min-consumers", min_consumers_, 0, "Exit 1 if a queue has fewer consumers");
    grammar.flag("-w,--wait", wait_, "First wait until nothing is left to do");
    grammar.timeout("-t,--timeout", timeout_, "The same, but exit 1 after this long");
  }

  Exit run(const Invocation& invocation) override {
    const Grammar& grammar = invocation.grammar;
    grammar.at_most_one_of({"--json", "--field", "--prometheus", "--live"});
    if (view_ == View::live) {
      grammar.refuse({"--max-waiting", "--max-failed", "--min-consumers", "--wait", "--timeout"},
                     "is for scripts, and cannot be used with --live");
      if (isatty(STDOUT_FILENO) == 0) {
        throw Error(Fault::usage,
                    "--live needs a terminal; for a program, use --json or --prometheus");
      }
    }
    redis::Client client(invocation.server.settings());
    Roster roster(client, invocation.operands.all(), view_ == View::metrics || view_ == View::live);
    client.survey();
    warn_of_eviction(client);
    if (view_ == View::live) {
      show_live(client, roster);
      return Exit::done;
    }
    const bool waits = wait_ || grammar.given("--timeout");
    const std::vector<Counts> rows = waits ? wait_for_the_end(roster) : roster.count();
    os::print(render(rows));
    return is_within_limits(rows, waits) ? Exit::done : Exit::no;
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

  // Twice in a row, the second time with a fresh search: a task may have moved between two queues.
  std::vector<Counts> wait_for_the_end(Roster& roster) const {
    const Time deadline = timeout_ ? now() + *timeout_ : never;
    Backoff backoff(5ms, 250ms);
    for (bool seemed_over = false;;) {
      const Time start = now();
      std::vector<Counts> rows = roster.count(seemed_over);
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
  std::optional<std::uint64_t> max_waiting_;
  std::optional<std::uint64_t> max_failed_;
  std::uint64_t min_consumers_ = 0;
  bool wait_ = false;
  std::optional<Duration> timeout_;
};

}  // namespace

std::unique_ptr<Action> make_stats() { return std::make_unique<Stats>(); }

}  // namespace tq::cli
