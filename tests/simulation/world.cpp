#include "simulation/world.h"

#include <iostream>

namespace tq::simulation {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): a reply is a tree.
std::string show(const redis::Value& value) {
  if (value.kind == redis::Value::Kind::integer) return cat(value.integer);
  if (value.kind != redis::Value::Kind::array) {
    return value.is_nil() ? "nil" : cat("'", value.text, "'");
  }
  std::string text = "[";
  for (const redis::Value& item : value.items) text += cat(text.size() > 1 ? " " : "", show(item));
  return text + "]";
}

// Of a script's keys, only the queues and the holds tell a reader anything.
std::string show(const Words& command) {
  const bool is_script = command[0].starts_with("EVAL");
  std::string text = is_script ? "script" : command[0];
  for (const std::string& word : std::span(command).subspan(is_script ? 3 : 1)) {
    if (is_script && word.starts_with("tq:") && !word.starts_with("tq:held:")) continue;
    text += cat(" ", word.empty() ? "''" : printable(word));
  }
  return text;
}

// Reading the whole server after these would only slow the run.
bool only_reads(std::string_view name) {
  static const std::set<std::string_view> names{"PING",   "TIME",  "TYPE",   "EXISTS", "LLEN",
                                                "LRANGE", "ZCARD", "ZCOUNT", "ZRANGE", "HMGET"};
  return names.contains(name);
}

}  // namespace

World::World(Store& server, const Options& options)
    : store(server),
      dice(options.seed),
      scenario(dice, options.focus),
      ledger(scenario.queues.size()),
      prints_trace_(options.prints_trace) {
  std::vector<Rewrite> rewrites = scenario.limits;
  rewrites.insert(rewrites.end(), options.planted.begin(), options.planted.end());
  store.reset(std::move(rewrites));
  for (const queue::Queue& queue : scenario.queues) queue_names_.push_back(queue.name());
  snapshot_.queues.resize(queue_names_.size());
  for (const auto make : all_checks) {
    std::unique_ptr<Check> check = make(*this);
    if (options.only_check.empty() || options.only_check == check->name()) {
      checks_.push_back(std::move(check));
    }
  }
  trace(scenario.describe());
}

Store::Outcome World::execute(const Actor& actor, Time sent_at, const Words& command) {
  store.set_time(now());
  const bool is_read = only_reads(command[0]);
  Store::Outcome outcome =
      is_read ? Store::Outcome{store.call(command)} : store.call_and_read(command, queue_names_);
  trace("#", actor.id, " ", show(command), " -> ", show(outcome.reply));
  if (is_read) return outcome;

  ++steps_;
  const Snapshot before = std::exchange(snapshot_, {outcome.contents, scenario.queues, now()});
  const Step step{actor,
                  sent_at,
                  before,
                  snapshot_,
                  moves_between(before, snapshot_),
                  !outcome.reply.is_error()};
  for (const Move& move : step.moves) {
    trace("    task ", move.task, ": ", describe(move.from), " -> ", describe(move.to));
  }
  for (const auto& [channel, text] : outcome.published) trace("    published ", channel, " ", text);
  ledger.note(step, now());
  for (Actor* consumer : consumers) {
    const Watch& watch = *consumer->as<Watch>();
    const bool is_crowded =
        watch.terms.max_running && snapshot_.holds_in(watch.queues) >= *watch.terms.max_running;
    consumer->crowded_until = is_crowded ? never : std::min(consumer->crowded_until, now());
  }
  tell(&Check::on_step, step);
  return outcome;
}

void World::add_to_trace(const std::string& line) {
  if (violation_) return;
  const auto time = static_cast<std::size_t>((now() - dawn).count());
  digest_ = 31 * (digest_ + time) + std::hash<std::string>{}(line);
  if (prints_trace_) {
    std::cout << std::to_string(static_cast<double>(time) / 1e6) << ' ' << line << '\n';
  }
}

void World::fail(std::string_view check, const std::string& text) {
  trace("VIOLATION of ", check, ": ", text);
  if (!violation_) {
    violation_ = {cat(check), cat("after ", format_seconds(now() - dawn), " s, ", text)};
  }
}

void Check::report(const std::string& text) const { world_.fail(name_, text); }

}  // namespace tq::simulation
