#include "cli/consumer_options.h"

#include "os/signals.h"
#include "queue/plain_source.h"

namespace tq::cli {

void ConsumerOptions::declare(Grammar& grammar) {
  output.declare(grammar);
  grammar.flag("--at-most-once", at_most_once,
               "Plain RPOP: a crash loses a task, never repeats it");
  grammar.duration("--lease", terms.lease, "How soon a dead consumer's tasks return (15s)", 200ms);
  grammar.duration("--grace", plan.grace, "On a signal, wait this long for tasks in hand (25s)");
}

consume::Outcome ConsumerOptions::consume(redis::Client& client, const queue::Queues& queues,
                                          std::unique_ptr<consume::Sink> sink,
                                          std::optional<int> clean_signal) const {
  std::unique_ptr<queue::Source> source;
  if (at_most_once) {
    source = std::make_unique<queue::PlainSource>(client, queues, weights);
  } else {
    source = std::make_unique<queue::LeasedSource>(client, queues, weights, terms, role);
  }
  const consume::Outcome outcome = consume::run(client, *source, *sink, plan);
  sink.reset();
  if (outcome.signal && outcome.signal != clean_signal) os::die_of(*outcome.signal);
  return outcome;
}

}  // namespace tq::cli
