#include "queue/leases.h"

#include <algorithm>

#include "queue/scripts.h"

namespace tq::queue {
namespace {

using redis::Command;

Command read_all(std::string_view hold) { return Command("LRANGE").key(hold).add("0", "-1"); }

// Reads "POSITION:FAILURES:DEATHS ...".
std::vector<History> parse_histories(std::string_view text, std::size_t tasks) {
  std::vector<History> histories(text.empty() ? 0 : tasks);
  while (!text.empty()) {
    std::string_view entry = take_until(text, ' ');
    const auto number = [&] { return parse_decimal(take_until(entry, ':')).value_or(0); };
    const std::uint64_t index = number();
    if (index < tasks) histories[index] = {number(), number()};
  }
  return histories;
}

std::vector<std::string> texts_of(const redis::Value& array) {
  std::vector<std::string> texts;
  for (const redis::Value& item : array.items) texts.emplace_back(item.text);
  return texts;
}

}  // namespace

Leases::Leases(redis::Client& client, Terms terms)
    : client_(client), terms_(terms), listing_(cat(identity_.next_id(), ":", identity_.name())) {}

Claim Leases::claim(Group group, std::size_t wanted, std::vector<Verdict> finished, bool recover,
                    const Queue* likely, Duration age) {
  std::string hold_name = identity_.next_hold_name(terms_.use);
  Command script(scripts::claim, group.size() * (part_count + 1) + finished.size());
  for (const Queue* queue : group) {
    queue->declare(script);
    script.key(queue->hold_key(hold_name));
  }
  for (const Verdict& verdict : finished) script.key(verdict.hold.key);
  script.add(group.size(), wanted, terms_.lease - age, terms_.interval, recover ? "1" : "0");
  for (const Verdict& verdict : finished) {
    script.add(std::ranges::find(group, verdict.hold.queue) - group.begin() + 1, verdict.handled);
  }
  if (std::ranges::find(group, likely) == group.end()) likely = group[0];
  Claim claim{std::move(group),
              std::move(hold_name),
              std::move(finished),
              client_.send(std::move(script)),
              {}};
  // Tasks are several times cheaper to read outside Lua.
  if (wanted > 1) claim.tasks = client_.send(read_all(likely->hold_key(claim.hold_name)));
  return claim;
}

Answer Leases::answer(Claim& claim) {
  redis::Reply reply = client_.receive(claim.script);
  const std::string_view kind = reply[0].text;
  const auto queue_in = [&](const redis::Value& number) {
    return claim.group.at(number.count() - 1);
  };
  if (kind == "taken") {
    const Queue* queue = queue_in(reply[1]);
    return Taken{{queue, queue->hold_key(claim.hold_name)}, reply[2].count(), std::move(reply)};
  }
  if (claim.tasks) client_.receive(*claim.tasks);
  if (kind == "abandoned") return Abandoned{queue_in(reply[1]), texts_of(reply[2])};
  if (kind == "limited") return Limited{Duration(reply[1].integer)};
  Nothing nothing{{}, reply[2].integer == 1, {}};
  if (reply[1].integer >= 0) nothing.next_due = Duration(reply[1].integer);
  for (const redis::Value& number : reply[3].items) nothing.paused.push_back(queue_in(number));
  return nothing;
}

Batch Leases::fetch(Claim& claim, Taken taken) {
  Batch batch{taken.hold.queue,
              std::move(taken.hold.key),
              {},
              parse_histories(taken.reply[3].text, taken.count),
              {}};
  if (!claim.tasks) {
    batch.tasks = {taken.reply[4].text};
    batch.storage = std::move(taken.reply);
    return batch;
  }
  batch.fill(client_.receive(*claim.tasks));
  claim.tasks.reset();
  // Another queue served, or the script had to be sent again and so ran after the read.
  if (batch.tasks.empty()) batch.fill(client_.call(read_all(batch.hold)));
  return batch;
}

std::size_t Leases::recover(Abandoned abandoned) {
  std::size_t all_failed = 0;
  const Queue& queue = *abandoned.queue;
  // The latest claim first, so that the earliest ends up at the head.
  std::ranges::sort(abandoned.holds, std::greater{});
  for (const std::string& hold : abandoned.holds) {
    const HoldInfo info = parse_hold_key(hold);
    std::size_t tasks = 0;
    std::size_t failed = 0;
    for (bool more = true; more;) {
      const redis::Reply reply =
          client_.call(queue.run(scripts::recover, hold)
                           .add(info.id, info.consumer, info.use == Use::run ? "1" : "0"));
      tasks += reply[0].count();
      failed += reply[1].count();
      more = reply[2].integer == 1;
    }
    all_failed += failed;
    if (tasks == 0) continue;
    say(cat(
        queue.name(), ": recovered ", counted(tasks, "task"), " from ", info.consumer,
        ", whose lease ran out",
        failed == 0 ? "" : cat("; ", failed, " failed, as three consumers have died running it")));
  }
  return all_failed;
}

void Leases::pace(const Queue& queue) {
  client_.call(queue.run(scripts::pace).add(terms_.interval));
}

std::vector<std::string> Leases::renew(const Queue& queue, std::span<const Hold> holds,
                                       bool listed) {
  Command script = queue.run(scripts::renew);
  script.add(terms_.lease, listed ? listing_ : "");
  bool needed = listed;
  for (const Hold& hold : holds) {
    if (hold.queue != &queue) continue;
    script.add(hold.key);
    needed = true;
  }
  return needed ? texts_of(client_.call(std::move(script))) : std::vector<std::string>{};
}

void Leases::leave(const Queue& queue) { client_.call(queue.run(scripts::renew).add(0, listing_)); }

void settle(redis::Client& client, const Verdict& verdict) {
  const HoldInfo info = parse_hold_key(verdict.hold.key);
  Command script = verdict.hold.queue->run(scripts::settle, verdict.hold.key);
  script.add(verdict.handled, info.id, info.consumer);
  for (const Failure& failure : verdict.failures) {
    script.add(failure.index, failure.retry_in.value_or(Duration(-1)), failure.reason);
  }
  while (client.call(script).text == "more") {
  }
}

}  // namespace tq::queue
