#include "cli/queue_names.h"

#include <unistd.h>

#include <algorithm>

#include "cli/grammar.h"
#include "os/spawn.h"
#include "queue/counts.h"
#include "queue/discovery.h"

namespace tq::cli {
namespace {

using redis::Command;

// Returns advice if the name was probably not meant as a queue's.
std::optional<std::string> likely_mistake(const std::string& name, bool is_first, Suspect suspect) {
  if (suspect >= Suspect::globs && is_glob(name)) {
    return "only stats takes globs, so name each queue";
  }
  if (is_first || suspect < Suspect::operands) return std::nullopt;
  if (name.find_first_not_of("0123456789") == std::string::npos) {
    return "for a count use -n, and for a time -t";
  }
  const bool is_path =
      name.starts_with('/') || name.starts_with("./") || name.starts_with("../") ||
      name.starts_with("~/") ||
      (name.find_first_of("/.") != std::string::npos && access(name.c_str(), F_OK) == 0);
  if (is_path || name == "{}") return "a command goes after --, as in tq watch QUEUE -- COMMAND {}";
  if (suspect < Suspect::programs || !os::find_program(name)) return std::nullopt;
  return "a command goes after --, as in tq watch QUEUE -- COMMAND; if it is a queue, add --print";
}

std::string where_tasks_are(const queue::Counts& counts, queue::State state) {
  std::string text;
  for (std::size_t i = 0; i < queue::state_names.size(); ++i) {
    const std::uint64_t tasks = counts.in_state(static_cast<queue::State>(i));
    if (tasks > 0) text += cat(text.empty() ? "" : ", ", tasks, " ", queue::state_names[i]);
  }
  if (text.empty()) return cat(counts.name, " is empty");
  return cat(counts.name, " has ", text,
             counts.in_state(state) > 0 ? "" : cat(", and none ", name_of(state)));
}

}  // namespace

void check_name(std::string_view name) {
  if (name.empty()) throw Error(Fault::usage, "a queue name is empty; is a variable unset?");
  if (queue::queue_of_own_key(name)) {
    throw Error(Fault::usage, quote(name), " is one of tq's own keys; name the queue itself");
  }
  if (redis::has_known_scheme(name)) {
    throw Error(Fault::usage, "a queue name is a server's URL; put --url before it");
  }
}

bool is_glob(std::string_view name) {
  return name.find_first_of("*?") != std::string_view::npos ||
         name.find(']', name.find('[')) != std::string_view::npos;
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
                "; to choose tasks, use --match or --task");
  }
  return queues_named(names).front();
}

void check_on_server(redis::Client& client, const queue::Queues& queues, Suspect suspect) {
  std::vector<redis::RequestPtr> types;
  for (const queue::Queue& queue : queues) {
    types.push_back(client.send(Command("TYPE").key(queue.name())));
  }
  client.discover_nodes();
  for (std::size_t i = 0; i < queues.size(); ++i) {
    client.await(types[i]);
    // One node of a cluster that is down must not keep a consumer from the others.
    if (types[i]->error && types[i]->error->is_outage() && queues.size() > 1 &&
        client.has_slots()) {
      continue;
    }
    const redis::Reply type = client.receive(types[i]);
    check_type(queues[i], type.text);
    const auto advice =
        type.text == "none" ? likely_mistake(queues[i].name(), i == 0, suspect) : std::nullopt;
    if (advice && !has_own_keys(client, queues[i])) {
      throw Error(Fault::usage, "there is no queue ", quote(queues[i].name()), "; ", *advice);
    }
  }
}

void explain_nothing_found(redis::Client& client, const queue::Queues& queues, queue::State state) {
  if (isatty(STDOUT_FILENO) == 0 || isatty(STDERR_FILENO) == 0) return;
  try {
    for (const queue::Queue& queue : queues) {
      const queue::Counts counts = count_tasks(client, queue);
      if (counts.is_in_use() || has_own_keys(client, queue)) {
        say(where_tasks_are(counts, state));
        continue;
      }
      const std::vector<std::string> names = queue::discover(client);
      say(cat("there is no queue ", quote(queue.name()),
              did_you_mean(queue.name(), {names.begin(), names.end()})));
    }
  } catch (const Error&) {
    return;  // This user may not be allowed to count, and the command itself has succeeded.
  }
}

redis::RequestPtr ask_eviction_policy(redis::Client& client) {
  return client.send(Command("INFO").add("memory"));
}

// INFO is in the ACL category @dangerous, so a refusal is no error.
void warn_of_eviction(redis::Client& client, const redis::RequestPtr& policy) {
  client.await(policy);
  constexpr std::string_view label = "maxmemory_policy:";
  if (contains(policy->reply.text, cat(label, "eviction"))) {
    say("the server may delete queues when it is full, as it is a cache; turn its cache_mode off");
  }
  const std::size_t at = policy->reply.text.find(cat(label, "allkeys-"));
  if (at == std::string_view::npos) return;
  std::string_view value = policy->reply.text.substr(at + label.size());
  say(cat("the server may delete queues when it is full, as its maxmemory-policy is ",
          take_until(value, '\r'), "; set it to noeviction"));
}

}  // namespace tq::cli
