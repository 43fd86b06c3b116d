#include "cli/consumer_options.h"

#include "claims/plain_source.h"
#include "jobs/job.h"
#include "os/spawn.h"

namespace tq::cli {
namespace {

// Commands come first, so connections that only wait for tasks get the descriptors that are left.
std::size_t spare_connections(std::size_t jobs) {
  constexpr std::uint64_t in_reserve = 8;
  const std::uint64_t limit = os::raise_file_limit();
  const std::uint64_t needed = os::files_in_reserve + jobs * jobs::files_per_job;
  return static_cast<std::size_t>(
      in_reserve + std::min<std::uint64_t>(limit - std::min(limit, needed), INT32_MAX));
}

}  // namespace

void ConsumerOptions::declare_grace(Grammar& grammar) {
  grammar.duration("--grace", plan.grace, "On a signal, wait this long (25s; Ctrl-C: no limit)");
}

void ConsumerOptions::declare_crashes(Grammar& grammar) {
  grammar.duration("--lease", terms.lease, "How soon a dead consumer's tasks return (15s)", 200ms);
  grammar.flag("--at-most-once", at_most_once, "Never repeat a task; a crash may lose one");
}

// Each command gets an argument that is wrong. So it does nothing, and its error tells whether the
// server has it.
std::function<void()> ConsumerOptions::ask_for_commands(redis::Client& client,
                                                        const queue::Queue& queue) const {
  using redis::Command;
  std::vector<redis::RequestPtr> requests;
  if (at_most_once) {
    requests = {client.send(Command("BRPOP").key(queue.name()).add("never"))};
  } else {
    requests = {
        client.send(Command("LMOVE").key(queue.name()).key(queue.name()).add("no", "end")),
        client.send(Command("BLMOVE").key(queue.name()).key(queue.name()).add("no", "end", 1))};
  }
  return [&client, requests] {
    for (const redis::RequestPtr& request : requests) {
      client.await(request);
      if (request->error && request->error->code() == Code::unknown_command) {
        throw Error(*request->error);
      }
    }
  };
}

ConsumerOptions::Totals ConsumerOptions::consume(redis::Client& client, const queue::Queues& queues,
                                                 const MakeSink& make_sink) const {
  output::Console console;
  output::Journal run_journal(journal, console);
  const std::unique_ptr<output::Sink> sink = make_sink(client, console);
  claims::Turns turns(queues, weights);
  claims::LeaseTerms fitted = terms;
  if (terms.role != claims::LeaseTerms::Role::visitor) fitted.most_parked = spare_connections(jobs);
  std::unique_ptr<claims::Source> source;
  if (at_most_once) {
    const bool waits = terms.role != claims::LeaseTerms::Role::visitor;
    source = std::make_unique<claims::PlainSource>(client, queues, std::move(turns),
                                                   rides_out_outages, waits, fitted.most_parked);
  } else {
    source = std::make_unique<claims::LeasedSource>(client, queues, std::move(turns), fitted,
                                                    rides_out_outages);
  }
  const consumer::Ending ending = consumer::run(client, *source, *sink, console, run_journal, plan);
  return {run_journal.done(), run_journal.failed(), ending};
}

}  // namespace tq::cli
