// The completion scripts call this, so that they hold no list of their own to fall out of date.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "cli/command_line.h"
#include "queue/discovery.h"

namespace tq::cli {
namespace {

// Undoes a shell's quoting, and expands nothing. The last word is the one being typed.
std::vector<std::string> shell_words(std::string_view line) {
  std::vector<std::string> words(1);
  char open_quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char letter = line[i];
    if (letter == '\\' && open_quote != '\'') {
      if (++i < line.size()) words.back() += line[i];
    } else if (letter == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (letter == '\'' || letter == '"')) {
      open_quote = letter;
    } else if (open_quote != 0 || (letter != ' ' && letter != '\t' && letter != '\n')) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

class Candidates {
 public:
  explicit Candidates(std::string_view prefix) : prefix_(prefix) {}

  void offer(std::string_view word, std::string_view description = {}) const {
    if (word.starts_with(prefix_) && printable(word) == word) {
      os::print(cat(word, "\t", description, "\n"));
    }
  }

  void offer_queues(const ServerOptions& server) const {
    static_cast<void>(std::signal(SIGALRM, [](int /*number*/) { _exit(0); }));
    alarm(1);
    redis::Settings settings = server.settings();
    if (settings.url.kind == redis::Url::Kind::local) {
      settings.url = redis::parse_url(redis::unix_url(os::LocalServer().address().host));
    }
    redis::Client client(std::move(settings));
    client.never_retry();
    for (const std::string& name : queue::discover(client, prefix_)) offer(name);
  }

 private:
  std::string_view prefix_;
};

void offer_operands(CommandLine& line, const Option* pending, const Candidates& candidates) {
  if (pending != nullptr) line.words.pop_back();
  const std::string_view operands = line.subcommand->operands;
  const bool is_first = line.grammar.parse(line.words, {}).all().empty();
  if (pending != nullptr || contains(operands, "QUEUE...") || contains(operands, "GLOB...") ||
      (is_first && contains(operands, "QUEUE"))) {
    candidates.offer_queues(line.server);
  } else if (is_first) {
    for (const std::string_view word : split(operands, '|')) candidates.offer(word);
  }
}

}  // namespace

Exit complete(std::string_view line_so_far) {
  const std::vector<std::string> words = shell_words(line_so_far);
  if (words.size() < 2) return Exit::done;
  CommandLine line({words.begin() + 1, words.end() - 1});
  const Option* pending = line.words.empty() ? nullptr : line.grammar.find(line.words.back());
  if (pending != nullptr && pending->placeholder.empty()) pending = nullptr;
  const bool after_dashes = std::ranges::find(line.words, "--") != line.words.end();
  if ((after_dashes && line.name == "watch") ||
      (pending != nullptr && pending->placeholder == "FILE")) {
    os::print(line.words.back() == "--" ? "commands\n" : "files\n");
    return Exit::done;
  }
  os::print("words\n");
  const Candidates candidates(words.back());
  if (pending != nullptr && pending->placeholder != "QUEUE") {
    for (const std::string_view choice : pending->choices) candidates.offer(choice);
  } else if (words.back().starts_with('-') && !after_dashes) {
    for (const Option& option : line.grammar.options()) {
      candidates.offer(option.long_name(), option.help);
    }
  } else if (!line.name) {
    for (const Subcommand& subcommand : subcommands()) {
      candidates.offer(subcommand.name, subcommand.summary);
    }
  } else if (line.subcommand != nullptr) {
    offer_operands(line, pending, candidates);
  }
  return Exit::done;
}

}  // namespace tq::cli
