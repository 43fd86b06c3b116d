#include "queue/gather.h"

#include "base/backoff.h"
#include "os/signals.h"
#include "queue/claim.h"
#include "queue/scripts.h"
#include "redis/refusal.h"

namespace tq::queue {

void gather_waiting(redis::Client& client, const Queue& queue, const Meanwhile& meanwhile) {
  for (Backoff backoff(2ms, 100ms);;) {
    const redis::Reply reply = client.call(claim_command({&queue}, {}, {}));
    const QueueStatus status = parse_claim(reply).statuses.at(0);
    if (status.state == QueueStatus::State::error) throw redis::refusal(status.error, queue.name());
    for (const std::string& hold : status.abandoned) {
      while (client.call(queue.run(scripts::recover, hold).add(most_deaths))[2].integer == 1) {
      }
    }
    const bool must_wait = status.has_expired_lease || status.state == QueueStatus::State::locked;
    if (!must_wait && status.next_due != 0s) return;
    if (meanwhile) meanwhile();
    os::sleep_for(must_wait ? backoff.next() : 0s);
  }
}

}  // namespace tq::queue
