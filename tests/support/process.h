// Real processes for tests. Each is stopped by its pid when its owner goes.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/duration.h"
#include "base/text.h"

namespace tq::test {

using Path = std::filesystem::path;
using Words = std::vector<std::string>;

// Long enough for a loaded machine; only a failing test waits it out.
inline constexpr Duration patience = 90s;

bool eventually(const std::function<bool()>& condition, Duration limit = patience);

std::string read_file(const Path& path);
void write_file(const Path& path, std::string_view content);
Words lines_of(std::string_view text);
std::size_t occurrences(std::string_view text, std::string_view part);

// "1\n2\n3\n"
std::string sequence(int first, int last);

// Whether the process is there, perhaps as a zombie.
bool exists(pid_t pid, bool zombies_count = true);

class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const Path& path() const { return path_; }

 private:
  Path path_;
};

struct Result {
  int status;  // 128 plus the signal, if one killed it.
  std::string out;
  std::string err;
};

class Process {
 public:
  // Output goes to files that start with `log`.
  Process(const Words& command, const Words& environment, Path log);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] std::string out() const { return read_file(log_.string() + ".out"); }
  [[nodiscard]] std::string err() const { return read_file(log_.string() + ".err"); }

  bool is_running();
  void signal(int number);
  Result wait(Duration limit = patience);
  Result stop(int number);

 private:
  Path log_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace tq::test
