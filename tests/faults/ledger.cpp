#include "faults/ledger.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tq::test {

void Ledger::find(const std::string& queue, const std::string& task) {
  Entry& entry = queues_[queue][task];
  if (++entry.found > 1 || entry.confirmed == 0) return;
  entry.out_of_order = std::exchange(last_found_[queue], entry.position) > entry.position;
}

Audit Ledger::audit(const std::string& only_queue) const {
  Audit audit;
  for (const auto& [queue, entries] : queues_) {
    if (!only_queue.empty() && queue != only_queue) continue;
    for (const auto& [task, entry] : entries) {
      const std::size_t sent = entry.confirmed + entry.uncertain;
      audit.confirmed += entry.confirmed;
      audit.lost += entry.confirmed - std::min(entry.confirmed, entry.found);
      (sent == 0 ? audit.moved : audit.repeated) += entry.found - std::min(entry.found, sent);
      audit.out_of_order += entry.out_of_order ? 1 : 0;
      audit.blamed += entry.blamed;
      if ((sent == 0 || entry.found < entry.confirmed) && audit.examples.size() < 2000) {
        audit.examples += cat(task, " in ", queue, ": ", entry.confirmed, " confirmed, ",
                              entry.found, " found\n");
      }
    }
  }
  return audit;
}

}  // namespace tq::test
