// The living consumers of some queues, as a table and as JSON.
#pragma once

#include "cli/report.h"

namespace tq::cli {

std::string consumers_as_table(Rows rows);
std::string consumers_as_json(Rows rows);

}  // namespace tq::cli
