#include "claims/topology.h"

#include "queue/claim.h"

namespace tq::claims {

std::vector<Group> split_into_groups(const Queues& queues, const Group& order, bool by_slot) {
  std::vector<Group> groups;
  for (const QueueId queue : order) {
    if (groups.empty() || groups.back().size() == queue::most_queues_in_claim ||
        (by_slot && queues[groups.back().front()].slot() != queues[queue].slot())) {
      groups.emplace_back();
    }
    groups.back().push_back(queue);
  }
  return groups;
}

}  // namespace tq::claims
