// tq peek: shows tasks in any state, and changes nothing.
#include "base/json_record.h"
#include "cli/output_options.h"
#include "cli/queue_names.h"
#include "cli/subcommand.h"
#include "queue/walk.h"

namespace tq::cli {
namespace {

using queue::Record;
using queue::State;

std::string_view time_name(State state) {
  if (state == State::running) return "since";
  return state == State::delayed ? "due" : "failed_at";
}

std::string json_details(const Record& record, State state) {
  if (state == State::waiting) return {};
  std::string fields = cat(",\"", time_name(state), "\":\"", format_time(record.time), "\",");
  // A task that was only delayed has had no consumer; the name is its producer's.
  append_json_field(
      fields, state == State::delayed && record.history.attempts() == 0 ? "producer" : "consumer",
      record.consumer);
  if (state == State::running) return fields;
  fields += cat(",\"attempts\":", record.history.attempts(), ",");
  append_json_field(fields, "reason", record.reason);
  return fields;
}

// One line whatever the task holds: when, who, attempts, why, and the task last.
std::string report_line(const Record& record, State state) {
  const std::string why = state == State::running
                              ? ""
                              : cat(counted(record.history.attempts(), "attempt"), "\t",
                                    record.reason.empty() ? "-" : printable(record.reason), "\t");
  return cat(format_time(record.time), "\t", printable(record.consumer), "\t", why,
             printable(record.task));
}

class Peek final : public Action {
 public:
  void declare(Grammar& grammar) override {
    selection_.limit = 10;
    grammar.number("-n,--count", selection_.limit, 1, "Up to N tasks (10)");
    grammar.choice("-a,--all", selection_.limit, queue::unlimited, "All of them");
    grammar.text("--match", "TEXT", selection_.match, "Only tasks that contain this text");
    grammar.choice("--waiting", selection_.state, State::waiting, "Waiting tasks (the default)");
    grammar.choice("--running", selection_.state, State::running,
                   "Running tasks: since when, and who has them");
    grammar.choice("--delayed", selection_.state, State::delayed,
                   "Delayed tasks and retries: when they are due");
    grammar.choice("--failed", selection_.state, State::failed, "Failed tasks: when, who and why");
    output_.declare(grammar);
  }

  Exit run(const Invocation& invocation) override {
    const Grammar& grammar = invocation.grammar;
    grammar.at_most_one_of({"--count", "--all"});
    grammar.at_most_one_of({"--waiting", "--running", "--delayed", "--failed"});
    if (grammar.given("--raw") && !grammar.given("--count") && !grammar.given("--all")) {
      selection_.limit = 1;
    }
    format_ = output_.format(grammar, selection_.limit);
    // On a terminal a newline is escaped, and there is no program to mislead.
    format_.alone = format_.alone || format_.terminal;
    const queue::Queues queues = queues_named(invocation.operands.all());
    redis::Client client(invocation.server.settings());
    check_on_server(client, queues);
    for (const queue::Queue& queue : queues) {
      if (!peek(client, queue, selection_,
                [&](std::span<const Record> records) { return print(queue, records); })) {
        break;
      }
    }
    return Exit::done;
  }

 private:
  [[nodiscard]] bool print(const queue::Queue& queue, std::span<const Record> records) const {
    const State state = selection_.state;
    const Framer framer(format_, queue.name());
    const bool as_report = state != State::waiting && format_.framing == Framing::lines;
    std::string out;
    for (const Record& record : records) {
      if (as_report) {
        out += cat(format_.with_queue ? printable(queue.name()) + "\t" : "",
                   report_line(record, state), "\n");
      } else if (!framer.append(
                     out, record.task,
                     format_.framing == Framing::json ? json_details(record, state) : "")) {
        os::print(out);
        throw Error(Fault::data, "the next task in ", quote(queue.name()), " ", framer.refusal());
      }
    }
    return os::print(out);
  }

  queue::Selection selection_;
  OutputOptions output_;
  Format format_;
};

}  // namespace

std::unique_ptr<Action> make_peek() { return std::make_unique<Peek>(); }

}  // namespace tq::cli
