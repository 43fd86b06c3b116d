// Counts failed tasks by reason. Reasons count together if they have one cause and one last line of
// stderr, apart from numbers and from what came from the task. Where the reasons of a row differ,
// it shows N for a number and {} for a part of the task.
#pragma once

#include <map>
#include <optional>
#include <string>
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
  struct Kind {
    std::string status;              // It keeps exit statuses apart, although they are numbers.
    std::vector<std::string> fixed;  // As in ReasonPattern.

    bool operator<(const Kind& other) const;
  };
  struct Blank {
    std::optional<std::string> common_text;  // It is empty once two reasons have differed here.
    bool is_always_from_task;
  };
  struct Group {
    std::vector<Blank> blanks;
    std::uint64_t count = 0;
  };

  std::map<Kind, Group> groups_;
};

}  // namespace tq::cli
