// The queues that `stats` is about: those named, those that match a glob, or all.
#pragma once

#include <span>

#include "queue/counts.h"

namespace tq::cli {

class QueueSelection {
 public:
  // `with_past` also keeps a queue that is known, but not in use now.
  QueueSelection(redis::Client& client, std::span<const std::string_view> patterns, bool with_past);

  // Searches the server again only as often as that is cheap, unless `fresh`. A row may be an
  // error.
  std::vector<queue::Counts> count(bool fresh = false);

  // The queues that were given by name, and not by a glob.
  [[nodiscard]] queue::Queues named() const { return {literals_.begin(), literals_.end()}; }

 private:
  void search();

  redis::Client& client_;
  std::vector<std::string> literals_;
  std::vector<std::string> globs_;
  bool with_past_;
  std::vector<std::string> names_;
  Time next_search_{};
};

// Removes the rows of queues that could not be counted, and returns their errors.
std::vector<Error> take_errors(std::vector<queue::Counts>& rows);

}  // namespace tq::cli
