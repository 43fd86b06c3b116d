// Which of a queue's tasks an operator means. Each condition narrows the others.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "queue/keys.h"

namespace tq::queue {

enum class State { waiting, running, delayed, failed };

inline constexpr std::array<std::string_view, 4> state_names{"waiting", "running", "delayed",
                                                             "failed"};

inline std::string_view name_of(State state) {
  return state_names[static_cast<std::size_t>(state)];
}

struct Selection {
  State state = State::waiting;
  std::string match{};               // The task contains this.
  std::vector<std::string> tasks{};  // The task is one of these, if there are any.
  std::string reason{};              // The reason of its last failure contains this.
  std::optional<Duration> older_than{};
  std::optional<Duration> newer_than{};
  std::uint64_t limit = unlimited;  // Whoever deals with tasks counts this down.

  [[nodiscard]] bool has_conditions() const {
    return !match.empty() || !tasks.empty() || !reason.empty() || older_than || newer_than;
  }

  // Tests the conditions on the task itself. lua/lib/filter.lua does the same on the server.
  [[nodiscard]] bool chooses(std::string_view task) const {
    return contains(task, match) &&
           (tasks.empty() || std::ranges::find(tasks, task) != tasks.end());
  }

  void add_filter_to(redis::Command& script) const {
    script.add(match, reason);
    for (const std::string& task : tasks) script.add(task);
  }
};

}  // namespace tq::queue
