#include "cli/command_line.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace tq::cli {

std::span<const Subcommand> subcommands() {
  static constexpr auto all = std::to_array<Subcommand>({
      {"push", "QUEUE [--] [TASK...]", "Add tasks: each argument, or else each line of stdin",
       "tq push mail < addresses.txt", make_push},
      {"pop", "QUEUE...", "Take the next task and print it; exit 1 if there is none",
       "tq pop urgent mail", make_pop},
      {"watch", "QUEUE... [-- COMMAND [ARG...]]",
       "Wait for tasks, and print each or run a command for it",
       "tq watch urgent mail -- ./send-mail {}", make_watch},
      {"call", "QUEUE [--] [TASK...]", "Push tasks, wait for them, and print their output in order",
       "tq call render sales > sales.pdf", make_call},
      {"stats", "[QUEUE|GLOB...]", "Count waiting, running, delayed and failed tasks",
       "tq stats 'mail*' --max-failed 0", make_stats},
      {"peek", "QUEUE...", "Show tasks without taking them", "tq peek mail --failed", make_peek},
      {"requeue", "QUEUE", "Put failed tasks back in the queue, or move tasks",
       "tq requeue mail --match example.com", make_requeue},
      {"purge", "QUEUE", "Delete tasks", "tq purge mail --failed --yes", make_purge},
      {"pause", "QUEUE...", "Stop tq consumers taking from these queues", "tq pause mail",
       make_pause},
      {"resume", "QUEUE...", "Let consumers take from paused queues again", "tq resume mail",
       make_resume},
      {"local", "url|stop", "Print the private server's URL, or stop it", "tq local url",
       make_local},
  });
  return all;
}

CommandLine::CommandLine(std::vector<std::string_view> all_words) : words(std::move(all_words)) {
  grammar.heading("Connection options, for every subcommand");
  server.declare(grammar);
  grammar.heading("Options");
  grammar.flag("-h,--help", wants_help, "Show this help");
  grammar.flag("--version", wants_version, "Show the version");
  shared_options = grammar.options().size();
  for (auto word = words.begin(); word < words.end() && *word != "--"; ++word) {
    if (!word->starts_with('-')) {
      name = *word;
      words.erase(word);
      break;
    }
    const Option* option = grammar.find(*word);
    if (option != nullptr && !option->placeholder.empty() && word + 1 < words.end()) ++word;
  }
  const auto found = std::ranges::find(subcommands(), name.value_or(""), &Subcommand::name);
  if (found == subcommands().end()) return;
  subcommand = &*found;
  action = subcommand->make();
  action->declare(grammar);
}

Exit run(std::vector<std::string_view> words) {
  if (words.size() == 2 && words[0] == "__complete") return complete(words[1]);
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.insert(words.begin(), "--help");
  }
  CommandLine line(std::move(words));
  Operands operands;
  // An unknown option comes before an unknown name, which may be that option's secret value.
  if (line.subcommand != nullptr || !line.name ||
      (!line.words.empty() && line.words[0].starts_with('-'))) {
    operands =
        line.grammar.parse(line.words, line.subcommand != nullptr ? line.subcommand->name : "");
  }
  if (line.name && line.subcommand == nullptr) {
    std::vector<std::string_view> known;
    for (const Subcommand& subcommand : subcommands()) known.push_back(subcommand.name);
    const std::string advice = did_you_mean(*line.name, known);
    throw Error(Fault::usage, "unknown subcommand ", show_word(*line.name),
                advice.empty() ? "; see tq --help" : advice);
  }
  if (line.wants_help || line.wants_version) {
    os::print(line.wants_help ? help_for(line) : "tq " TQ_VERSION "\n");
    return Exit::done;
  }
  if (line.subcommand == nullptr) {
    throw Error(Fault::usage,
                "name a subcommand, such as push, pop, watch or stats; see tq --help");
  }
  line.grammar.at_most_one_of({"--url", "--local"});
  return line.action->run({line.grammar, std::move(operands), line.server});
}

}  // namespace tq::cli
