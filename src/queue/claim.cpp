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

FilledHold parse_hold(const redis::Value& value) {
  if (value.kind != redis::Value::Kind::array) return {1, {value.text}};
  FilledHold hold{value[0].count()};
  hold.histories = parse_histories(value[1].text, hold.size);
  hold.tickets = parse_tickets(value[2].text);
  for (const redis::Value& task : value.items.subspan(3)) hold.tasks.push_back(task.text);
  return hold;
}

std::optional<Duration> parse_time(const redis::Value& value) {
  return value.number() < 0 ? std::nullopt : std::optional(Duration(value.number()));
}

void read_details(const redis::Value& details, Report& report) {
  report.due_retries = details[0].count();
  report.due_in = parse_time(details[1]);
  report.has_retry = details[2].number() == 1;
  report.has_expired_lease = details[3].number() == 1;
  for (const redis::Value& hold : details[4].items) report.abandoned.emplace_back(hold.text);
  std::ranges::sort(report.abandoned, std::greater{});
  report.abandoned_lease = details[5].text;
  for (std::size_t i = 0; i < details[6].items.size(); i += 2) {
    report.leases.emplace(details[6][i].text, details[6][i + 1].real());
  }
}

template <typename Enum>
std::string_view word_for(Enum value, std::array<std::string_view, 3> words) {
  return words.at(static_cast<std::size_t>(value));
}

}  // namespace

redis::Command claim_command(std::span<const ClaimPart> parts, const ClaimRules& rules) {
  std::size_t keys = 2 * rules.counted.size();
  for (const ClaimPart& part : parts) {
    keys += scripts::claim.parts.size() + part.holds.size() + part.done.keys.size();
  }
  redis::Command call(scripts::claim.lua, keys);
  for (const ClaimPart& part : parts) {
    part.queue->declare(scripts::claim, call);
    for (const std::string& hold : part.holds) call.key(hold);
    for (const std::string& hold : part.done.keys) call.key(hold);
  }
  for (const Queue& queue : rules.counted) call.key(queue.key("leases")).key(queue.key("notes"));
  call.add(rules.holds, rules.batch, rules.tasks, rules.lease,
           cat(rules.is_by_priority ? "priority " : "shares ",
               word_for(rules.retries, {"first", "never", "release"}), " ",
               word_for(rules.suspects, {"any", "one", "none"}), " ", rules.recovery_time.count(),
               " ", word_for(rules.leases, {"none", "expired", "all"}),
               rules.counted.empty() ? "" : cat(" ", rules.most_holds, " ", rules.counted.size())));
  for (const ClaimPart& part : parts) {
    call.add(part.holds.size(), part.done.keys.size(), part.done.has_batches ? 1 : 0,
             part.done.took.count());
  }
  return call;
}

PartReply parse_part(const redis::Value& reply) {
  if (reply.items.empty()) return reply.number() == 1 ? PartReply{Report{}} : PartReply{};
  if (reply[0].text == "error") {
    return {.error = cat(reply[1].text), .may_have_holds = reply[2].number() == 1};
  }
  PartReply part{Report{.waiting = reply[1].count(), .lease_in = parse_time(reply[2])}};
  if (reply[0].text == "paused") part.report->state = Report::State::paused;
  if (reply[0].text == "locked") part.report->state = Report::State::locked;
  if (reply[0].text == "held_up") part.report->state = Report::State::held_up;
  part.filled.reserve(reply[3].items.size());
  for (const redis::Value& hold : reply[3].items) part.filled.push_back(parse_hold(hold));
  if (reply.items.size() > 4) read_details(reply[4], *part.report);
  return part;
}

std::string format_histories(std::span<const History> histories) {
  std::string text;
  for (std::size_t i = 0; i < histories.size(); ++i) {
    text += cat(i == 0 ? "" : " ", i, ":", histories[i].failures, ":", histories[i].deaths);
  }
  return text;
}

}  // namespace tq::queue
