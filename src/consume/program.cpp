#include "consume/program.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "os/fd.h"
#include "os/spawn.h"

namespace tq::consume {

Program::Program(std::vector<std::string> words, Braces braces)
    : words_(std::move(words)), braces_(braces) {
  for (const std::string& word : words_) {
    if (braces == Braces::kept || !contains(word, "{}")) continue;
    if (braces == Braces::refused) {
      throw Error(
          Fault::usage,
          "a --persistent command reads its tasks from stdin; remove {}, or add --no-replace");
    }
    if (word != "{}" || &word == words_.data()) {
      throw Error(Fault::usage, "{} must be an argument by itself, or a task could run as code; ",
                  R"(write sh -c 'echo "$1"' sh {}, or add --no-replace to keep the braces in )",
                  quote(word));
    }
  }
  auto path = os::find_program(words_.front());
  if (!path) throw cannot_start();
  path_ = std::move(*path);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view variable = *entry;
    const std::string_view name = take_until(variable, '=');
    if (name != "TQ_TASK" && name != "TQ_QUEUE" && name != "TQ_ATTEMPT") {
      inherited_.push_back(*entry);
    }
  }
}

bool Program::takes_task_as_argument() const {
  return braces_ == Braces::replaced && std::ranges::find(words_, "{}") != words_.end();
}

std::vector<const char*> Program::arguments(const char* task) const {
  std::vector<const char*> list;
  for (const std::string& word : words_) {
    list.push_back(braces_ == Braces::replaced && word == "{}" ? task : word.c_str());
  }
  list.push_back(nullptr);
  return list;
}

std::vector<const char*> Program::environment(std::span<const std::string> additions) const {
  std::vector<const char*> list = inherited_;
  for (const std::string& variable : additions) list.push_back(variable.c_str());
  list.push_back(nullptr);
  return list;
}

Error Program::cannot_start() const {
  const std::string& name = words_.front();
  const int error = errno;
  const std::string cause = os::last_error();
  std::string_view advice = "check the limits on processes and open files";
  if (error == EACCES) advice = "it must be a file made executable with chmod +x";
  if (error == ENOEXEC) {
    advice = "a script needs a first line such as #!/bin/sh, with no byte-order mark";
  }
  if (error == ENOENT) {
    advice = "check the name and $PATH, or write ./NAME for a file here";
    if (contains(name, " ")) {
      advice = "there is no shell, so give each word separately, or use sh -c '...'";
    }
    if (!path_.empty() && access(path_.c_str(), F_OK) == 0) {
      advice = "check its #! line, and that the line does not end in CRLF";
    }
  }
  return Error(Fault::usage, "cannot run ", quote(name), ": ", cause, "; ", advice);
}

}  // namespace tq::consume
