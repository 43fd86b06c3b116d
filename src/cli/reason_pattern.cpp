#include "cli/reason_pattern.h"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <set>

#include "base/fields.h"
#include "base/text.h"

namespace tq::cli {
namespace {

using Parts = std::set<std::string>;

// The task, its fields and their cuts as paths, as far as the reason contains them.
Parts parts_in(std::string_view reason, std::string_view task) {
  Parts parts;
  const auto add = [&](std::string_view part) {
    if (!part.empty() && contains(reason, part)) parts.emplace(part);
  };
  const auto add_with_cuts = [&](std::string_view value) {
    add(value);
    while (value.ends_with('/')) value.remove_suffix(1);
    if (value.empty() || value.size() > PATH_MAX) return;
    std::filesystem::path path(value);
    add(value);
    add(path.filename().native());
    add(path.stem().native());
    if (path.parent_path().has_relative_path()) add(path.parent_path().native());
    add(path.replace_extension().native());
  };
  add_with_cuts(task);
  std::string_view row = task.substr(0, task.find_last_not_of("\r\n") + 1);
  while (!row.empty()) add_with_cuts(take_until(row, '\t'));
  for (const std::string& member : string_members(task)) add_with_cuts(member);
  return parts;
}

bool is_inside_word(std::string_view text, std::size_t at) {
  const auto is_word = [](unsigned char byte) { return std::isalnum(byte) != 0; };
  return at > 0 && at < text.size() && is_word(static_cast<unsigned char>(text[at - 1])) &&
         is_word(static_cast<unsigned char>(text[at]));
}

// The length of the longest part that starts here and is not a piece of a longer word, or 0.
std::size_t part_length(std::string_view text, std::size_t at, const Parts& parts) {
  if (is_inside_word(text, at)) return 0;
  std::size_t longest = 0;
  for (const std::string& part : parts) {
    if (text.substr(at).starts_with(part) && !is_inside_word(text, at + part.size())) {
      longest = std::max(longest, part.size());
    }
  }
  return longest;
}

// The length of the number that the text starts with, such as 12, 0.5 or 0x7f, or 0.
std::size_t number_length(std::string_view text) {
  const std::string_view digits =
      text.starts_with("0x") ? "0123456789abcdefABCDEFx" : "0123456789.";
  if (text.front() < '0' || text.front() > '9') return 0;
  return text.substr(0, text.find_first_not_of(digits)).find_last_not_of('.') + 1;
}

}  // namespace

ReasonPattern ReasonPattern::of(std::string_view reason, std::string_view task) {
  const Parts parts = parts_in(reason, task);
  ReasonPattern pattern;
  for (std::size_t at = 0; at < reason.size();) {
    const std::size_t from_task = part_length(reason, at, parts);
    const std::size_t length = std::max(from_task, number_length(reason.substr(at)));
    if (length == 0) {
      pattern.fixed.back() += reason[at++];
      continue;
    }
    pattern.variables.push_back({cat(reason.substr(at, length)), length == from_task});
    pattern.fixed.emplace_back();
    at += length;
  }
  return pattern;
}

}  // namespace tq::cli
