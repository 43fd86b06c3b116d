// tq pop: prints what is waiting, and leaves.
#include "cli/consumer_options.h"
#include "cli/queue_names.h"
#include "consume/stream_sink.h"
#include "queue/walk.h"

namespace tq::cli {
namespace {

class Pop final : public Action {
 public:
  void declare(Grammar& grammar) override {
    consume::Plan& plan = options_.plan;
    plan.count = 1;
    grammar.number("-n,--count", plan.count, 1, "Up to N tasks");
    grammar.choice("-a,--all", plan.count, queue::unlimited, "Until the queues are empty");
    grammar.flag("-w,--wait", wait_, "Block until there is a first task");
    grammar.timeout("-t,--timeout", plan.idle_timeout, "The same, for at most this long");
    options_.declare(grammar);
  }

  Exit run(const Invocation& invocation) override {
    const Grammar& grammar = invocation.grammar;
    grammar.at_most_one_of({"--count", "--all"});
    grammar.at_most_one_of({"--at-most-once", "--lease"});
    const Format format = options_.output.format(grammar, options_.plan.count);
    const queue::Queues queues = queues_named(invocation.operands.all());
    const bool waits = wait_ || grammar.given("--timeout");
    options_.plan.until = waits ? consume::Plan::Until::first_empty : consume::Plan::Until::empty;
    if (waits) options_.role = queue::LeasedSource::Role::consumer;

    redis::Client client(invocation.server.settings());
    if (queues.size() > 1 || waits) check_on_server(client, queues);
    // Some parents wait for the exit before they read.
    const auto reader_patience = format.alone ? std::optional<Duration>(1s) : std::nullopt;
    const consume::Outcome outcome = options_.consume(
        client, queues,
        std::make_unique<consume::StreamSink>(format, std::nullopt, reader_patience));
    return outcome.done > 0 || outcome.reader_gone ? Exit::done : Exit::no;
  }

 private:
  ConsumerOptions options_;
  bool wait_ = false;
};

}  // namespace

std::unique_ptr<Action> make_pop() { return std::make_unique<Pop>(); }

}  // namespace tq::cli
