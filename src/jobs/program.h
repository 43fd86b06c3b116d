// The user's command, which is checked before any task is taken.
#pragma once

#include <span>

#include "jobs/arguments.h"

namespace tq::jobs {

// A null-terminated list that points into the strings.
std::vector<const char*> pointers_to(std::span<const std::string> strings);

class Program {
 public:
  // Throws Fault::usage.
  Program(const std::vector<std::string>& words, Braces braces, FieldFormat fields);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const Arguments& arguments() const { return arguments_; }

  // tq's own environment and the additions, as a null-terminated list that points into them.
  [[nodiscard]] std::vector<const char*> environment(std::span<const std::string> additions) const;

  // The error for a start that failed with the current errno.
  [[nodiscard]] Error cannot_start() const;

 private:
  std::string name_;
  Arguments arguments_;
  std::string path_;
  std::vector<const char*> inherited_;
};

}  // namespace tq::jobs
