#include "cli/help.h"

#include "base/text.h"

namespace tq::cli {
namespace {

std::string row(std::string_view left, std::size_t width, std::string_view right) {
  return cat("  ", left, std::string(width - std::min(width - 1, left.size()), ' '), right, "\n");
}

std::string describe(const Grammar& grammar, std::size_t first, std::size_t last) {
  std::string text;
  for (std::size_t i = first; i < last; ++i) {
    const Option& option = grammar.options()[i];
    const std::string short_name =
        option.names.starts_with("--") ? "" : cat(option.names.substr(0, 2), ", ");
    text += row(cat(short_name, option.long_name(), " ", option.placeholder), 27, option.help);
  }
  return text;
}

}  // namespace

std::string help_for(const CommandLine& line) {
  const std::string shared = describe(line.grammar, 0, line.shared_options);
  const std::string ending =
      cat("\nOptions of every command:\n", shared, "\nThe full manual is in `man tq`.\n");
  if (line.subcommand != nullptr) {
    const Subcommand& subcommand = *line.subcommand;
    const std::string own =
        describe(line.grammar, line.shared_options, line.grammar.options().size());
    return cat("Example: ", subcommand.example, "\n\nUsage: tq ", subcommand.name, " [OPTION...] ",
               subcommand.operands, "\n", subcommand.summary, ".\n",
               own.empty() ? "" : "\nOptions:\n", own, ending);
  }
  std::string text =
      "Example: tq --local push mail ada@example.com\n"
      "         tq --local watch urgent mail -- ./send-mail {}\n\n"
      "Usage: tq COMMAND [OPTION...]\n"
      "Prioritized task queues on Redis. Queues named first are served first.\n\nCommands:\n";
  for (const Subcommand& subcommand : subcommands()) {
    text += row(subcommand.name, 10, subcommand.summary);
  }
  return text + ending;
}

}  // namespace tq::cli
