// Queues' counts as a table, as JSON and as Prometheus metrics, all from one list of fields.
#pragma once

#include <array>
#include <span>

#include "cli/table.h"
#include "queue/counts.h"

namespace tq::cli {

struct Field {
  std::string_view name;
  std::string_view title;
  std::uint64_t queue::Counts::*value;
  std::string_view metric;
  std::string_view meaning;
};

inline constexpr std::array<Field, 5> fields{{
    {"waiting", "WAITING", &queue::Counts::waiting, "tq_waiting_tasks", "Tasks ready to be taken."},
    {"running", "RUNNING", &queue::Counts::running, "tq_running_tasks",
     "Tasks held by a consumer."},
    {"delayed", "DELAYED", &queue::Counts::delayed, "tq_delayed_tasks",
     "Tasks waiting for their time or for a retry."},
    {"failed", "FAILED", &queue::Counts::failed, "tq_failed_tasks",
     "Failed tasks that are being kept."},
    {"consumers", "CONSUMERS", &queue::Counts::consumers, "tq_consumers", "Living tq consumers."},
}};

using Rows = std::span<const queue::Counts>;

Column column_of(const Field& field, Rows rows);
Column age_column(Rows rows);

std::string as_table(Rows rows);
std::string as_json(Rows rows);
std::string as_metrics(Rows rows);

}  // namespace tq::cli
