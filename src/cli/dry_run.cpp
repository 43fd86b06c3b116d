#include "cli/dry_run.h"

#include <unistd.h>

#include <algorithm>

#include "cli/queue_names.h"
#include "queue/peek.h"

namespace tq::cli {
namespace {

// Only $'...' can spell out a control character, but not every sh reads it. So that is kept for a
// terminal, which the character itself could steer.
std::string sh_word(std::string_view text, bool is_for_terminal) {
  if (is_for_terminal || printable(text) == text) return shell_word(text);
  std::string word = "'";
  for (const char byte : text) word += byte == '\'' ? R"('\'')" : std::string(1, byte);
  return word + "'";
}

// No argument can hold a NUL, so such a task is written with the escapes of %b.
std::string printf_for(std::string_view task, bool is_for_terminal) {
  if (task.find('\0') == std::string_view::npos) {
    return "printf %s " + sh_word(task, is_for_terminal);
  }
  std::string escaped;
  for (const char byte : task) {
    escaped += byte == '\0' ? R"(\0000)" : std::string(byte == '\\' ? 2 : 1, byte);
  }
  return "printf %b " + sh_word(escaped, is_for_terminal);
}

// Throws Fault::data if the task would fail.
std::string line_for(const jobs::JobRules& rules, std::string_view queue, std::string_view task,
                     std::size_t slot, bool is_for_terminal) {
  const jobs::Arguments& arguments = rules.program.arguments();
  const std::vector<std::string> words = arguments.expand(task, slot);
  std::string line = arguments.has_placeholders() ? "" : printf_for(task, is_for_terminal) + " | ";
  // Showing every variable on every line would hide the command.
  const auto set_if_named = [&](std::string_view name, std::string_view value) {
    const auto names_it = [&](const std::string& word) { return contains(word, name); };
    if (value.find('\0') != std::string_view::npos || std::ranges::none_of(words, names_it)) return;
    line += cat(name, "=", sh_word(value, is_for_terminal), " ");
  };
  set_if_named("TQ_QUEUE", queue);
  set_if_named("TQ_TASK", task);
  set_if_named("TQ_SLOT", cat(slot));
  // The program `time` is also a keyword of most shells.
  line += words[0] == "time" ? "'time'" : sh_word(words[0], is_for_terminal);
  for (const std::string& word : std::span(words).subspan(1)) {
    line += " " + sh_word(word, is_for_terminal);
  }
  if (rules.output) line += "  # >> " + printable(rules.output->name_for(task, slot).native());
  return line + "\n";
}

}  // namespace

Exit dry_run(redis::Client& client, const queue::Queues& queues, const jobs::JobRules& rules,
             std::uint64_t count) {
  const bool is_for_terminal = isatty(STDOUT_FILENO) == 1;
  queue::Selection selection{.limit = count};
  std::size_t printed = 0;
  Exit exit = Exit::done;
  for (const queue::Queue& queue : queues) {
    const auto print = [&](std::span<const queue::Record> records) {
      std::string lines;
      for (const queue::Record& record : records) {
        try {
          lines +=
              line_for(rules, queue.name(), record.task, printed % rules.jobs + 1, is_for_terminal);
          ++printed;
        } catch (const Error& error) {
          os::print(std::exchange(lines, {}));
          say(cat(queue.name(), ": ", quote(record.task), " would fail: ", error.what()));
          exit = Exit::no;
        }
      }
      return os::print(lines);
    };
    if (!peek(client, queue, selection, print)) break;
  }
  if (selection.limit == count) explain_nothing_found(client, queues, queue::State::waiting);
  return exit;
}

}  // namespace tq::cli
