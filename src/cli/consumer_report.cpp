#include "cli/consumer_report.h"

#include <map>

#include "base/json_record.h"

namespace tq::cli {
namespace {

struct Consumer {
  std::string_view host;
  std::uint64_t pid = 0;
  std::vector<std::string_view> queues;
  std::uint64_t running = 0;
  std::optional<Duration> silent_for;
};

// They are sorted by host and pid. Two containers can have the same of both.
std::vector<Consumer> consumers_in(Rows rows) {
  std::map<std::tuple<std::string_view, std::uint64_t, std::string_view>, Consumer> found;
  for (const queue::Counts& row : rows) {
    for (const queue::ListedConsumer& listed : row.listed) {
      const std::string_view name = listed.name;
      const std::string_view host = name.substr(0, name.rfind(':'));
      const std::uint64_t pid = parse_decimal(name.substr(name.rfind(':') + 1)).value_or(0);
      Consumer& consumer = found[{host, pid, listed.listing}];
      consumer.host = host;
      consumer.pid = pid;
      consumer.queues.emplace_back(row.name);
      consumer.running += listed.running;
      if (!consumer.silent_for || listed.silent_for < consumer.silent_for) {
        consumer.silent_for = listed.silent_for;
      }
    }
  }
  std::vector<Consumer> consumers;
  consumers.reserve(found.size());
  for (auto& [order, consumer] : found) consumers.push_back(std::move(consumer));
  return consumers;
}

}  // namespace

std::string consumers_as_table(Rows rows) {
  std::vector<Column> columns{{"HOST", true}, {"PID"}, {"RUNNING"}, {"SILENT"}, {"QUEUES", true}};
  for (const Consumer& consumer : consumers_in(rows)) {
    std::string queues;
    for (const std::string_view queue : consumer.queues) {
      queues += cat(queues.empty() ? "" : " ", shell_word(queue));
    }
    const std::array cells{printable(consumer.host), cat(consumer.pid), cat(consumer.running),
                           consumer.silent_for ? cat(*consumer.silent_for / 1s, "s") : cat("-"),
                           queues};
    for (std::size_t i = 0; i < cells.size(); ++i) columns[i].cells.push_back({cells.at(i)});
  }
  return as_text(columns);
}

std::string consumers_as_json(Rows rows) {
  std::string text = R"({"consumers":[)";
  for (const Consumer& consumer : consumers_in(rows)) {
    text += text.ends_with('[') ? "{" : ",{";
    append_json_field(text, "host", consumer.host);
    text += cat(R"(,"pid":)", consumer.pid, R"(,"queues":[)");
    for (const std::string_view queue : consumer.queues) {
      if (!text.ends_with('[')) text += ',';
      append_json_text(text, queue);
    }
    text += cat(R"(],"running":)", consumer.running, R"(,"silent_seconds":)",
                consumer.silent_for ? format_seconds(*consumer.silent_for) : "null", "}");
  }
  return text + "]}\n";
}

}  // namespace tq::cli
