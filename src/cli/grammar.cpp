#include "cli/grammar.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/error.h"

namespace tq::cli {
namespace {

// CLI11 rewrites words such as [a,b] and ++ and skips an empty value. So it sees each word that is
// not an option, and each value after =, behind this mark.
constexpr char mark = '\x01';

bool looks_like_option(std::string_view word) { return word.size() > 1 && word.starts_with('-'); }

std::string marked(std::string_view word) {
  std::string text(word);
  if (!looks_like_option(word)) return mark + text;
  if (word.starts_with("--") && contains(word, "=")) text.insert(text.find('=') + 1, 1, mark);
  return text;
}

std::string_view unmarked(std::string_view word) {
  return word.substr(word.starts_with(mark) ? 1 : 0);
}

void apply(Option& option, const CLI::Option& parsed) {
  for (std::string value : parsed.results()) {
    try {
      if (!option.repeatable && unmarked(value) != unmarked(parsed.results().front())) {
        throw Error(Fault::usage, "was given twice, and takes only one value");
      }
      if (option.placeholder.empty() && value.starts_with(mark)) {
        throw Error(Fault::usage, "takes no value");
      }
      // CLI11 takes even a word like --a=b as the value of the option before it.
      if (value.starts_with("--") && contains(value, "=")) value.erase(value.find('=') + 1, 1);
      option.apply(unmarked(value));
    } catch (const Error& error) {
      throw Error(Fault::usage, option.long_name(), " ", error.what());
    }
    option.given = true;
  }
}

}  // namespace

bool Option::is_named(std::string_view word) const {
  return word == long_name() || word == names.substr(0, names.find(','));
}

std::vector<std::string_view> Operands::all() const {
  std::vector<std::string_view> both = words;
  if (after_dashes) both.insert(both.end(), after_dashes->begin(), after_dashes->end());
  return both;
}

Option& Grammar::value(std::string_view names, std::string_view placeholder,
                       std::function<void(std::string_view)> apply, std::string_view help) {
  options_.push_back({names, placeholder, help, std::move(apply), heading_});
  options_.back().is_rare = are_rare_;
  return options_.back();
}

void Grammar::timeout(std::string_view names, std::optional<Duration>& target,
                      std::string_view help) {
  value(
      names, "DURATION",
      [&target](std::string_view text) {
        target = to_duration(text, {});
        if (target == 0s) target.reset();
      },
      help);
}

void Grammar::text(std::string_view names, std::string_view placeholder, std::string& target,
                   std::string_view help) {
  value(
      names, placeholder,
      [&target](std::string_view text) {
        if (text.empty()) throw Error(Fault::usage, "is empty; is a variable unset?");
        target = text;
      },
      help);
}

Operands Grammar::parse(std::span<const std::string_view> words, std::string_view subcommand) {
  const auto dashes = std::ranges::find(words, "--");
  Operands operands{{words.begin(), dashes}, {}};
  if (dashes != words.end()) operands.after_dashes.emplace(dashes + 1, words.end());
  if (std::ranges::none_of(operands.words, looks_like_option)) return operands;

  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  std::vector<std::pair<Option*, const CLI::Option*>> declared;
  for (Option& option : options_) {
    const std::string names(option.names);
    declared.emplace_back(
        &option,
        (option.placeholder.empty() ? app.add_flag(names) : app.add_option(names))->take_all());
  }
  std::vector<std::string> last_first;
  for (auto word = operands.words.rbegin(); word != operands.words.rend(); ++word) {
    last_first.push_back(marked(*word));
  }
  try {
    app.parse(last_first);
  } catch (const CLI::ParseError&) {
    throw Error(Fault::usage, show_word(operands.words.back()), " needs a value; see tq ",
                subcommand, subcommand.empty() ? "" : " ", "--help");
  }
  kept_ = app.remaining();
  operands.words.clear();
  for (const std::string& word : kept_) {
    if (!word.starts_with(mark)) refuse_unknown(word, subcommand);
    operands.words.push_back(unmarked(word));
  }
  for (const auto& [option, parsed] : declared) apply(*option, *parsed);
  return operands;
}

void Grammar::refuse_unknown(std::string_view word, std::string_view subcommand) const {
  // What follows the name may be a password that was meant for another program's option.
  const std::size_t name_end = word.find_first_not_of("-abcdefghijklmnopqrstuvwxyz");
  const std::string_view name = word.substr(0, word.starts_with("--") ? name_end : 2);
  const Error unknown(Fault::usage, "unknown option ", quote(cat(name, name == word ? "" : "...")));
  std::vector<std::string_view> known;
  known.reserve(options_.size());
  for (const Option& option : options_) known.push_back(option.long_name());
  if (const std::string advice = did_you_mean(name, known); !advice.empty()) {
    throw unknown.with(advice);
  }
  if (subcommand.empty()) throw unknown.with("; see tq --help, or put it after the subcommand");
  throw unknown.with(
      "; see tq ", subcommand, " --help",
      subcommand == "push" ? ", or put -- before a task that starts with a dash" : "",
      subcommand == "watch" ? ", or put -- before the command" : "");
}

bool Grammar::given(std::string_view name) const {
  const Option* option = find(name);
  return option != nullptr && option->given;
}

void Grammar::at_most_one_of(Names names) const {
  std::string_view first;
  for (const std::string_view name : names) {
    if (!given(name)) continue;
    if (!first.empty()) {
      throw Error(Fault::usage, first, " and ", name, " cannot be used together; choose one");
    }
    first = name;
  }
}

void Grammar::refuse(Names names, std::string_view because) const {
  for (const std::string_view name : names) {
    if (given(name)) throw Error(Fault::usage, name, " ", because);
  }
}

const Option* Grammar::find(std::string_view word) const {
  const auto option =
      std::ranges::find_if(options_, [&](const Option& each) { return each.is_named(word); });
  return option == options_.end() ? nullptr : &*option;
}

std::uint64_t Grammar::to_number(std::string_view text, std::uint64_t least, std::uint64_t most) {
  const auto number = parse_decimal(text);
  if (number && *number >= least && *number <= most) return *number;
  const bool names_most = most < largest_number || (number && *number > most);
  throw Error(Fault::usage, "needs a whole number from ", least,
              names_most ? cat(" to ", most) : " up", ", not ", show_word(text));
}

Duration Grammar::to_duration(std::string_view text, Duration least) {
  const auto duration = parse_duration(text);
  if (!duration) {
    throw Error(Fault::usage,
                "needs a duration such as 250ms, 1.5s, 10m or 1h30m, up to 36500d, not ",
                show_word(text));
  }
  if (*duration < least) throw Error(Fault::usage, "must be at least ", format_duration(least));
  return *duration;
}

std::string show_word(std::string_view word) {
  return contains(word, "@") && contains(word, ":") ? "(a URL, not shown)" : quote(word);
}

}  // namespace tq::cli
