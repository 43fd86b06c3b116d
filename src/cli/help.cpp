// The text of --help.
#include <utility>

#include "base/text.h"
#include "cli/command_line.h"

namespace tq::cli {
namespace {

constexpr std::size_t option_width = 27;
constexpr std::size_t subcommand_width = 10;
constexpr std::size_t page_width = 80;

std::string row(std::string_view left, std::size_t width, std::string_view right) {
  return cat("  ", left, std::string(width - std::min(width - 1, left.size()), ' '), right, "\n");
}

std::string describe(const Grammar& grammar, std::size_t first, std::size_t end) {
  std::string text;
  std::string_view heading;
  for (std::size_t i = first; i < end; ++i) {
    const Option& option = grammar.options()[i];
    if (option.is_rare) continue;
    if (std::exchange(heading, option.heading) != option.heading) text += cat(heading, ":\n");
    const std::string short_name =
        option.names.starts_with("--") ? "" : cat(option.names.substr(0, 2), ", ");
    text += row(cat(short_name, option.long_name(), " ", option.placeholder), option_width,
                option.help);
  }
  return text;
}

std::string name_rare_options(const Grammar& grammar) {
  std::string text;
  for (const Option& option : grammar.options()) {
    if (!option.is_rare) continue;
    if (text.empty()) text = "Also in man tq:";
    const std::size_t column = text.size() - (text.rfind('\n') + 1);
    text += cat(column + option.long_name().size() < page_width ? " " : "\n  ", option.long_name());
  }
  return text.empty() ? text : text + "\n";
}

}  // namespace

std::string help_for(const CommandLine& line) {
  if (line.subcommand != nullptr) {
    const Subcommand& subcommand = *line.subcommand;
    return cat("Example: ", subcommand.example, "\nUsage: tq ", subcommand.name, " [OPTION...] ",
               subcommand.operands, "\n", subcommand.summary, ".\n\n",
               describe(line.grammar, line.shared_options, line.grammar.options().size()),
               name_rare_options(line.grammar),
               "For --url and the other connection options, see tq --help; for all, man tq.\n");
  }
  std::string text =
      "Example: tq --local push mail ada@example.com\n"
      "         tq --local watch urgent mail -- ./send-mail {}\n"
      "Usage: tq SUBCOMMAND [OPTION...]\n"
      "Prioritized task queues on Redis. Queues named first are served first.\n\nSubcommands:\n";
  for (const Subcommand& subcommand : subcommands()) {
    text += row(subcommand.name, subcommand_width, subcommand.summary);
  }
  return cat(text, describe(line.grammar, 0, line.shared_options),
             "For a subcommand's options, see tq SUBCOMMAND --help; for all, man tq.\n");
}

}  // namespace tq::cli
