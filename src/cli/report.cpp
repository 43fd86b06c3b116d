#include "cli/report.h"

#include <algorithm>

#include "base/json_record.h"

namespace tq::cli {
namespace {

using queue::Counts;

// The format escapes only \, " and the newline; other unprintable bytes are spelled out first.
std::string label_value(std::string_view queue) {
  // A backslash that would read as such a spelling is spelled out too, so that labels differ.
  std::string name;
  for (std::size_t i = 0; i < queue.size(); ++i) {
    name += queue[i];
    if (queue[i] == '\\' && queue.find_first_of("xtr", i) == i + 1) name += "x5c";
  }
  std::string value;
  for (const std::string_view line : split(name, '\n')) {
    if (line.data() != name.data()) value += "\\n";
    for (const char byte : printable(line)) {
      if (byte == '\\' || byte == '"') value += '\\';
      value += byte;
    }
  }
  return value;
}

Cell pause_cell(const Counts& row) {
  if (!row.paused) return {};
  if (!row.pause_left) return {"paused", Style::alarm};
  const auto left = std::chrono::ceil<std::chrono::seconds>(*row.pause_left);
  return {"paused for " + format_age(left), Style::alarm};
}

}  // namespace

Column column_of(const Field& field, Rows rows) {
  Column column{field.title};
  for (const Counts& row : rows) {
    const bool alarming = field.value == &Counts::failed && row.failed > 0;
    column.cells.push_back({cat(row.*field.value), alarming ? Style::alarm : Style::plain});
  }
  return column;
}

Column age_column(Rows rows) {
  Column column{"OLDEST"};
  for (const Counts& row : rows) {
    column.cells.push_back({row.oldest ? format_age(*row.oldest) : "-"});
  }
  return column;
}

std::string as_table(Rows rows) {
  std::vector<Column> columns{{"QUEUE", true}};
  Column pauses{"", true};
  for (const Counts& row : rows) {
    columns[0].cells.push_back({printable(row.name)});
    pauses.cells.push_back(pause_cell(row));
  }
  for (const Field& field : fields) columns.push_back(column_of(field, rows));
  columns.push_back(age_column(rows));
  if (std::ranges::any_of(rows, &Counts::paused)) columns.push_back(std::move(pauses));
  return as_text(columns);
}

std::string as_json(Rows rows) {
  std::string text = R"({"queues":[)";
  for (const Counts& row : rows) {
    text += &row == rows.data() ? "{" : ",{";
    append_json_field(text, "name", row.name);
    for (const Field& field : fields) text += cat(",\"", field.name, "\":", row.*field.value);
    text +=
        cat(R"(,"paused":)", row.paused ? "true" : "false", R"(,"oldest_seconds":)",
            row.oldest ? format_seconds(*row.oldest) : "null",
            row.pause_left ? R"(,"pause_seconds":)" + format_seconds(*row.pause_left) : "", "}");
  }
  return text + "]}\n";
}

std::string as_metrics(Rows rows) {
  std::string text;
  const auto start_family = [&](std::string_view metric, std::string_view meaning) {
    text += cat("# HELP ", metric, " ", meaning, "\n# TYPE ", metric,
                metric.ends_with("_total") ? " counter\n" : " gauge\n");
  };
  const auto add_sample = [&](std::string_view metric, const Counts& row, const auto& value) {
    text += cat(metric, "{queue=\"", label_value(row.name), "\"} ", value, "\n");
  };
  const auto add_family = [&](std::string_view metric, std::string_view meaning, auto value) {
    start_family(metric, meaning);
    for (const Counts& row : rows) add_sample(metric, row, row.*value);
  };
  for (const Field& field : fields) add_family(field.metric, field.meaning, field.value);
  add_family("tq_paused", "1 if the queue is paused.", &Counts::paused);
  constexpr std::string_view age = "tq_oldest_waiting_seconds";
  start_family(age, "How long the oldest task has waited. Absent if that is unknown.");
  for (const Counts& row : rows) {
    if (row.oldest) add_sample(age, row, format_seconds(*row.oldest));
  }
  add_family("tq_done_total", "Tasks that tq consumers have finished.", &Counts::done_total);
  add_family("tq_failed_total", "Tasks that have ended as failed.", &Counts::failed_total);
  add_family("tq_retries_total", "Failed attempts for which a retry was scheduled.",
             &Counts::retries_total);
  constexpr std::string_view time = "tq_task_seconds_total";
  start_family(time, "Time that tq consumers have spent on attempts that have ended.");
  for (const Counts& row : rows) add_sample(time, row, format_seconds(row.time_total));
  return text;
}

}  // namespace tq::cli
