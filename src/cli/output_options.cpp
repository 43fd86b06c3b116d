#include "cli/output_options.h"

#include <unistd.h>

namespace tq::cli {

void OutputOptions::declare(Grammar& grammar) {
  grammar.heading("How tasks are printed");
  grammar.choice("-0,--null", format_.framing, Framing::null,
                 "End each task with NUL, not a newline");
  grammar.choice("--raw", format_.framing, Framing::raw, "Print one task, with nothing added");
  grammar.choice("--json", format_.framing, Framing::json, "Print each task as a line of JSON");
  grammar.flag("--with-queue", format_.with_queue,
               "Put the queue's name and a tab before each task");
}

Format OutputOptions::format(const Grammar& grammar, std::uint64_t tasks) const {
  grammar.at_most_one_of({"--null", "--raw", "--json"});
  grammar.at_most_one_of({"--raw", "--with-queue"});
  if (tasks != 1) {
    grammar.refuse({"--raw"}, "cannot keep several tasks apart; use -n 1, -0 or --json");
  }
  Format format = format_;
  format.alone = tasks == 1;
  format.terminal = isatty(STDOUT_FILENO) == 1;
  return format;
}

}  // namespace tq::cli
