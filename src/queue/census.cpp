#include "queue/census.h"

#include <algorithm>
#include <set>

namespace tq::queue {
namespace {

using redis::Command;

constexpr std::size_t queues_at_once = 200;
constexpr int keys_per_scan = 5000;

// Not a transaction, which a server at maxmemory would refuse.
Command ask_counts(const Queue& queue) {
  Command command("LLEN");
  command.key(queue.name()).then("LLEN").key(queue.key(Part::inbox));
  command.then("ZCARD").key(queue.key(Part::delayed)).then("ZCARD").key(queue.key(Part::retries));
  command.then("ZCARD").key(queue.key(Part::failed)).then("EXISTS").key(queue.key(Part::paused));
  command.then("HMGET").key(queue.key(Part::counters)).add("done", "failed");
  command.then("ZRANGE").key(queue.key(Part::consumers)).add(0, -1, "WITHSCORES").then("TIME");
  command.then("ZRANGE").key(queue.key(Part::leases)).add(0, -1);
  return command;
}

Counts read_counts(redis::Client& client, const std::string& name, const redis::Reply& reply) {
  auto part = reply.parts.begin();
  const auto next = [&]() -> const redis::Value& { return *part++; };
  Counts counts{name};
  counts.waiting = next().count();
  counts.waiting += next().count();
  counts.delayed = next().count();
  counts.delayed += next().count();
  counts.failed = next().count();
  counts.paused = next().integer == 1;
  const redis::Value& counters = next();
  counts.done_total = static_cast<std::uint64_t>(counters[0].number());
  counts.failed_total = static_cast<std::uint64_t>(counters[1].number());
  const redis::Value& consumers = next();
  const redis::Value& clock = next();
  const std::int64_t server_time = clock[0].number() * 1'000'000 + clock[1].number();
  for (std::size_t i = 1; i < consumers.items.size(); i += 2) {
    if (consumers[i].number() > server_time) ++counts.consumers;
  }
  std::vector<redis::Pending> lengths;
  for (const redis::Value& hold : next().items) {
    lengths.push_back(client.send(Command("LLEN").key(hold.text)));
  }
  // A hold that has ended since had at least one task.
  for (redis::Pending& length : lengths) {
    counts.running += std::max<std::size_t>(1, client.receive(length).count());
  }
  return counts;
}

std::string glob_for(std::string_view literal) {
  std::string glob;
  for (const char letter : literal) glob += {'\\', letter};
  return glob;
}

}  // namespace

std::vector<Counts> count_tasks(redis::Client& client, const std::vector<std::string>& names,
                                const std::function<bool(const std::string&)>& optional) {
  std::vector<Counts> all;
  for (std::size_t first = 0; first < names.size(); first += queues_at_once) {
    std::vector<redis::Pending> answers;
    for (std::size_t i = first; i < std::min(names.size(), first + queues_at_once); ++i) {
      answers.push_back(client.send(ask_counts(Queue(names[i]))));
    }
    for (std::size_t i = 0; i < answers.size(); ++i) {
      const std::string& name = names[first + i];
      try {
        all.push_back(read_counts(client, name, client.receive(answers[i])));
      } catch (const Error& error) {
        const bool about_key =
            contains(error.what(), "WRONGTYPE") || contains(error.what(), "permissions to access");
        if (!about_key || !optional || !optional(name)) throw;
      }
    }
  }
  return all;
}

std::vector<std::string> discover(redis::Client& client, std::string_view prefix) {
  std::set<std::string, std::less<>> names;
  const auto scan = [&](const os::Address& node, const std::string& glob, bool lists_only) {
    std::string cursor = "0";
    do {
      Command command("SCAN");
      command.add(cursor, "COUNT", keys_per_scan, "MATCH", glob);
      if (lists_only) command.add("TYPE", "list");
      const redis::Reply reply = client.call(std::move(command), node);
      cursor = reply[0].text;
      for (const redis::Value& key : reply[1].items) {
        const auto own = parse_own_key(key.text);
        const std::string_view name = own ? own->queue : lists_only ? key.text : "";
        if (!name.empty() && name.starts_with(prefix)) names.emplace(name);
      }
    } while (cursor != "0");
  };
  for (const os::Address& node : client.primaries()) {
    scan(node, glob_for(prefix) + "*", true);
    scan(node, "tq:*", false);
  }
  return {names.begin(), names.end()};
}

bool has_own_keys(redis::Client& client, const Queue& queue) {
  const auto parts = {Part::inbox,  Part::leases, Part::delayed,   Part::retries,
                      Part::failed, Part::paused, Part::consumers, Part::counters};
  return std::ranges::any_of(parts, [&](Part part) {
    return client.call(Command("TYPE").key(queue.key(part))).text != "none";
  });
}

std::map<std::string, std::int64_t> list_holds(redis::Client& client, const Queue& queue) {
  const redis::Reply reply =
      client.call(Command("ZRANGE").key(queue.key(Part::leases)).add(0, -1, "WITHSCORES"));
  std::map<std::string, std::int64_t> holds;
  for (std::size_t i = 0; i < reply.items.size(); i += 2) {
    holds.emplace(reply[i].text, reply[i + 1].number());
  }
  return holds;
}

std::optional<std::string> harmful_eviction_policy(redis::Client& client) {
  try {
    const redis::Reply reply = client.call(Command("INFO").add("memory"));
    constexpr std::string_view label = "maxmemory_policy:";
    const std::size_t at = reply.text.find(cat(label, "allkeys-"));
    if (at == std::string_view::npos) return std::nullopt;
    std::string_view policy = reply.text.substr(at + label.size());
    return cat(take_until(policy, '\r'));
  } catch (const Error&) {
    return std::nullopt;  // INFO is @dangerous, and only a courtesy depends on it.
  }
}

}  // namespace tq::queue
