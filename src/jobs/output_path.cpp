#include "jobs/output_path.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "base/error.h"

namespace tq::jobs {
namespace {

namespace fs = std::filesystem;

// fs::create_directories makes no more than this at once.
constexpr int most_folders = 1000;

[[noreturn]] void refuse(std::string_view name, std::string_view problem) {
  throw Error(Fault::data, "the output's name, ", quote(name), ", ", problem);
}

bool leads_out(const fs::path& relative) {
  return !relative.empty() && (relative.is_absolute() || *relative.begin() == "..");
}

}  // namespace

OutputPath::OutputPath(std::string_view pattern, FieldFormat fields)
    : placeholders_(fields), rest_(placeholders_.parse(pattern)) {
  if (pattern.ends_with('/')) {
    throw Error(Fault::usage, "--output needs a file's name, as in ",
                shell_word(cat(pattern, "{}.log")));
  }
  for (const Piece& piece : rest_) {
    depends_on_task_ = depends_on_task_ || piece.placeholder;
    const std::size_t open = piece.text.find('{');
    if (piece.placeholder || piece.is_slot || piece.text.find('}', open) == std::string::npos) {
      continue;
    }
    throw Error(Fault::usage,
                "--output has braces that are no placeholder; {1} needs --fields, and {name} needs "
                "--fields json");
  }
  if (Piece& first = rest_.front(); !first.placeholder && !first.is_slot) {
    const std::size_t end = first.text.rfind('/') + 1;
    folder_ = first.text.substr(0, end);
    first.text.erase(0, end);
  }
}

fs::path OutputPath::name_for(std::string_view task, std::size_t slot) const {
  const Placeholders::Values values = placeholders_.values_for(task, slot);
  std::string rest;
  for (const Piece& piece : rest_) rest += values.of(piece).substr(0, PATH_MAX);
  if (!depends_on_task_) return folder_ / rest;
  const std::string whole = folder_.native() + rest;
  if (rest.find('\0') != std::string::npos) refuse(whole, "contains a NUL");
  // After the folder's own slash, another one changes nothing.
  if (!folder_.empty()) rest.erase(0, rest.find_first_not_of('/'));
  const fs::path inside = fs::path(rest).lexically_normal();
  const auto is_too_long = [](const fs::path& part) { return part.native().size() > NAME_MAX; };
  if (whole.size() >= PATH_MAX || std::ranges::count(whole, '/') >= most_folders ||
      std::any_of(inside.begin(), inside.end(), is_too_long)) {
    refuse(whole, "is too long");
  }
  if (leads_out(inside)) {
    refuse(whole, cat("leads outside ", quote(folder_.empty() ? "." : folder_.native())));
  }
  if (!inside.has_filename() || inside == ".") refuse(whole, "is a folder");
  check_on_disk(inside);
  return folder_ / inside;
}

// Other trouble, such as a folder that may not be read, is not the task's fault, and `open` reports
// it.
void OutputPath::check_on_disk(const fs::path& inside) const {
  const std::string whole = folder_ / inside;
  fs::path name = folder_;
  for (auto part = inside.begin(); part != inside.end();) {
    name /= *part++;
    std::error_code error;
    fs::file_status status = fs::symlink_status(name, error);
    if (error == std::errc::filename_too_long) refuse(whole, "is too long");
    if (!fs::exists(status)) return;
    if (fs::is_symlink(status)) {
      const fs::path target = fs::canonical(name, error);
      if (error || leads_out(target.lexically_relative(fs::canonical(folder_ / ".", error)))) {
        refuse(whole, cat("leads outside its folder, through the link ", quote(name.native())));
      }
      status = fs::status(target, error);
    }
    if (part != inside.end() && !fs::is_directory(status)) {
      refuse(whole, cat("needs a folder in place of the file ", quote(name.native())));
    }
    if (part == inside.end() && !fs::is_regular_file(status)) {
      refuse(whole, fs::is_directory(status) ? "is a folder" : "is no ordinary file");
    }
  }
}

os::Fd OutputPath::open(const fs::path& name) {
  // Opening a named pipe would block until it has a reader.
  constexpr int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK;
  os::Fd file(::open(name.c_str(), flags, DEFFILEMODE));
  if (file || errno != ENOENT) return file;
  std::error_code error;
  fs::create_directories(name.parent_path(), error);
  errno = error.value();
  return error ? os::Fd() : os::Fd(::open(name.c_str(), flags, DEFFILEMODE));
}

}  // namespace tq::jobs
