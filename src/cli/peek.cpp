// tq peek: shows tasks in any state, and changes nothing.
#include "queue/peek.h"

#include "base/json_record.h"
#include "cli/output_options.h"
#include "cli/queue_names.h"
#include "cli/reason_summary.h"
#include "cli/selection_options.h"
#include "cli/subcommand.h"
#include "cli/table.h"
#include "os/exit_status.h"
#include "queue/edit.h"

namespace tq::cli {
namespace {

using queue::Record;
using queue::State;

std::string_view time_name(State state) {
  if (state == State::running) return "since";
  return state == State::delayed ? "due" : "failed_at";
}

Duration distance_from_now(WallTime time) { return std::chrono::abs(wall_now() - time); }

std::string json_details(const Record& record, State state) {
  if (state == State::waiting) return {};
  std::string fields = cat(",\"", time_name(state), "\":\"", format_time(record.time), "\",");
  // A task that was only delayed has had no consumer, so the name is its producer's.
  append_json_field(
      fields, state == State::delayed && record.history.attempts() == 0 ? "producer" : "consumer",
      record.consumer);
  if (state == State::running) {
    return cat(fields, ",\"seconds\":", format_seconds(distance_from_now(record.time)));
  }
  fields += cat(",\"attempts\":", record.history.attempts(), ",");
  append_json_field(fields, "reason", record.reason);
  const auto status = os::ExitStatus::parse(record.reason);
  return status ? fields + status->json_field() : fields;
}

// For a program: one line whatever the task holds, with tabs between its fields.
std::string tabbed_line(const Record& record, State state) {
  const std::string why = state == State::running
                              ? ""
                              : cat(counted(record.history.attempts(), "attempt"), "\t",
                                    record.reason.empty() ? "-" : printable(record.reason), "\t");
  return cat(format_time(record.time), "\t", printable(record.consumer), "\t", why,
             printable(record.task), "\n");
}

// For a person: a table in which each reason stands below its task.
std::string readable_table(std::span<const Record> records, State state,
                           const queue::Queue* named_queue, bool with_header) {
  const std::string_view time_title = state == State::failed    ? "FAILED"
                                      : state == State::delayed ? "DUE IN"
                                                                : "RUNNING FOR";
  std::vector<Column> columns{
      {time_title}, {"ATTEMPTS"}, {"BY", true}, {"QUEUE", true}, {"TASK", true}};
  for (const Record& record : records) {
    columns[0].cells.push_back(
        {format_age(distance_from_now(record.time)) + (state == State::failed ? " ago" : "")});
    columns[1].cells.push_back({cat(record.history.attempts())});
    columns[2].cells.push_back({printable(record.consumer)});
    columns[3].cells.push_back({named_queue != nullptr ? printable(named_queue->name()) : ""});
    columns[4].cells.push_back({printable(record.task)});
  }
  if (named_queue == nullptr) columns.erase(columns.begin() + 3);
  if (state == State::running) columns.erase(columns.begin() + 1);
  const std::vector<std::string> lines = lay_out(columns);
  std::string text = with_header ? lines[0] + "\n" : "";
  for (std::size_t i = 0; i < records.size(); ++i) {
    text += lines[i + 1] + "\n";
    for (std::string_view rest = records[i].reason; !rest.empty();) {
      text += cat("    ", styled(printable(take_until(rest, '\n')), Style::alarm), "\n");
    }
  }
  return text;
}

class Peek final : public Action {
 public:
  void declare(Grammar& grammar) override {
    selection_.limit = 10;
    grammar.number("-n,--count", selection_.limit, 1, "Show up to N tasks (10)");
    grammar.choice("-a,--all", selection_.limit, queue::unlimited, "Show all of them");
    grammar.flag("--summary", summarizes_, "With --failed, count the tasks by reason");
    declare_selection(grammar, selection_);
    output_.declare(grammar);
  }

