// Counts failed tasks by reason. Reasons count together if they have one cause and one last line of
// stderr, apart from the task's own text, which becomes {}.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "queue/record.h"

namespace tq::cli {

class ReasonSummary {
 public:
  using Row = std::pair<std::string, std::uint64_t>;

  void add(const queue::Record& record);

  // The commonest reason comes first.
  [[nodiscard]] std::vector<Row> rows() const;

 private:
  std::unordered_map<std::string, std::uint64_t> counts_;
  // A short task can be part of a reason by chance, as 80 is of "port 80". So it becomes {} only if
  // no other task has that very reason. This maps each such reason to its form with {}.
  std::unordered_map<std::string, std::string> general_forms_;
};

}  // namespace tq::cli
