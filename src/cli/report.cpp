#include "cli/report.h"

#include <algorithm>

#include "base/json_record.h"

namespace tq::cli {
namespace {

using queue::Counts;

// The format escapes only \, " and the newline; other unprintable bytes are spelled out first.
std::string label_value(std::string_view name) {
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

}  // namespace

Column column_of(const Field& field, Rows rows) {
  Column column{field.title};
  for (const Counts& row : rows) {
    const bool alarming = field.value == &Counts::failed && row.failed > 0;
    column.cells.push_back({cat(row.*field.value), alarming ? Style::alarm : Style::plain});
  }
  return column;
}

std::string as_table(Rows rows) {
  std::vector<Column> columns{{"QUEUE", true}};
  Column pauses{"", true};
  for (const Counts& row : rows) {
    columns[0].cells.push_back({printable(row.name)});
    pauses.cells.push_back(row.paused ? Cell{"paused", Style::alarm} : Cell{});
  }
  for (const Field& field : fields) columns.push_back(column_of(field, rows));
  if (std::ranges::any_of(rows, &Counts::paused)) columns.push_back(std::move(pauses));
  std::string text;
  for (const std::string& line : lay_out(columns)) text += line + "\n";
  return text;
}

std::string as_json(Rows rows) {
  std::string text = R"({"queues":[)";
  for (const Counts& row : rows) {
    text += &row == rows.data() ? "{" : ",{";
    append_json_field(text, "name", row.name);
    for (const Field& field : fields) text += cat(",\"", field.name, "\":", row.*field.value);
    text += cat(R"(,"paused":)", row.paused ? "true}" : "false}");
  }
  return text + "]}\n";
}

std::string as_metrics(Rows rows) {
  std::string text;
  const auto family = [&](std::string_view metric, std::string_view meaning, auto value) {
    text += cat("# HELP ", metric, " ", meaning, "\n# TYPE ", metric,
                metric.ends_with("_total") ? " counter\n" : " gauge\n");
    for (const Counts& row : rows) {
      text += cat(metric, "{queue=\"", label_value(row.name), "\"} ", row.*value, "\n");
    }
  };
  for (const Field& field : fields) family(field.metric, field.meaning, field.value);
  family("tq_paused", "1 if the queue is paused.", &Counts::paused);
  family("tq_done_total", "Tasks that tq consumers have finished.", &Counts::done_total);
  family("tq_failed_total", "Tasks that have ended as failed.", &Counts::failed_total);
  return text;
}

}  // namespace tq::cli
