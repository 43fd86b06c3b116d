#include "cli/reason_summary.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"

namespace tq::cli {
namespace {

constexpr std::size_t longest_short_task = 3;

// Replaces the task with {} from `start` on, wherever it is not part of a longer word.
std::string generalized(std::string text, std::size_t start, std::string_view task) {
  const auto is_word = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (std::size_t at = start; !task.empty() && (at = text.find(task, at)) != std::string::npos;
       ++at) {
    if (!is_word(at - 1) && !is_word(at + task.size())) text.replace(at++, task.size(), "{}");
  }
  return text;
}

}  // namespace

void ReasonSummary::add(const queue::Record& record) {
  std::string_view output = record.reason;
  const std::string_view cause = take_until(output, '\n');
  output = output.substr(0, output.find_last_not_of(" \t\r\n") + 1);
  const std::string text =
      output.empty() ? cat(cause) : cat(cause, "\n", output.substr(output.rfind('\n') + 1));
  // A persistent command's answer is a single line, which may name the task too.
  std::string general = generalized(text, output.empty() ? 0 : cause.size(), record.task);
  const bool is_short = record.task.size() <= longest_short_task;
  ++counts_[is_short ? text : general];
  if (is_short && !output.empty() && general != text) general_forms_[text] = std::move(general);
}

std::vector<ReasonSummary::Row> ReasonSummary::rows() const {
  std::unordered_map<std::string_view, std::uint64_t> merged;
  for (const auto& [text, count] : counts_) {
    const auto general = general_forms_.find(text);
    merged[count == 1 && general != general_forms_.end() ? general->second : text] += count;
  }
  std::vector<Row> rows(merged.begin(), merged.end());
  std::ranges::sort(rows, [](const Row& left, const Row& right) {
    return std::tie(right.second, left.first) < std::tie(left.second, right.first);
  });
  return rows;
}

}  // namespace tq::cli
