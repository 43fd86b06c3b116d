#include "cli/roster.h"

#include <fnmatch.h>

#include <algorithm>

#include "cli/queue_names.h"

namespace tq::cli {
namespace {

bool has(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool matches(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

}  // namespace

Roster::Roster(redis::Client& client, std::span<const std::string_view> patterns, bool with_past)
    : client_(client), with_past_(with_past) {
  for (const std::string_view pattern : patterns) {
    check_name(pattern);
    const bool is_glob = pattern.find_first_of("*?[") != std::string_view::npos;
    if (auto& list = is_glob ? globs_ : literals_; !has(list, pattern)) list.emplace_back(pattern);
  }
  if (patterns.empty()) globs_ = {"*"};
}

std::vector<queue::Counts> Roster::count(bool fresh) {
  if (fresh || now() >= next_search_) search();
  const auto was_found = [this](const std::string& name) { return !has(literals_, name); };
  std::vector<queue::Counts> rows = queue::count_tasks(client_, names_, was_found);
  std::erase_if(rows, [&](const queue::Counts& row) {
    return was_found(row.name) && !row.is_in_use() &&
           !(with_past_ && row.done_total + row.failed_total > 0);
  });
  return rows;
}

void Roster::search() {
  const Time start = now();
  const std::vector<std::string> found = globs_.empty() ? globs_ : queue::discover(client_);
  // A queue that is really called jobs[1] is meant by that name.
  std::erase_if(globs_, [&](const std::string& glob) {
    const bool is_name = !contains(glob, "*") && std::ranges::binary_search(found, glob);
    if (is_name) literals_.push_back(glob);
    return is_name;
  });
  names_ = literals_;
  for (const std::string& name : found) {
    const auto covers = [&](const std::string& glob) { return matches(glob, name); };
    if (!has(literals_, name) && std::ranges::any_of(globs_, covers)) names_.push_back(name);
  }
  // Brackets that match nothing are more likely part of a name, and a name always gets a row.
  for (const std::string& glob : globs_) {
    const auto is_covered = [&](const std::string& name) { return matches(glob, name); };
    if (!contains(glob, "*") && std::ranges::none_of(names_, is_covered)) {
      literals_.push_back(glob);
      names_.push_back(glob);
    }
  }
  next_search_ = now() + 20 * (now() - start);
}

}  // namespace tq::cli
