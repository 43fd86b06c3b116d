#include "jobs/code_guard.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace tq::jobs {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view white_space = " \t\n\r\v\f";

std::string_view program_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> names) {
  // A version at the end does not count, as in python3.11.
  word = program_name(word);
  return std::ranges::find(names, word.substr(0, word.find_last_not_of("0123456789.") + 1)) !=
         names.end();
}

// Shells and interpreters ------------------------------------------------------------------------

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
                     {"--eval", "--print", "--command", "--session-command", "--init-command"});
  }
  if (is_one_of(program, {"fish"})) return option.find_first_of("cC") != npos;
  if (is_shell(program) || is_one_of(program, {"python", "pypy"})) return contains(option, "c");
  if (is_one_of(program, {"perl"}) && option.starts_with("-M")) return true;
  return option.find_first_of(is_one_of(program, {"node", "nodejs"}) ? "ep"
                              : is_one_of(program, {"php"})          ? "r"
                                                                     : "eE") != npos;
}

// The words after such a program's code are that code's own arguments, even if they look like -c.
bool takes_one_script(std::string_view program) {
  return (is_shell(program) && !is_one_of(program, {"fish"})) ||
         is_one_of(program, {"python", "pypy"});
}

// True if the last word is code for the interpreter that the first word names.
bool is_interpreted(std::span<const std::string> words) {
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
    if (!is_option && !is_option_value && is_code_next && takes_one_script(program)) return false;
    is_code_next = is_introducer || (is_code_next && (is_option || is_option_value));
  }
  return false;
}

// Code in any language can read a variable, and no byte of its value is special there.
std::string advice_for(std::string_view program, std::string_view placeholder) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 9> examples{{
      {"fish", R"(-c 'echo "$V"')"},
      {"python", R"(-c 'import os; print(os.environ["V"])')"},
      {"pypy", R"(-c 'import os; print(os.environ["V"])')"},
      {"perl", R"(-le 'print $ENV{"V"}')"},
      {"ruby", R"(-e 'puts ENV["V"]')"},
      {"node", "-p process.env.V"},
      {"nodejs", "-p process.env.V"},
      {"php", R"(-r 'echo getenv("V");')"},
      {"lua", R"x(-e 'print(os.getenv("V"))')x"},
  }};
  const std::string start = cat("pass it in a variable, as in env V=", placeholder, " ");
  for (const auto& [language, example] : examples) {
    if (is_one_of(program, {language})) return cat(start, program, " ", example);
  }
  if (wraps_shell(program)) return cat(start, R"(sh -c 'echo "$V"')");
  return cat("pass it as an argument, as in ", program, R"( -c 'echo "$1"' -- )", placeholder);
}

// sed, awk and env -------------------------------------------------------------------------------

// An option that takes a value, as getopt_long reads it.
struct Option {
  enum class Value { code, file_of_code, data };
  char letter;
  std::string_view name;
  Value value;
};
using enum Option::Value;

constexpr std::array<Option, 3> sed_options{
    {{'e', "expression", code}, {'f', "file", file_of_code}, {'l', "line-length", data}}};
constexpr std::array<Option, 8> awk_options{{{'e', "source", code},
                                             {'f', "file", file_of_code},
                                             {'E', "exec", file_of_code},
                                             {'F', "field-separator", data},
                                             {'v', "assign", data},
                                             {'i', "include", data},
                                             {'l', "load", data},
                                             {'W', "", data}}};
constexpr std::array<Option, 4> env_options{{{'S', "split-string", code},
                                             {'u', "unset", data},
                                             {'C', "chdir", data},
                                             {'a', "argv0", data}}};

// Says what kind of value the option at words[at] takes, if any. If that value is the next word,
// `at` moves on to it.
std::optional<Option::Value> read_option(std::span<const std::string> words, std::size_t& at,
                                         std::span<const Option> options) {
  const std::string_view word = words[at];
  if (word.starts_with("--")) {
    const std::string_view name = word.substr(2, word.find('=') - 2);
    const auto option = std::ranges::find_if(options, [&](const Option& known) {
      return !name.empty() && known.name.starts_with(name);
    });
    if (option == options.end()) return std::nullopt;
    if (!contains(word, "=")) ++at;
    return option->value;
  }
  for (std::size_t i = 1; i < word.size(); ++i) {
    const auto option = std::ranges::find(options, word[i], &Option::letter);
    if (option != options.end()) {
      if (i + 1 == word.size()) ++at;
      return option->value;
    }
    // What follows sed's -i is the suffix of a backup, as in -i.before.
    if (word[i] == 'i' && options.data() == sed_options.data()) return data;
  }
  return std::nullopt;
}

