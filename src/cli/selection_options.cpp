#include "cli/selection_options.h"

#include "base/error.h"

#include "queue/peek.h"

namespace tq::cli {

using queue::State;

void declare_selection(Grammar& grammar, queue::Selection& selection) {
  const State usual = selection.state;
  grammar.heading("The state of the tasks");
  grammar.choice("--waiting", selection.state, State::waiting,
                 usual == State::waiting ? "Ready to be taken (the default)" : "Ready to be taken");
  grammar.choice(
      "--failed", selection.state, State::failed,
      usual == State::failed ? "Kept after failing (the default)" : "Kept after failing");
  grammar.choice("--delayed", selection.state, State::delayed,
                 "Not yet due, after --delay or for a retry");
  grammar.choice("--running", selection.state, State::running, "Held by a consumer");
  grammar.heading("Which of them (each option narrows the others)");
  grammar
      .value(
          "--task", "TEXT",
          [&selection](std::string_view task) {
            if (task.empty()) throw Error(Fault::usage, "is empty; is a variable unset?");
            selection.tasks.emplace_back(task);
          },
          "The task is exactly this; may be repeated")
      .repeatable = true;
  grammar.text("--match", "TEXT", selection.match, "The task contains this text");
  grammar.text("--reason", "TEXT", selection.reason,
               "The reason for its failure contains this text");
  grammar.duration("--older-than", selection.older_than,
                   "It failed or started more than this long ago");
  grammar.duration("--newer-than", selection.newer_than,
                   "It failed or started less than this long ago");
}

void check_selection(const Grammar& grammar, const queue::Selection& selection) {
  constexpr std::size_t most_tasks = 3000;  // They are all arguments of one command to the server.
  grammar.at_most_one_of({"--waiting", "--running", "--delayed", "--failed"});
  if (selection.state != State::failed && selection.state != State::delayed) {
    grammar.refuse({"--reason"},
                   "is only for tasks that have failed; add --failed, or --delayed for retries");
  }
  if (selection.state != State::failed && selection.state != State::running) {
    grammar.refuse({"--older-than", "--newer-than"}, "needs --failed or --running");
  }
  if (selection.tasks.size() > most_tasks) {
    throw Error(Fault::usage, "--task can be given at most ", most_tasks, " times");
  }
}

void suggest_selection(redis::Client& client, const queue::Queue& queue,
                       const queue::Selection& selection) {
  if (selection.match.empty() && selection.tasks.empty()) return;
  const std::string& text = selection.tasks.empty() ? selection.match : selection.tasks[0];
  const bool has_escape = contains(text, "\\");
  for (const State state : {State::failed, State::delayed, State::running, State::waiting}) {
    if (state == selection.state && !has_escape) continue;
    queue::Selection near{.state = state, .match = text.substr(0, text.find('\\'))};
    if (!has_escape) near = {.state = state, .match = selection.match, .tasks = selection.tasks};
    std::optional<std::string> advice;
    peek(client, queue, near, [&](std::span<const queue::Record> records) {
      for (const queue::Record& record : records) {
        if (!selection.chooses(record.task) && selection.chooses(printable(record.task))) {
          advice = cat("peek shows that task with escapes; in bash, choose it with --",
                       name_of(state), " --task ", shell_word(record.task));
        } else if (selection.chooses(record.task) && state != selection.state) {
          advice =
              cat("a task like that is ", name_of(state), "; choose it with --", name_of(state));
        }
        if (advice) return false;
      }
      return true;
    });
    if (!advice) continue;
    say(*advice);
    return;
  }
}

}  // namespace tq::cli
