// tq pop: prints what is waiting, and leaves.
#include <unistd.h>

#include "cli/consumer_options.h"
#include "cli/queue_names.h"
#include "os/signals.h"
#include "output/stream_sink.h"

namespace tq::cli {
namespace {

class Pop final : public Action {
 public:
  void declare(Grammar& grammar) override {
    consumer::Plan& plan = options_.plan;
    plan.count = 1;
    grammar.number("-n,--count", plan.count, 1, "Take up to N tasks");
    grammar.choice("-a,--all", plan.count, queue::unlimited,
                   "Take tasks until the queues are empty");
    grammar.flag("-w,--wait", wait_, "Wait until there is a first task");
    grammar.timeout("-t,--timeout", plan.idle_timeout,
                    "Wait for a first task for at most this long");
    options_.output.declare(grammar);
    grammar.heading("Crashes and signals");
    options_.declare_grace(grammar);
    options_.declare_crashes(grammar);
  }

  Exit run(const Invocation& invocation) override {
    const Grammar& grammar = invocation.grammar;
    grammar.at_most_one_of({"--count", "--all"});
    grammar.at_most_one_of({"--at-most-once", "--lease"});
    const Format format = options_.output.format(grammar, options_.plan.count);
    const queue::Queues queues = queues_named(invocation.operands.all());
    const bool waits = wait_ || grammar.given("--timeout");
    options_.plan.until =
        waits ? consumer::Plan::Until::empty_after_task : consumer::Plan::Until::empty;
    if (waits) options_.terms.role = claims::LeaseTerms::Role::consumer;

    redis::Client client(invocation.server.settings());
    // The commonest pop has nothing to check that its first claim would not show.
    if (queues.size() > 1 || waits || is_glob(queues[0].name())) {
      const auto check_commands = waits ? options_.ask_for_commands(client, queues[0]) : [] {};
      check_on_server(client, queues);
      check_commands();
    }
    // Some parents wait for the exit before they read. But PID 1 can leave no process behind to
    // hold the task, because the kernel kills all the others when it exits.
    const auto reader_patience =
        format.alone && getpid() != 1 ? std::optional<Duration>(1s) : std::nullopt;
    const ConsumerOptions::Totals totals =
        options_.consume(client, queues, [&](redis::Client& /*client*/, output::Console& console) {
          return std::make_unique<output::StreamSink>(
              console,
              output::StreamRules{format, std::nullopt, reader_patience, options_.at_most_once});
        });
    if (totals.ending.signal) os::die_of(*totals.ending.signal);
    if (grammar.given("--all") && totals.ending.work == consumer::Ending::Work::left_tasks) {
      return Exit::no;
    }
    if (totals.done > 0) return Exit::done;
    explain_nothing_found(client, queues, queue::State::waiting);
    return Exit::no;
  }

 private:
  ConsumerOptions options_;
  bool wait_ = false;
};

}  // namespace

std::unique_ptr<Action> make_pop() { return std::make_unique<Pop>(); }

}  // namespace tq::cli
