// What pop and watch share: their options, and putting a source, a sink and the loop together.
#pragma once

#include <functional>

#include "claims/leased_source.h"
#include "cli/output_options.h"
#include "cli/subcommand.h"
#include "consumer/loop.h"

namespace tq::cli {

struct ConsumerOptions {
  using MakeSink = std::function<std::unique_ptr<output::Sink>(redis::Client&, output::Console&)>;

  struct Totals {
    std::uint64_t done;
    std::uint64_t failed;
    consumer::Ending ending;
  };

  void declare_grace(Grammar& grammar);
  void declare_crashes(Grammar& grammar);

  // Call this before the first request to the server. It returns a check to call after that, which
  // throws if the server lacks a command that waiting for tasks needs.
  [[nodiscard]] std::function<void()> ask_for_commands(redis::Client& client,
                                                       const queue::Queue& queue) const;

  Totals consume(redis::Client& client, const queue::Queues& queues,
                 const MakeSink& make_sink) const;

  OutputOptions output;
  consumer::Plan plan;
  output::JournalRules journal;
  claims::LeaseTerms terms;
  std::vector<std::uint64_t> weights;
  std::size_t jobs = 1;
  bool at_most_once = false;
  bool rides_out_outages = false;
};

}  // namespace tq::cli
