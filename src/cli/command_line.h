// Finds the subcommand that a command line names, and runs, explains or completes it.
#pragma once

#include "cli/subcommand.h"

namespace tq::cli {

struct CommandLine {
  // Finds the subcommand, and builds the options of that one only.
  explicit CommandLine(std::vector<std::string_view> all_words);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  std::vector<std::string_view> words;  // Without the subcommand's name.
  std::optional<std::string_view> name;
  const Subcommand* subcommand = nullptr;  // Null if the name is missing or unknown.
  std::unique_ptr<Action> action;
  Grammar grammar;
  std::size_t shared_options = 0;  // How many of the grammar's first options all subcommands have.
  ServerOptions server;
  bool wants_help = false;
  bool wants_version = false;
};

std::string help_for(const CommandLine& line);

// For a command line up to the cursor, prints `files`, `commands` or `words`, and after `words` one
// candidate a line, with a tab and a description. It takes at most a second, and starts no server.
Exit complete(std::string_view line_so_far);

Exit run(std::vector<std::string_view> words);

}  // namespace tq::cli
