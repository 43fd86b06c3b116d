#include "cli/queue_names.h"

#include <unistd.h>

#include <algorithm>

#include "cli/grammar.h"
#include "queue/census.h"

namespace tq::cli {
namespace {

using redis::Command;

std::optional<std::string_view> likely_meaning(const std::string& name) {
  if (name.find_first_not_of("0123456789") == std::string::npos) {
    return "for a count use -n, and for a time -t";
  }
  const bool is_path =
      name.starts_with('/') || name.starts_with("./") || name.starts_with("../") ||
      name.starts_with("~/") ||
      (name.find_first_of("/.") != std::string::npos && access(name.c_str(), F_OK) == 0);
  if (is_path || name == "{}") return "a command goes after --, as in tq watch QUEUE -- COMMAND {}";
  return std::nullopt;
}

}  // namespace

void check_name(std::string_view name) {
  if (name.empty()) throw Error(Fault::usage, "a queue name is empty; is a variable unset?");
  if (queue::parse_own_key(name)) {
    throw Error(Fault::usage, quote(name), " is one of tq's own keys; name the queue itself");
  }
  if (redis::has_known_scheme(name)) {
    throw Error(Fault::usage, "a queue name is a server's URL; put --url before it");
  }
}

queue::Queues queues_named(std::span<const std::string_view> names) {
  if (names.empty()) throw Error(Fault::usage, "name a queue; tq stats lists them");
  queue::Queues queues;
  for (const std::string_view name : names) {
    check_name(name);
    if (std::ranges::find(queues, name, &queue::Queue::name) == queues.end()) {
      queues.emplace_back(name);
    }
  }
  return queues;
}

queue::Queue only_queue(std::span<const std::string_view> names) {
  if (names.size() > 1) {
    throw Error(Fault::usage, "name one queue, not also ", show_word(names[1]),
                "; to choose tasks, use --match");
  }
  return queues_named(names).front();
}

void check_on_server(redis::Client& client, const queue::Queues& queues) {
  std::vector<redis::Pending> types;
  for (const queue::Queue& queue : queues) {
    types.push_back(client.send(Command("TYPE").key(queue.name())));
    // Waiting out a silent server once is enough.
    if (types.back().unsent) {
      client.receive(types.back());
      types.back() = client.send(types.back().command);
    }
  }
  client.survey();
  for (std::size_t i = 0; i < queues.size(); ++i) {
    const std::string& name = queues[i].name();
    const redis::Reply type = client.receive(types[i]);
    if (type.text == "list") continue;
    if (type.text != "none") {
      throw Error(Fault::refused, quote(name), " is a ", type.text,
                  ", not a list; choose another name for the queue");
    }
    if (const auto advice = likely_meaning(name);
        i > 0 && advice && !has_own_keys(client, queues[i])) {
      throw Error(Fault::usage, "there is no queue ", quote(name), "; ", *advice);
    }
  }
}

void warn_of_eviction(redis::Client& client) {
  if (const auto policy = queue::harmful_eviction_policy(client)) {
    say(cat("the server may delete queues when it is full, as its maxmemory-policy is ", *policy,
            "; set it to noeviction"));
  }
}

}  // namespace tq::cli
