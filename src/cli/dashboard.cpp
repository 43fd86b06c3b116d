#include "cli/dashboard.h"

#include <algorithm>

namespace tq::cli {
namespace {

constexpr std::size_t longest_trend = 40;
constexpr std::size_t shortest_trend = 6;
constexpr std::size_t samples_per_rate = 5;

std::string time_to_empty(const queue::Counts& row, double net_out) {
  if (row.paused) return "paused";
  if (row.waiting == 0) return "-";
  const std::optional<Duration> time = time_at_rate(row.waiting, net_out);
  return time ? format_age(*time) : "never";
}

std::size_t width_of(const std::vector<Column>& columns) {
  std::size_t width = 0;
  for (const Column& column : columns) width += column.width() + column_gap;
  return width - column_gap;
}

}  // namespace

void Dashboard::record(std::vector<queue::Counts> rows, Time time) {
  std::map<std::string, Samples> kept;
  for (const queue::Counts& row : rows) {
    Samples& samples = kept[row.name] = std::move(samples_[row.name]);
    Sample sample{time, row.waiting, row.unfinished(), row.done_total + row.failed_total,
                  row.failed_total + row.retries_total};
    if (!samples.empty()) {
      // Other clients count nothing, so tasks that merely vanished have left too.
      const Sample& last = samples.back();
      const std::uint64_t vanished = last.unfinished - std::min(last.unfinished, sample.unfinished);
      const std::uint64_t left =
          std::max(vanished, sample.ended - std::min(sample.ended, last.ended));
      sample.left = last.left + left;
      sample.arrived = last.arrived + sample.unfinished + left - last.unfinished;
    }
    samples.push_back(sample);
    if (samples.size() > longest_trend) samples.pop_front();
  }
  samples_ = std::move(kept);
  rows_ = std::move(rows);
}

// The scale starts at zero, so that a small change in a long queue looks small.
std::string Dashboard::sparkline(const Samples& samples, std::size_t cells) {
  static constexpr std::array<std::string_view, 8> bars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto first = samples.end() - static_cast<std::ptrdiff_t>(std::min(cells, samples.size()));
  const std::uint64_t peak = std::max<std::uint64_t>(
      1, std::ranges::max_element(first, samples.end(), {}, &Sample::waiting)->waiting);
  std::string line(cells - std::min(cells, samples.size()), ' ');
  for (auto sample = first; sample != samples.end(); ++sample) {
    line += bars[static_cast<std::size_t>((sample->waiting * 7 + peak - 1) / peak)];
  }
  return line;
}

std::vector<Column> Dashboard::columns(Rows rows, std::size_t trend_cells) const {
  Column names{"QUEUE", true};
  Column trends{"TREND", true};
  Column in{"IN/s"};
  Column out{"OUT/s"};
  Column errors{"ERR/s"};
  Column empty{"EMPTY"};
  for (const queue::Counts& row : rows) {
    const Samples& samples = samples_.at(row.name);
    const Sample& last = samples.back();
    const Sample& first =
        samples[samples.size() - 1 - std::min(samples.size() - 1, samples_per_rate)];
    const double seconds =
        std::chrono::duration<double>(std::max<Duration>(last.time - first.time, 1ms)).count();
    const double rate_in = static_cast<double>(last.arrived - first.arrived) / seconds;
    const double rate_out = static_cast<double>(last.left - first.left) / seconds;
    const bool known = samples.size() > 1;
    names.cells.push_back({printable(row.name)});
    trends.cells.push_back({sparkline(samples, trend_cells), Style::trend});
    in.cells.push_back({known ? format_rate(rate_in) : "-"});
    out.cells.push_back({known ? format_rate(rate_out) : "-"});
    const std::uint64_t failures =
        last.failed_attempts - std::min(last.failed_attempts, first.failed_attempts);
    errors.cells.push_back({known ? format_rate(static_cast<double>(failures) / seconds) : "-",
                            failures > 0 ? Style::alarm : Style::plain});
    empty.cells.push_back({known || row.paused ? time_to_empty(row, rate_out - rate_in) : "-",
                           row.paused ? Style::alarm : Style::plain});
  }
  std::vector<Column> all{
      names, column_of(fields[0], rows), trends, in, out, errors, empty, age_column(rows)};
  static constexpr std::array<std::string_view, fields.size()> short_titles{"", "RUN", "DELAY",
                                                                            "FAIL", "CONS"};
  for (std::size_t i = 1; i < fields.size(); ++i) {
    all.emplace_back(column_of(fields[i], rows)).title = short_titles[i];
  }
  return all;
}

std::vector<std::string> Dashboard::draw(std::size_t width, std::size_t height) const {
  if (rows_.empty()) return {cut_to("No queues yet.", width)};
  // If not all fit, the longest queues are the ones worth seeing.
  std::vector<queue::Counts> rows = rows_;
  if (rows.size() + 1 > height) {
    std::ranges::stable_sort(rows, std::greater{}, &queue::Counts::waiting);
    rows.resize(std::max<std::size_t>(height, 3) - 2);
  }
  std::vector<Column> shown = columns(rows, shortest_trend);
  const auto cut_names = [&](std::size_t cells) {
    for (Cell& cell : shown[0].cells) cell.text = cut_to(cell.text, cells);
  };
  cut_names(std::max<std::size_t>(width / 3, 5));
  for (const std::string_view title :
       {"CONS", "DELAY", "RUN", "IN/s", "FAIL", "OLDEST", "ERR/s", "OUT/s", "TREND", "EMPTY"}) {
    if (width_of(shown) > width) {
      std::erase_if(shown, [&](const Column& column) { return column.title == title; });
    }
  }
  // What is left over goes to the names, and then to the trend.
  const std::size_t name_cells = shown[0].width() + width - std::min(width, width_of(shown));
  shown[0] = columns(rows, shortest_trend)[0];
  cut_names(name_cells);
  if (shown.size() > 2 && shown[2].title == "TREND") {
    shown[2] = columns(rows, std::min(longest_trend, shortest_trend + width - width_of(shown)))[2];
  }
  std::vector<std::string> lines = lay_out(shown);
  if (rows.size() < rows_.size()) {
    lines.push_back(cut_to(cat("and ", rows_.size() - rows.size(), " more"), width));
  }
  lines.resize(std::min(lines.size(), height));
  return lines;
}

}  // namespace tq::cli
