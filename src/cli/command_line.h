// From the words of a command line to a subcommand with its options declared, and on to its result.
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

Exit run(std::vector<std::string_view> words);

}  // namespace tq::cli
