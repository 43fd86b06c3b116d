// What `stats --live` shows: successive counts turned into rates and trends that fit a screen.
#pragma once

#include <deque>
#include <map>

#include "cli/queue_selection.h"
#include "cli/report.h"

namespace tq::cli {

class Dashboard {
 public:
  void record(std::vector<queue::Counts> rows, Time time);

  // At most `height` lines of at most `width` cells. Columns go, least useful first, until it fits.
  [[nodiscard]] std::vector<std::string> draw(std::size_t width, std::size_t height) const;

 private:
  struct Sample {
    Time time;
    std::uint64_t waiting;
    std::uint64_t unfinished;
    std::uint64_t ended;
    std::uint64_t failed_attempts;
    // These two are totals since the first sample.
    std::uint64_t arrived = 0;
    std::uint64_t left = 0;
  };
  using Samples = std::deque<Sample>;

  static std::string sparkline(const Samples& samples, std::size_t cells);
  [[nodiscard]] std::vector<Column> columns(Rows rows, std::size_t trend_cells) const;

  std::vector<queue::Counts> rows_;
  std::map<std::string, Samples> samples_;
};

// Keeps a dashboard on the terminal until q or a signal, and leaves the terminal as it was.
void show_live(redis::Client& client, QueueSelection& queues);

}  // namespace tq::cli
