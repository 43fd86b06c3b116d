#include "cli/reason_summary.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "cli/reason_pattern.h"
#include "os/exit_status.h"

namespace tq::cli {

bool ReasonSummary::Kind::operator<(const Kind& other) const {
  return std::tie(status, fixed) < std::tie(other.status, other.fixed);
}

void ReasonSummary::add(const queue::Record& record) {
  std::string_view output = record.reason;
  const std::string_view cause = take_until(output, '\n');
  output = output.substr(0, output.find_last_not_of(" \t\r\n") + 1);
  // A persistent command's answer is a single line, which may name the task too.
  ReasonPattern pattern = ReasonPattern::of(
      output.empty() ? cause : output.substr(output.rfind('\n') + 1), record.task);
  if (!output.empty()) pattern.fixed.front().insert(0, cat(cause, "\n"));
  const std::optional<os::ExitStatus> status = os::ExitStatus::parse(record.reason);

  Group& group = groups_[{status ? status->summary() : "", std::move(pattern.fixed)}];
  for (std::size_t i = 0; i < pattern.variables.size(); ++i) {
    const ReasonPattern::Variable& variable = pattern.variables[i];
    if (group.count == 0) group.blanks.push_back({variable.text, variable.is_from_task});
    Blank& blank = group.blanks[i];
    if (blank.common_text != variable.text) blank.common_text.reset();
    blank.is_always_from_task = blank.is_always_from_task && variable.is_from_task;
  }
  ++group.count;
}

std::vector<ReasonSummary::Row> ReasonSummary::rows() const {
  // A word of a reason can be part of some tasks by chance, as "in" is of in/a.mov. Those tasks
  // form a group of their own, which reads like the others once its common text is filled in.
  std::map<std::string, std::uint64_t> counts;
  for (const auto& [kind, group] : groups_) {
    std::string text = kind.fixed.front();
    for (std::size_t i = 0; i < group.blanks.size(); ++i) {
      const Blank& blank = group.blanks[i];
      text += blank.common_text.value_or(blank.is_always_from_task ? "{}" : "N");
      text += kind.fixed[i + 1];
    }
    counts[text] += group.count;
  }
  std::vector<Row> rows(counts.begin(), counts.end());
  std::ranges::stable_sort(rows, std::greater(), &Row::second);
  return rows;
}

}  // namespace tq::cli
