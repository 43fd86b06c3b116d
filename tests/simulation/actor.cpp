#include "simulation/actor.h"

namespace tq::simulation {
namespace {

std::string flag(bool is_on, std::string_view text) { return is_on ? cat(" ", text) : ""; }

std::string words_for(const queue::Selection& selection) {
  return cat(" --", name_of(selection.state),
             flag(!selection.match.empty(), "--match " + selection.match),
             flag(selection.limit != queue::unlimited, cat("-n ", selection.limit)));
}

std::string words_for(const Watch& watch) {
  std::string words = watch.stays() ? "watch" : "pop";
  for (const QueueId queue : watch.queues) words += cat(" q", queue);
  words += flag(!watch.weights.empty(), "--weights");
  for (const std::uint64_t weight : watch.weights) words += cat(" ", weight);
  return cat(words, " -j ", watch.jobs, " --batch ", watch.batch, " --lease ",
             format_duration(watch.terms.lease), flag(watch.terms.drains, "--drain"),
             flag(watch.replies, "--reply"),
             flag(watch.terms.max_running.has_value(),
                  cat("--max-running ", watch.terms.max_running.value_or(0))),
             flag(watch.has_rate(), "--rate 1/" + format_duration(watch.terms.interval)),
             flag(watch.prefetch > 0, cat("(prefetch ", watch.prefetch, ")")),
             flag(watch.retries_last, "(retries last)"));
}

std::string words_for(const Push& push) {
  const queue::PushRules& rules = push.rules;
  std::string words =
      cat("push q", push.queue, flag(rules.end == queue::End::front, "--front"),
          flag(rules.unique, "--unique"), flag(rules.wait_for_room, "--wait"),
          flag(rules.delay.has_value(), "--delay " + format_duration(rules.delay.value_or(0s))),
          flag(rules.max_length.has_value(), cat("--max-length ", rules.max_length.value_or(0))));
  for (const Task task : push.tasks) words += cat(" ", task);
  return words;
}

std::string words_for(const Call& call) {
  return cat("call", words_for(call.push).substr(std::string_view("push").size()),
             flag(call.timeout.has_value(), "-t " + format_duration(call.timeout.value_or(0s))));
}

std::string words_for(const Edit& edit) {
  return cat(edit.target ? "requeue q" : "purge q", edit.queue, words_for(edit.selection),
             flag(edit.target.has_value(), cat("--to q", edit.target.value_or(0))),
             flag(edit.end == queue::End::front, "--front"));
}

std::string words_for(const Pause& pause) {
  return cat(pause.pauses ? "pause q" : "resume q", pause.queue,
             flag(pause.length.has_value(), "--for " + format_duration(pause.length.value_or(0s))));
}

std::string words_for(const Peek& peek) {
  return cat("peek q", peek.queue, words_for(peek.selection));
}

std::string words_for(const Stats& stats) { return cat("stats q", stats.queue); }

}  // namespace

std::string describe(const Actor& actor) {
  return cat("#", actor.id, " (",
             std::visit([](const auto& purpose) { return words_for(purpose); }, actor.purpose),
             ")");
}

}  // namespace tq::simulation
