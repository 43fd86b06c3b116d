// The options that choose how tasks are written, shared by pop, watch and peek.
#pragma once

#include "base/framing.h"
#include "cli/grammar.h"

namespace tq::cli {

class OutputOptions {
 public:
  void declare(Grammar& grammar);

  // For writing at most `tasks` tasks to stdout.
  [[nodiscard]] Format format(const Grammar& grammar, std::uint64_t tasks) const;

 private:
  Format format_;
};

}  // namespace tq::cli