// True if the last word is the program of the sed or awk that the first word names. That is the
// first operand, unless an option gives the program.
bool is_program(std::span<const std::string> words, std::span<const Option> options) {
  bool has_program = false;
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i].starts_with('-')) {
      const auto value = read_option(words, i, options);
      // The task could spell further options in a word such as -n{}.
      if (i + 1 >= words.size()) return value.value_or(code) == code;
      has_program = has_program || value.value_or(data) != data;
    } else if (i + 1 < words.size()) {
      // The empty word in BSD's `sed -i '' PROGRAM` belongs to -i.
      has_program = has_program || !words[i].empty();
    }
  }
  return !has_program;
}

// True if the env that the first word names has -S, whose text can make code of any later word.
bool splits_string(std::span<const std::string> words) {
  for (std::size_t i = 1; i < words.size() && words[i].starts_with('-'); ++i) {
    if (read_option(words, i, env_options) == code) return true;
  }
  return false;
}

// Judges the last word as an argument of the program that the first word names.
std::optional<Danger> danger_from_program(std::span<const std::string> words,
                                          std::string_view placeholder) {
  const std::string_view name = program_name(words.front());
  if (is_one_of(name, {"ssh"})) {
    return Danger{
        "ssh gives its arguments to a shell",
        cat(R"(let bash quote it, as in bash -c 'ssh HOST echo "${1@Q}"' -- )", placeholder)};
  }
  if (is_one_of(name, {"env"}) && splits_string(words)) {
    return Danger{
        "env -S splits its text into a command",
        cat("leave out -S and give each word separately, as in env A=1 echo ", placeholder)};
  }
  if (is_one_of(name, {"sed", "gsed"}) && is_program(words, sed_options)) {
    return Danger{"it is the program of sed",
                  cat("let perl read it from a variable, as in env V=", placeholder,
                      R"( perl -pe 's/OLD/$ENV{"V"}/' FILE)")};
  }
  if (is_one_of(name, {"awk", "gawk", "mawk", "nawk"}) && is_program(words, awk_options)) {
    return Danger{"it is the program of awk",
                  cat("pass it in a variable, as in env V=", placeholder, " ", name,
                      R"( '{print ENVIRON["V"]}' FILE)")};
  }
  if (is_interpreter(name) && is_interpreted(words)) {
    return Danger{cat("it is code for ", name), advice_for(name, placeholder)};
  }
  return std::nullopt;
}

// Text for any program ---------------------------------------------------------------------------

bool is_folder(std::string_view path) {
  struct stat status {};
  return stat(cat(path).c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

// White space makes a word look like a command line, unless it is all in the name of a folder that
// exists, as in "my out/{}" and "--to=my out/{}".
bool has_loose_space(const CutWord& cut) {
  if (cut.after.find_first_of(white_space) != npos) return true;
  const std::size_t last_space = cut.before.find_last_of(white_space);
  if (last_space == npos) return false;
  const std::size_t slash = cut.before.find('/', last_space);
  if (slash == npos) return true;
  const std::string_view path = std::string_view(cut.before).substr(0, slash);
  const std::size_t equals = path.find('=');
  return !is_folder(path) &&
         !(equals < path.find_first_of(white_space) && is_folder(path.substr(equals + 1)));
}

}  // namespace

std::optional<Danger> danger_in(std::span<const std::string> words, const CutWord& cut) {
  if (words.size() == 1) {
    return Danger{"it is the program's name",
                  cat("to run each task, write sh -c ", cut.placeholder,
                      "; otherwise name a program and give each word separately, as in echo ",
                      cut.placeholder)};
  }
  if (words.back() == cut.placeholder) return std::nullopt;
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    if (auto danger = danger_from_program(words.subspan(i), cut.placeholder)) return danger;
  }
  const std::string advice =
      cat(R"(let a shell build the text, as in sh -c 'echo "copy of $1"' -- )", cut.placeholder);
  if (cat(cut.before, cut.after).find_first_of("'\"`$;|<>()") != npos) {
    return Danger{"it looks like code for a shell", advice};
  }
  if (has_loose_space(cut)) {
    return Danger{"it has white space outside the name of a folder that exists",
                  cat(contains(cut.before, "/") ? "make the folder first, or " : "", advice)};
  }
  return std::nullopt;
}

}  // namespace tq::jobs
