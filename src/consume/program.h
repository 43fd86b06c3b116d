// The user's command, checked before any task is taken. A task only ever becomes a whole argument
// or a variable's value, so nothing can read it as code.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace tq::consume {

enum class Braces { replaced, kept, refused };

class Program {
 public:
  // Throws Fault::usage.
  Program(std::vector<std::string> words, Braces braces);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool takes_task_as_argument() const;

  // Null-terminated lists that point into the program and into what is passed.
  [[nodiscard]] std::vector<const char*> arguments(const char* task = nullptr) const;
  [[nodiscard]] std::vector<const char*> environment(
      std::span<const std::string> additions = {}) const;

  // The error for a start that failed with the current errno.
  [[nodiscard]] Error cannot_start() const;

 private:
  std::vector<std::string> words_;
  Braces braces_;
  std::string path_;
  std::vector<const char*> inherited_;
};

}  // namespace tq::consume
