#include "queue/gather.h"

#include "base/backoff.h"
#include "os/signals.h"
#include "queue/claim.h"
#include "queue/scripts.h"
#include "redis/refusal.h"

namespace tq::queue {

void gather_waiting(redis::Client& client, const Queue& queue, const Meanwhile& meanwhile) {
  for (Backoff backoff(2ms, 100ms);;) {
    const std::array parts{ClaimPart{&queue}};
    const redis::Reply reply =
        client.call(claim_command(parts, {.recovery_time = 1s + 4 * client.round_trip()}));
    const PartReply part = parse_part(reply[0]);
    if (!part.report) throw redis::refusal(part.error.value_or(""), queue.name());
    const Report& report = *part.report;
    for (const std::string& hold : report.abandoned) {
      for (std::string lease = report.abandoned_lease; !lease.empty();) {
        lease = client.call(queue.run(scripts::recover, hold).add(lease))[2].text;
      }
    }
    const bool must_wait = report.has_expired_lease || report.state == Report::State::locked;
    if (!must_wait && report.due_in != 0s) return;
    if (meanwhile) meanwhile();
    os::sleep_for(must_wait ? backoff.next() : 0s);
  }
}

}  // namespace tq::queue
