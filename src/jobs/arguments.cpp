#include "jobs/arguments.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "jobs/code_guard.h"

namespace tq::jobs {
namespace {

constexpr auto npos = std::string_view::npos;

// GNU parallel fills in {1} and {#}, so whoever writes them where a placeholder may stand expects
// a value. After $, ] or ) they belong to a shell or to a regular expression.
void refuse_unfilled(std::span<const std::string> words, FieldFormat format) {
  const std::string& word = words.back();
  for (const std::string_view braces : {"{1}", "{1.}", "{1/}", "{1//}", "{1/.}", "{#}"}) {
    const bool is_counter = braces == "{#}";
    if (format == FieldFormat::json || (format != FieldFormat::none && !is_counter)) continue;
    for (std::size_t at = word.find(braces); at != npos; at = word.find(braces, at + 1)) {
      if (at > 0 && contains("$])", word.substr(at - 1, 1))) continue;
      if (danger_in(words, {word.substr(0, at), cat(braces), word.substr(at + braces.size())})) {
        continue;
      }
      throw Error(Fault::usage, braces, " in word ", words.size(),
                  " of the command would be the same for every task; ",
                  is_counter ? "number the lines with nl -ba -w1 before you push them, and write "
                               "{1} with --fields tsv"
                             : "add --fields tsv or --fields json to fill it in",
                  format == FieldFormat::none ? ", or add --no-replace to keep the braces" : "");
    }
  }
}

// Neither -- nor ./ suits a value such as -1, so the advice depends on the word before it.
Error starts_with_dash(std::span<const std::string> arguments, std::string_view placeholder) {
  const std::string& before = arguments[arguments.size() - 2];
  const bool is_long = before.starts_with("--") && !contains(before, "=");
  const bool is_short = before.starts_with('-') && before.size() == 2;
  return Error(Fault::data, "word ", arguments.size(),
               " of the command starts with a dash, and would be read as an option; ",
               is_long || is_short ? cat("if it is an option's value, write ", before,
                                         is_long ? "=" : "", placeholder, "; ")
                                   : "",
               "put ./ before a file's name, or pass any value through a shell, as in ",
               R"(sh -c 'PROGRAM "$1"' -- )", placeholder);
}

}  // namespace

Error too_long_for_argument() {
  return Error(Fault::data, "the task is too long for an argument; read it from stdin");
}

Arguments::Arguments(const std::vector<std::string>& words, Braces braces, FieldFormat fields)
    : placeholders_(fields) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (braces == Braces::kept) {
      words_.push_back({{words[i]}});
      continue;
    }
    const auto words_so_far = std::span(words).first(i + 1);
    refuse_unfilled(words_so_far, fields);
    CutWord cut;
    for (const Piece& piece : words_.emplace_back(placeholders_.parse(words[i]))) {
      if (!piece.placeholder) {
        (cut.placeholder.empty() ? cut.before : cut.after) += piece.is_slot ? "1" : piece.text;
        continue;
      }
      if (cut.placeholder.empty()) cut.placeholder = piece.text;
    }
    if (cut.placeholder.empty()) continue;
    has_placeholders_ = true;
    if (const auto danger = danger_in(words_so_far, cut)) {
      // The word is not quoted, as it may have a secret, such as a header with a token.
      throw Error(Fault::usage, "a task could run as code in word ", i + 1,
                  " of the command, because ", danger->cause, "; ", danger->advice,
                  fields == FieldFormat::none ? "; or add --no-replace to keep the braces" : "");
    }
  }
}

std::vector<std::string> Arguments::expand(std::string_view task, std::size_t slot) const {
  const Placeholders::Values values = placeholders_.values_for(task, slot);
  std::vector<std::string> arguments;
  bool is_after_dashes = false;
  for (const Word& word : words_) {
    std::string& argument = arguments.emplace_back();
    for (const Piece& piece : word) {
      const std::string_view value = values.of(piece);
      if (argument.size() + value.size() >= longest_argument) throw too_long_for_argument();
      argument += value;
    }
    if (argument.find('\0') != npos) {
      throw Error(Fault::data,
                  "the task contains a NUL, which an argument cannot; read it from stdin");
    }
    if (word.empty()) continue;
    const bool is_literal = word.size() == 1 && !word[0].placeholder;
    const bool is_bare_task = word.size() == 1 && word[0].text == "{}";
    if (argument.starts_with('-') && word[0].placeholder && !is_bare_task && !is_after_dashes) {
      throw starts_with_dash(arguments, word[0].text);
    }
    is_after_dashes = is_after_dashes || (is_literal && argument == "--");
  }
  return arguments;
}

}  // namespace tq::jobs
