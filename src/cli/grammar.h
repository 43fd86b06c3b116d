// A subcommand's options as data, from which parsing, --help and completion all work.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/duration.h"

namespace tq::cli {

struct Option {
  std::string_view names;        // "-n,--count"
  std::string_view placeholder;  // Empty for a flag.
  std::string_view help;
  std::function<void(std::string_view)> apply;
  std::string_view heading;  // The group that --help lists it in.
  std::vector<std::string_view> choices{};
  bool repeatable = false;  // Its values add up. Any other option is refused if they differ.
  bool given = false;
  bool is_rare = false;  // --help only names it.

  [[nodiscard]] std::string_view long_name() const { return names.substr(names.find("--")); }
  [[nodiscard]] bool is_named(std::string_view word) const;
};

// What is not an option, byte for byte.
struct Operands {
  std::vector<std::string_view> words;
  std::optional<std::vector<std::string_view>> after_dashes;

  [[nodiscard]] std::vector<std::string_view> all() const;
};

class Grammar {
 public:
  using Names = std::initializer_list<std::string_view>;

  // Starts a group of options in --help.
  void heading(std::string_view title) { heading_ = title; }

  // The options after this are only named in --help.
  void begin_rare_options() { are_rare_ = true; }

  // `apply` throws Fault::usage, saying what the value should be.
  Option& value(std::string_view names, std::string_view placeholder,
                std::function<void(std::string_view)> apply, std::string_view help);

  void flag(std::string_view names, bool& target, std::string_view help) {
    choice(names, target, true, help);
  }

  template <typename T>
  void choice(std::string_view names, T& target, T chosen, std::string_view help) {
    value(
        names, {}, [&target, chosen](std::string_view /*none*/) { target = chosen; }, help);
  }

  template <typename T>
  void number(std::string_view names, T& target, std::uint64_t least, std::string_view help,
              std::uint64_t most = largest_number) {
    value(
        names, "N",
        [&target, least, most](std::string_view text) {
          target = static_cast<T>(to_number(text, least, most));
        },
        help);
  }

  template <typename T>
  void duration(std::string_view names, T& target, std::string_view help, Duration least = {}) {
    value(
        names, "DURATION",
        [&target, least](std::string_view text) { target = to_duration(text, least); }, help);
  }

  // For a limit of which 0 means none.
  void timeout(std::string_view names, std::optional<Duration>& target, std::string_view help);

  // Refuses an empty value, which is usually an unset variable.
  void text(std::string_view names, std::string_view placeholder, std::string& target,
            std::string_view help);

  // Throws Fault::usage. `subcommand` is only for messages.
  Operands parse(std::span<const std::string_view> words, std::string_view subcommand);

  // Checks for after parsing, by long name.
  [[nodiscard]] bool given(std::string_view name) const;
  void at_most_one_of(Names names) const;
  void refuse(Names names, std::string_view because) const;

  [[nodiscard]] const std::deque<Option>& options() const { return options_; }
  [[nodiscard]] const Option* find(std::string_view word) const;

  static constexpr std::uint64_t largest_number = 1'000'000'000'000'000;
  static std::uint64_t to_number(std::string_view text, std::uint64_t least, std::uint64_t most);
  static Duration to_duration(std::string_view text, Duration least);

 private:
  [[noreturn]] void refuse_unknown(std::string_view word, std::string_view subcommand) const;

  std::string_view heading_ = "Options";
  bool are_rare_ = false;
  std::deque<Option> options_;
  std::vector<std::string> kept_;  // What parsed operands point into.
};

// Quotes a word of the command line, unless it could hold a password.
std::string show_word(std::string_view word);

}  // namespace tq::cli
