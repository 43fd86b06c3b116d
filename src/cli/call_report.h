// What tq call prints: each task's output or record on stdout, and what went wrong on stderr.
#pragma once

#include <map>

#include "calls/caller.h"
#include "cli/subcommand.h"
#include "output/console.h"

namespace tq::cli {

class CallReport {
 public:
  CallReport(output::Console& console, std::string_view queue, bool as_json)
      : console_(console), queue_(queue), as_json_(as_json) {}

  // Prints the caller's next results, until the console has enough to do. Returns true if there is
  // nothing more to print for now. Throws Fault::data if a temporary file cannot be read.
  bool print(calls::Caller& caller);

  // From now on results are only counted.
  void drop_output() { drops_output_ = true; }

  // Says what became of the tasks that have no outcome, as in "withdrew 3 tasks; 1 still runs".
  [[nodiscard]] std::string summary() const;

  // Counts the tasks that are gone, if they were too many to name.
  void say_gone();

  [[nodiscard]] Exit exit() const;

 private:
  void note(const calls::Result& result);
  void add_record(const calls::Result& result);
  void say(std::string_view message);
  void flush();
  [[nodiscard]] std::uint64_t count(calls::Outcome outcome) const;

  output::Console& console_;
  std::string_view queue_;
  bool as_json_;
  bool drops_output_ = false;
  std::deque<os::Shelf::Piece> unprinted_;
  std::string buffer_;
  std::map<calls::Outcome, std::uint64_t> counts_;
  bool lacks_output_ = false;
  bool has_explained_reply_ = false;
};

}  // namespace tq::cli