  Exit run(const Invocation& invocation) override {
    const Grammar& grammar = invocation.grammar;
    check(grammar);
    const queue::Queues queues = queues_named(invocation.operands.all());
    redis::Client client(invocation.server.settings());
    check_on_server(client, queues);
    const std::uint64_t most_shown = selection_.limit;
    if (summarizes_) selection_.limit = queue::unlimited;
    // Damage in one queue does not hide the tasks of the others.
    std::optional<Error> refusal;
    for (auto queue = queues.begin(); queue != queues.end() && !is_reader_gone_; ++queue) {
      try {
        peek(client, *queue, selection_,
             [&](std::span<const Record> records) { return show(*queue, records); });
      } catch (const Error& error) {
        if (error.fault() != Fault::refused) throw;
        refusal = error;
      }
    }
    if (summarizes_) print_summary(grammar.given("--count") ? most_shown : queue::unlimited);
    if (refusal) throw Error(*refusal);
    if (found_ == 0) explain_nothing_found(client, queues, selection_.state);
    if (found_ == 0 && format_.terminal) {
      for (const queue::Queue& queue : queues) suggest_selection(client, queue, selection_);
    }
    if (selection_.limit == 0 && format_.terminal && format_.framing == Framing::lines) {
      say_how_many_more(client, queues);
    }
    return Exit::done;
  }

 private:
  void check(const Grammar& grammar) {
    grammar.at_most_one_of({"--count", "--all"});
    check_selection(grammar, selection_);
    if (selection_.state != State::failed) {
      grammar.refuse({"--summary"}, "counts failures, and so needs --failed");
    }
    if (summarizes_) {
      grammar.refuse({"--null", "--raw", "--with-queue"}, "is for tasks, and --summary shows none");
    }
    if (grammar.given("--raw") && !grammar.given("--count") && !grammar.given("--all")) {
      selection_.limit = 1;
    }
    format_ = output_.format(grammar, selection_.limit);
    // On a terminal a newline is escaped, and there is no program to mislead.
    format_.alone = format_.alone || format_.terminal;
  }

  bool show(const queue::Queue& queue, std::span<const Record> records) {
    if (records.empty()) return true;
    const bool is_first = std::exchange(found_, found_ + records.size()) == 0;
    if (summarizes_) {
      for (const Record& record : records) summary_.add(record);
      return true;
    }
    const State state = selection_.state;
    const bool has_details = state != State::waiting && format_.framing == Framing::lines;
    if (has_details && format_.terminal) {
      return print(readable_table(records, state, format_.with_queue ? &queue : nullptr, is_first));
    }
    const Framer framer(format_, queue.name());
    std::string out;
    for (const Record& record : records) {
      if (has_details) {
        out += cat(format_.with_queue ? printable(queue.name()) + "\t" : "",
                   tabbed_line(record, state));
      } else if (!framer.append(
                     out, record.task,
                     format_.framing == Framing::json ? json_details(record, state) : "")) {
        print(out);
        throw Error(Fault::data, "the next task in ", quote(queue.name()), " ", framer.refusal());
      }
    }
    return print(out);
  }

  bool print(std::string_view text) {
    is_reader_gone_ = !os::print(text);
    return !is_reader_gone_;
  }

  void print_summary(std::uint64_t most_rows) {
    std::vector<ReasonSummary::Row> rows = summary_.rows();
    rows.resize(static_cast<std::size_t>(std::min<std::uint64_t>(rows.size(), most_rows)));
    std::vector<Column> columns{{"TASKS"}, {"REASON", true}};
    std::string out;
    for (auto& [reason, count] : rows) {
      if (format_.framing == Framing::json) {
        append_json_field(out += cat(R"({"count":)", count, ","), "reason", reason);
        out += "}\n";
      } else if (format_.terminal) {
        if (contains(reason, "\n")) reason.replace(reason.find('\n'), 1, ": ");
        columns[0].cells.push_back({cat(count)});
        columns[1].cells.push_back({printable(reason)});
      } else {
        out += cat(count, "\t", printable(reason), "\n");
      }
    }
    for (const std::string& line :
         columns[0].cells.empty() ? std::vector<std::string>() : lay_out(columns)) {
      out += line + "\n";
    }
    print(out);
  }

  void say_how_many_more(redis::Client& client, const queue::Queues& queues) {
    selection_.limit = queue::unlimited;
    std::uint64_t total = 0;
    for (const queue::Queue& queue : queues) total += count_selected(client, queue, selection_);
    if (total > found_) {
      say(cat("and ", total - found_, " more; see -n and --all",
              selection_.state == State::failed ? ", or --summary" : ""));
    }
  }

  queue::Selection selection_;
  OutputOptions output_;
  Format format_;
  bool summarizes_ = false;
  std::uint64_t found_ = 0;
  ReasonSummary summary_;
  bool is_reader_gone_ = false;
};

}  // namespace

std::unique_ptr<Action> make_peek() { return std::make_unique<Peek>(); }

}  // namespace tq::cli
