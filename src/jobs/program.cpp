#include "jobs/program.h"

#include <unistd.h>

#include <cerrno>

#include "os/fd.h"
#include "os/spawn.h"

namespace tq::jobs {

std::vector<const char*> pointers_to(std::span<const std::string> strings) {
  std::vector<const char*> list;
  for (const std::string& string : strings) list.push_back(string.c_str());
  list.push_back(nullptr);
  return list;
}

Program::Program(const std::vector<std::string>& words, Braces braces, FieldFormat fields)
    : name_(words.front()), arguments_(words, braces, fields) {
  auto path = os::find_program(name_);
  if (!path) throw cannot_start();
  path_ = std::move(*path);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view variable = *entry;
    const std::string_view name = take_until(variable, '=');
    if (name != "TQ_TASK" && name != "TQ_QUEUE" && name != "TQ_ATTEMPT" && name != "TQ_SLOT") {
      inherited_.push_back(*entry);
    }
  }
}

std::vector<const char*> Program::environment(std::span<const std::string> additions) const {
  std::vector<const char*> list = pointers_to(additions);
  list.insert(list.begin(), inherited_.begin(), inherited_.end());
  return list;
}

Error Program::cannot_start() const {
  const int error = errno;
  const std::string cause = os::last_error();
  std::string_view advice = "check the limits on processes and open files";
  if (error == EACCES) advice = "it must be a file made executable with chmod +x";
  if (error == ENOEXEC) {
    advice = "a script needs a first line such as #!/bin/sh, with no byte-order mark";
  }
  if (error == ENOENT) {
    advice = "check the name and $PATH, or write ./NAME for a file here";
    if (contains(name_, " ")) {
      advice = "there is no shell, so give each word separately, or use sh -c '...'";
    }
    if (!path_.empty() && access(path_.c_str(), F_OK) == 0) {
      advice = "check its #! line, and that the line does not end in CRLF";
    }
  }
  return Error(Fault::usage, "cannot run ", quote(name_), ": ", cause, "; ", advice);
}

}  // namespace tq::jobs
