// Decides where in a command a task would be read as code. It knows the commonest accidents, and
// cannot know every program that interprets its arguments.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace tq::jobs {

// A word of the command, cut at its first placeholder.
struct CutWord {
  std::string before;
  std::string placeholder;
  std::string after;  // Later placeholders are left out.
};

struct Danger {
  std::string cause;
  std::string advice;  // It ends with a command that is allowed.
};

// Judges the last of the words, which `cut` describes. The others are the words that precede it.
std::optional<Danger> danger_in(std::span<const std::string> words, const CutWord& cut);

}  // namespace tq::jobs
