// What pop and watch share: the options, and putting a source, a sink and the loop together.
#pragma once

#include "cli/output_options.h"
#include "cli/subcommand.h"
#include "consume/loop.h"
#include "queue/leased_source.h"

namespace tq::cli {

struct ConsumerOptions {
  void declare(Grammar& grammar);

  // Ends the process by the signal that stopped the loop, unless that is `clean_signal`.
  consume::Outcome consume(redis::Client& client, const queue::Queues& queues,
                           std::unique_ptr<consume::Sink> sink,
                           std::optional<int> clean_signal = {}) const;

  OutputOptions output;
  consume::Plan plan;
  queue::Terms terms;
  queue::LeasedSource::Role role = queue::LeasedSource::Role::visitor;
  std::vector<std::uint64_t> weights;
  bool at_most_once = false;
};

}  // namespace tq::cli
