#include "jobs/arguments.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "jobs/code_guard.h"

namespace tq::jobs {
namespace {

constexpr auto npos = std::string_view::npos;

// Paths ------------------------------------------------------------------------------------------

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view without_extension(std::string_view path) {
  const std::string_view name = base_name(path);
  const std::size_t dot = name.rfind('.');
  // The dots that start a hidden file's name are not an extension.
  if (dot == npos || name.find_first_not_of('.') > dot) return path;
  return path.substr(0, path.size() - name.size() + dot);
}

// A final slash is ignored, so that the base name of "in/photos/" is "photos" and not empty.
std::string_view without_final_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

std::string_view folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == npos ? "." : without_final_slashes(path.substr(0, slash + 1));
}

// Advice -----------------------------------------------------------------------------------------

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
    : format_(fields) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (braces == Braces::kept) {
      words_.push_back({{words[i]}});
      continue;
    }
    const auto words_so_far = std::span(words).first(i + 1);
    refuse_unfilled(words_so_far, format_);
    CutWord cut;
    for (const Piece& piece : words_.emplace_back(parse(words[i]))) {
      if (!piece.placeholder) {
        (cut.placeholder.empty() ? cut.before : cut.after) += piece.text;
        continue;
      }
      if (cut.placeholder.empty()) cut.placeholder = piece.text;
      if (!piece.placeholder->field.empty()) names_.used.insert(piece.placeholder->field);
    }
    if (cut.placeholder.empty()) continue;
    has_placeholders_ = true;
    if (const auto danger = danger_in(words_so_far, cut)) {
      // The word is not quoted, as it may have a secret, such as a header with a token.
      throw Error(Fault::usage, "a task could run as code in word ", i + 1,
                  " of the command, because ", danger->cause, "; ", danger->advice,
                  format_ == FieldFormat::none ? "; or add --no-replace to keep the braces" : "");
    }
  }
}

Arguments::Word Arguments::parse(std::string_view word) {
  Word pieces;
  const auto add_text = [&](std::string_view text) {
    if (!text.empty()) pieces.push_back({cat(text)});
  };
  for (std::size_t close = 0; (close = word.find('}', close)) != npos;) {
    const std::size_t open = word.rfind('{', close);
    const std::string_view name = word.substr(open + 1, close - open - 1);
    std::optional<Placeholder> placeholder = open == npos ? std::nullopt : placeholder_for(name);
    if (open != npos && !placeholder) names_.unusable.emplace(name);
    // In ${HOME}, the braces are the shell's.
    if (!placeholder || (open > 0 && word[open - 1] == '$' && !placeholder->field.empty())) {
      ++close;
      continue;
    }
    add_text(word.substr(0, open));
    pieces.push_back({cat("{", name, "}"), std::move(placeholder)});
    word.remove_prefix(std::exchange(close, 0) + 1);
  }
  add_text(word);
  return pieces;
}

std::optional<Arguments::Placeholder> Arguments::placeholder_for(std::string_view name) const {
  static constexpr std::array<std::string_view, 5> cuts{"", ".", "/", "//", "/."};
  const std::string_view number = name.substr(0, name.find_first_not_of("0123456789"));
  const auto* cut = std::ranges::find(cuts, name.substr(number.size()));
  if (cut != cuts.end() && (number.empty() || format_ != FieldFormat::none)) {
    return Placeholder{static_cast<Cut>(cut - cuts.begin()), cat(number)};
  }
  // A spreadsheet's column may be named "First name". These bytes belong to JSON or to a script.
  const bool is_name = format_ == FieldFormat::json &&
                       name.find_first_of("\"'`$;:|<>=,}\\\t\n") == npos &&
                       !name.starts_with(' ') && !name.ends_with(' ');
  return is_name ? std::optional(Placeholder{Cut::whole, cat(name)}) : std::nullopt;
}

std::string_view Arguments::value_of(const Placeholder& placeholder, std::string_view task,
                                     const Fields& fields) {
  const std::string_view path = placeholder.field.empty() ? task : fields.at(placeholder.field);
  switch (placeholder.cut) {
    case Cut::no_extension: return without_extension(path);
    case Cut::base_name: return base_name(without_final_slashes(path));
    case Cut::folder: return folder_of(without_final_slashes(path));
    case Cut::base_name_no_extension:
      return without_extension(base_name(without_final_slashes(path)));
    case Cut::whole: break;
  }
  return path;
}

std::vector<std::string> Arguments::expand(std::string_view task) const {
  const Fields fields =
      format_ == FieldFormat::none ? Fields() : parse_fields(task, format_, names_);
  std::vector<std::string> arguments;
  bool is_after_dashes = false;
  for (const Word& word : words_) {
    std::string& argument = arguments.emplace_back();
    for (const Piece& piece : word) {
      const std::string_view value =
          piece.placeholder ? value_of(*piece.placeholder, task, fields) : piece.text;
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
