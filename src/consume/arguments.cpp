#include "consume/arguments.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace tq::consume {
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

// Where a task would be code ---------------------------------------------------------------------

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> names) {
  // A version at the end does not count, as in python3.11.
  word = base_name(word);
  return std::ranges::find(names, word.substr(0, word.find_last_not_of("0123456789.") + 1)) !=
         names.end();
}

// These take an operand before their -c, as in `su web -c`.
bool wraps_shell(std::string_view word) {
  return is_one_of(word, {"su", "runuser", "flock", "script"});
}

bool is_shell(std::string_view word) {
  return is_one_of(word, {"sh", "bash", "rbash", "dash", "ash", "zsh", "ksh", "mksh", "csh", "tcsh",
                          "fish"}) ||
         wraps_shell(word);
}

bool is_interpreter(std::string_view word) {
  return is_shell(word) ||
         is_one_of(word, {"perl", "python", "pypy", "ruby", "node", "nodejs", "php", "lua"});
}

// True for -c and -e, also among other letters as in -xc or -ne, and for their long forms.
bool introduces_code(std::string_view program, std::string_view option) {
  if (!option.starts_with('-')) return false;
  if (option.starts_with("--")) {
    return is_one_of(take_until(option, '='),
                     {"--eval", "--print", "--command", "--session-command"});
  }
  if (is_shell(program) || is_one_of(program, {"python", "pypy"})) return contains(option, "c");
  if (is_one_of(program, {"perl"}) && option.starts_with("-M")) return true;
  return option.find_first_of(is_one_of(program, {"node", "nodejs"}) ? "ep"
                              : is_one_of(program, {"php"})          ? "r"
                                                                     : "eE") != npos;
}

// True if the last word is code for the interpreter that the first word names.
bool is_code(std::span<const std::string> words) {
  const std::string& program = words.front();
  // In `python3 train.py -c x` and `python3 -m train -c x`, the options are the script's own.
  const bool names_script = words[1].find_first_of("-+") != 0 ||
                            (words[1] == "-m" && is_one_of(program, {"python", "pypy"}));
  if (names_script && !wraps_shell(program)) return false;
  bool is_code_next = false;
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const bool is_option = word.starts_with('-') || word.starts_with('+');
    const bool is_introducer = introduces_code(program, word.substr(0, word.find('{')));
    if (i + 1 == words.size()) return is_code_next || is_introducer;
    const std::string_view before = words[i - 1];
    const bool is_option_value = is_shell(program) &&
                                 (before.starts_with('-') || before.starts_with('+')) &&
                                 (before.ends_with('o') || before.ends_with('O'));
    // After a shell's script, or python's, the words are the script's own arguments.
    if (!is_option && !is_option_value && is_code_next &&
        (is_shell(program) || is_one_of(program, {"python", "pypy"}))) {
      return false;
    }
    is_code_next = is_introducer || (is_code_next && (is_option || is_option_value));
  }
  return false;
}

// Says why the last word, which has a placeholder, could make a task run as code.
std::optional<std::string> danger_in(std::span<const std::string> words, bool is_whole_word,
                                     std::string_view own_text) {
  if (words.size() == 1) return "it is the program's name";
  if (is_whole_word) return std::nullopt;
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    if (is_one_of(words[i], {"ssh", "sed", "gsed", "awk", "gawk", "mawk", "nawk"})) {
      return cat(base_name(words[i]), " can run its arguments");
    }
    if (is_interpreter(words[i]) && is_code(words.subspan(i))) {
      return cat("it is code for ", base_name(words[i]));
    }
  }
  if (own_text.find_first_of(" \t\n\r\v\f'\"`$;|<>()") != npos) {
    return "it looks like code for a shell";
  }
  return std::nullopt;
}

}  // namespace

Error too_long_for_argument() {
  return Error(Fault::data, "the task is too long for an argument; read it from stdin");
}

Arguments::Arguments(const std::vector<std::string>& words, Braces braces, FieldFormat fields)
    : format_(fields) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const Word& word =
        words_.emplace_back(braces == Braces::kept ? Word{{words[i]}} : parse(words[i]));
    std::string own_text;
    std::string placeholder;
    for (const Piece& piece : word) {
      (piece.placeholder ? placeholder = piece.text : own_text += piece.text);
    }
    if (placeholder.empty()) continue;
    has_placeholders_ = true;
    if (const auto danger = danger_in(std::span(words).first(i + 1), word.size() == 1, own_text)) {
      // The word is not quoted, as it may have a secret, such as a header with a token.
      throw Error(Fault::usage, "a task could run as code in word ", i + 1,
                  " of the command, because ", *danger,
                  "; let a shell build the text, as in sh -c 'echo \"copy of $1\"' sh ",
                  placeholder, ", or add --no-replace to keep the braces");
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
    if (open != npos && !placeholder) other_braces_.emplace_back(name);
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
                                     const Fields& fields) const {
  std::string_view path = task;
  if (!placeholder.field.empty()) {
    const auto field = fields.find(placeholder.field);
    if (field == fields.end()) {
      throw Error(Fault::data, "the task has no field ", quote(placeholder.field),
                  format_ == FieldFormat::tsv
                      ? cat(", as its tabs separate ", counted(fields.size(), "field"))
                      : "");
    }
    path = field->second;
  }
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
  const Fields fields = format_ == FieldFormat::none ? Fields() : parse_fields(task, format_);
  // Replacing these would let a task decide which parts of a script are placeholders.
  for (const std::string& name : other_braces_) {
    if (!fields.contains(name)) continue;
    throw Error(Fault::data, "the field ", quote(name),
                " cannot be a placeholder, because its name looks like code; rename it");
  }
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
      throw Error(Fault::data, "word ", arguments.size(), " of the command starts with a dash, and",
                  " would be read as an option; put -- or ./ before the placeholder, as in sh -c "
                  "SCRIPT -- {1}");
    }
    is_after_dashes = is_after_dashes || (is_literal && argument == "--");
  }
  return arguments;
}

}  // namespace tq::consume
