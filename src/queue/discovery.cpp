#include "queue/discovery.h"

#include <list>
#include <set>

namespace tq::queue {
namespace {

using redis::Command;

constexpr int keys_per_scan = 15'000;

std::string glob_for(std::string_view literal) {
  std::string glob;
  for (const char letter : literal) glob += {'\\', letter};
  return glob;
}

}  // namespace

std::vector<std::string> discover(redis::Client& client, std::string_view prefix) {
  // Each node is scanned twice, side by side: for lists, and for tq's own keys.
  struct Scan {
    os::Address node;
    bool is_for_lists;
    redis::RequestPtr request{};
  };
  const auto send = [&](Scan& scan, std::string_view cursor) {
    Command command("SCAN");
    command.add(cursor, "COUNT", keys_per_scan, "MATCH",
                scan.is_for_lists ? glob_for(prefix) + "*" : "tq:*");
    if (scan.is_for_lists) command.add("TYPE", "list");
    scan.request = client.send(std::move(command.repeatable()), {scan.node});
  };
  std::list<Scan> scans;
  for (const os::Address& node : client.primaries()) {
    for (const bool is_for_lists : {true, false}) {
      send(scans.emplace_back(Scan{node, is_for_lists}), "0");
    }
  }
  std::set<std::string, std::less<>> names;
  while (!scans.empty()) {
    scans.remove_if([&](Scan& scan) {
      const redis::Reply reply = client.receive(scan.request);
      for (const redis::Value& key : reply[1].items) {
        const std::string_view name =
            queue_of_own_key(key.text).value_or(scan.is_for_lists ? key.text : "");
        if (!name.empty() && name.starts_with(prefix)) names.emplace(name);
      }
      if (reply[0].text != "0") send(scan, reply[0].text);
      return reply[0].text == "0";
    });
  }
  return {names.begin(), names.end()};
}

void check_type(const Queue& queue, std::string_view type) {
  if (type == "list" || type == "none") return;
  throw Error(Fault::refused, quote(queue.name()), " is a ", type,
              ", not a list; choose another name for the queue");
}

std::vector<std::string> unknown_among(redis::Client& client, const Queues& queues) {
  std::vector<redis::RequestPtr> requests;
  for (const Queue& queue : queues) {
    Command exists("EXISTS");
    exists.key(queue.name());
    for (const std::string& key : queue.own_keys()) exists.key(key);
    requests.push_back(client.send(std::move(exists.repeatable())));
  }
  std::vector<std::string> names;
  for (std::size_t i = 0; i < queues.size(); ++i) {
    client.await(requests[i]);
    if (!requests[i]->error && requests[i]->reply.number() == 0) names.push_back(queues[i].name());
  }
  return names;
}

bool has_own_keys(redis::Client& client, const Queue& queue) {
  std::vector<redis::RequestPtr> types;
  for (const std::string& key : queue.own_keys()) {
    types.push_back(client.send(Command("TYPE").key(key)));
  }
  return std::ranges::any_of(types, [&](const redis::RequestPtr& type) {
    client.await(type);
    return !type->error && type->reply.text != "none";
  });
}

}  // namespace tq::queue
