#include "queue/claim.h"

#include "base/text.h"
#include "queue/scripts.h"

namespace tq::queue {
namespace {

std::vector<History> parse_histories(std::string_view text, std::size_t tasks) {
  std::vector<History> histories(text.empty() ? 0 : tasks);
  while (!text.empty()) {
    std::string_view entry = take_until(text, ' ');
    const auto number = [&] { return parse_decimal(take_until(entry, ':')).value_or(0); };
    const std::uint64_t index = number();
    if (index < tasks) histories[static_cast<std::size_t>(index)] = {number(), number()};
  }
  return histories;
}

QueueStatus parse_status(const redis::Value& value) {
  using State = QueueStatus::State;
  QueueStatus status;
  if (value.items.empty()) return status;
  if (value[0].text == "error") {
    return {
        .state = State::error, .error = cat(value[1].text), .may_have_hold = value[2].integer == 1};
  }
  if (value[0].text == "paused") status.state = State::paused;
  if (value[0].text == "locked") status.state = State::locked;
  status.waiting = value[1].count();
  if (value[2].integer >= 0) status.next_due = Duration(value[2].integer);
  status.has_retry = value[3].integer == 1;
  status.has_expired_lease = value[4].integer == 1;
  status.has_released = value[5].integer > 0;
  if (value.items.size() == 6) return status;
  for (const redis::Value& hold : value[6].items) status.abandoned.emplace_back(hold.text);
  std::ranges::sort(status.abandoned, std::greater{});
  for (std::size_t i = 0; i < value[7].items.size(); i += 2) {
    status.leases.emplace(value[7][i].text, value[7][i + 1].text);
  }
  return status;
}

}  // namespace

redis::Command claim_command(const Group& queues, std::span<const std::string> holds,
                             const ClaimRules& rules, const std::optional<FinishedHold>& finished) {
  static constexpr std::array<std::string_view, 3> retry_rules{"first", "last", "release"};
  redis::Command call(scripts::claim.lua,
                      queues.size() * (scripts::claim.parts.size() + 1) + (finished ? 1 : 0));
  for (std::size_t i = 0; i < queues.size(); ++i) {
    queues[i]->declare(scripts::claim, call);
    call.key(holds.empty() ? queues[i]->name() : holds[i]);
  }
  if (finished) call.key(finished->key);
  call.add(rules.wanted, rules.lease, rules.interval, rules.may_mark_leases ? "1" : "0",
           retry_rules[static_cast<std::size_t>(rules.retries)], rules.lists_leases ? "1" : "0");
  if (finished) {
    call.add(std::ranges::find(queues, finished->queue) - queues.begin() + 1, finished->size);
  }
  return call;
}

ClaimReply parse_claim(const redis::Reply& reply) {
  ClaimReply claim;
  if (reply[0].integer > 0) claim.served = reply[0].count() - 1;
  claim.count = reply[1].count();
  claim.histories = parse_histories(reply[2].text, claim.count);
  claim.only_task = reply[3].text;
  claim.rate_wait = Duration(reply[4].integer);
  for (const redis::Value& status : reply.items.subspan(5)) {
    claim.statuses.push_back(parse_status(status));
  }
  return claim;
}

std::string format_histories(std::span<const History> histories) {
  std::string text;
  for (std::size_t i = 0; i < histories.size(); ++i) {
    text += cat(i == 0 ? "" : " ", i, ":", histories[i].failures, ":", histories[i].deaths);
  }
  return text;
}

}  // namespace tq::queue
