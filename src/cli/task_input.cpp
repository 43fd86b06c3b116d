#include "cli/task_input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.h"

namespace tq::cli {
namespace {

// Opening a named pipe would block until it has a writer, and no signal could end that wait.
os::Fd open_task_file(const std::string& path) {
  os::Fd file(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw Error(Fault::data, "cannot read ", quote(path), ": ", os::last_error());
  return file;
}

// This does not open the file, which would disturb a named pipe.
void check_task_file(const std::string& path) {
  struct stat status {};
  const bool readable = path == "-"
                            ? fstat(STDIN_FILENO, &status) == 0
                            : stat(path.c_str(), &status) == 0 && access(path.c_str(), R_OK) == 0;
  if (!readable) throw Error(Fault::data, "cannot read ", quote(path), ": ", os::last_error());
  if (S_ISDIR(status.st_mode)) {
    throw Error(Fault::data, quote(path), " is a folder; name each file with its own --file");
  }
  if (std::cmp_greater(status.st_size, largest_task)) refuse_as_too_large(quote(path));
}

bool is_regular_file(const std::string& path) {
  struct stat status {};
  return (path == "-" ? fstat(STDIN_FILENO, &status) : stat(path.c_str(), &status)) == 0 &&
         S_ISREG(status.st_mode);
}

}  // namespace

void TaskInput::declare(Grammar& grammar) {
  grammar.heading("Where the tasks come from");
  grammar.choice("-0,--null", framing_, Framing::null, "Read NUL-separated tasks, byte for byte");
  grammar
      .value(
          "--file", "FILE", [this](std::string_view path) { files_.emplace_back(path); },
          "One whole file, or - for stdin; may be repeated")
      .repeatable = true;
}

void TaskInput::declare_json(Grammar& grammar) {
  grammar.choice("--json", framing_, Framing::json, "Read the records that pop --json writes");
}

void TaskInput::check(const Grammar& grammar, std::span<const std::string_view> arguments) {
  arguments_.assign(arguments.begin(), arguments.end());
  const std::string_view framing = framing_ == Framing::json ? "--json" : "--null";
  grammar.at_most_one_of({framing, "--file"});
  if (!arguments.empty()) {
    grammar.refuse({framing, "--file"}, "cannot be used with tasks as arguments; leave one out");
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].empty()) {
      throw Error(Fault::usage, "task ", i + 1,
                  " is empty; is a variable unset? Nothing was pushed");
    }
  }
  if (std::count(files_.begin(), files_.end(), "-") > 1) {
    throw Error(Fault::usage, "--file - can be read only once");
  }
  for (const std::string& path : files_) check_task_file(path);
}

bool TaskInput::can_be_read_again() const {
  if (!arguments_.empty()) return true;
  return files_.empty() ? is_regular_file("-") : std::ranges::all_of(files_, is_regular_file);
}

std::optional<int> TaskInput::descriptor() {
  if (!arguments_.empty()) return std::nullopt;
  if (!splitter_) {
    if (!files_.empty()) file_ = open_task_file(files_[next_source_]);
    splitter_.emplace(files_.empty() ? framing_ : Framing::raw);
    ++next_source_;
    is_typed_ = isatty(file_ ? file_.get() : STDIN_FILENO) == 1;
    if (is_typed_) say("reading from the terminal; end with Ctrl-D");
  }
  return file_ ? file_.get() : STDIN_FILENO;
}

void TaskInput::read(const Accept& accept) {
  const std::optional<int> fd = descriptor();
  if (!fd) {
    next_source_ = sources();
    for (std::size_t i = 0; i < arguments_.size(); ++i) accept(arguments_[i], i + 1);
    return;
  }
  const std::span<char> space = splitter_->space();
  const ssize_t bytes = ::read(*fd, space.data(), space.size());
  if (bytes < 0 && errno != EAGAIN) {
    throw Error(Fault::data, "cannot read the input: ", os::last_error());
  }
  if (bytes > 0) splitter_->filled(static_cast<std::size_t>(bytes));
  if (bytes == 0) splitter_->end_input();
  while (const auto task = splitter_->next()) {
    accept(*task, files_.empty() ? splitter_->position() : next_source_);
  }
  if (splitter_->finished()) splitter_.reset();
}

std::string_view TaskInput::unit() const {
  if (!arguments_.empty()) return "argument";
  if (!files_.empty()) return "file";
  return framing_ == Framing::null ? "record" : "line";
}

}  // namespace tq::cli
