#include "cli/queue_selection.h"

#include <fnmatch.h>

#include <algorithm>

#include "cli/queue_names.h"
#include "queue/discovery.h"

namespace tq::cli {
namespace {

bool has(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool matches(const std::string& glob, const std::string& name) {
  use_utf8_locale();
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

}  // namespace

QueueSelection::QueueSelection(redis::Client& client, std::span<const std::string_view> patterns,
                               bool with_past)
    : client_(client), with_past_(with_past) {
  for (const std::string_view pattern : patterns) {
    check_name(pattern);
    if (auto& list = is_glob(pattern) ? globs_ : literals_; !has(list, pattern)) {
      list.emplace_back(pattern);
    }
  }
  if (patterns.empty()) globs_ = {"*"};
}

std::vector<queue::Counts> QueueSelection::count(bool fresh) {
  if (fresh || now() >= next_search_) search();
  std::vector<queue::Counts> rows = queue::count_tasks(client_, names_);
  std::erase_if(rows, [&](const queue::Counts& row) {
    if (has(literals_, row.name)) return false;
    if (row.error) return row.is_other_key || row.error->code() == Code::no_permission;
    return !row.is_in_use() && !with_past_;
  });
  return rows;
}

void QueueSelection::search() {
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
  constexpr int idle_time_per_search_time = 20;
  next_search_ = now() + idle_time_per_search_time * (now() - start);
}

std::vector<Error> take_errors(std::vector<queue::Counts>& rows) {
  std::vector<Error> errors;
  std::erase_if(rows, [&](const queue::Counts& row) {
    if (row.error) errors.push_back(*row.error);
    return row.error.has_value();
  });
  return errors;
}

}  // namespace tq::cli
