#include "base/splitter.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/error.h"
#include "base/json_record.h"

namespace tq {
namespace {

constexpr std::size_t read_size = std::size_t{128} << 10U;
constexpr std::size_t largest_json_record = 2 * largest_task;

std::string_view trimmed(std::string_view line) {
  const auto is_blank = [](char byte) { return byte == ' ' || byte == '\t'; };
  while (!line.empty() && is_blank(line.front())) line.remove_prefix(1);
  while (!line.empty() && is_blank(line.back())) line.remove_suffix(1);
  return line;
}

std::string describe(Framing framing, std::uint64_t position) {
  if (framing == Framing::raw) return "the input";
  return cat(framing == Framing::null ? "record " : "line ", position);
}

}  // namespace

void refuse_as_too_large(std::string_view what) {
  throw Error(Fault::data, what,
              " is over the limit of 512 MiB a task; store it elsewhere and push its name");
}

std::span<char> Splitter::space() {
  if (start_ > 0) {
    std::memmove(buffer_.get(), buffer_.get() + start_, end_ - start_);
    end_ -= start_;
    start_ = 0;
  }
  if (capacity_ < end_ + read_size) {
    capacity_ = end_ + end_ / 4 + 2 * read_size;
    buffer_.reset(static_cast<char*>(std::realloc(buffer_.release(), capacity_)));
    if (!buffer_) throw std::bad_alloc();
  }
  return {buffer_.get() + end_, read_size};
}

std::optional<std::string_view> Splitter::next() {
  while (auto task = next_record()) {
    if (framing_ == Framing::lines || framing_ == Framing::json) task = task_in_line(*task);
    if (!task) continue;
    if (task->size() > largest_task) refuse_as_too_large(describe(framing_, position_));
    gave_task_ = true;
    return task;
  }
  return std::nullopt;
}

std::optional<std::string_view> Splitter::next_record() {
  if (finished_) return std::nullopt;
  const std::string_view unread(buffer_.get() + start_, end_ - start_);
  const std::size_t separator =
      framing_ == Framing::raw ? std::string_view::npos
                               : unread.find(framing_ == Framing::null ? '\0' : '\n', searched_);
  const std::string_view record = unread.substr(0, separator);
  check(record, searched_);
  if (separator == std::string_view::npos) {
    searched_ = record.size();
    finished_ = ended_;
    if (!ended_ || (record.empty() && framing_ != Framing::raw)) return std::nullopt;
  }
  start_ += record.size() + 1;
  searched_ = 0;
  ++position_;
  return record;
}

// This runs on unfinished records too, so that endless or binary input is refused early.
void Splitter::check(std::string_view record, std::size_t unchecked_from) const {
  constexpr std::size_t mark_and_return = byte_order_mark.size() + 1;
  if (record.size() >
      (framing_ == Framing::json ? largest_json_record : largest_task) + mark_and_return) {
    refuse_as_too_large(describe(framing_, position_ + 1));
  }
  if (framing_ == Framing::null || framing_ == Framing::raw) return;
  if (position_ == 0 && (record.starts_with("\xFF\xFE") || record.starts_with("\xFE\xFF"))) {
    throw Error(Fault::data, "the input is UTF-16; convert it with iconv -f UTF-16 -t UTF-8");
  }
  if (record.find('\0', unchecked_from) != std::string_view::npos) {
    throw Error(Fault::data, "line ", position_ + 1,
                " contains a NUL; use -0 for NUL-separated tasks, --file - for one binary task,"
                " or iconv -f UTF-16 -t UTF-8 for UTF-16");
  }
}

std::optional<std::string_view> Splitter::task_in_line(std::string_view line) {
  if (position_ == 1 && line.starts_with(byte_order_mark)) {
    line.remove_prefix(byte_order_mark.size());
  }
  if (line.ends_with('\r')) line.remove_suffix(1);
  const std::string_view content = trimmed(line);
  if (content.empty()) return std::nullopt;
  if (position_ == 1 && finished_ && contains(line, "\r")) {
    throw Error(Fault::data,
                R"(the input has CRs and no LF; if they end its lines, use tr '\r' '\n', )",
                "and if not, --file -");
  }
  if (framing_ == Framing::json) {
    try {
      return parse_json_record(line, unescaped_);
    } catch (const Error& error) {
      throw Error(Fault::data, "line ", position_, ": ", error.what());
    }
  }
  if (gave_task_) return line;
  if (content == "{") {
    throw Error(Fault::data, "the input starts with a lone '{', like JSON spread over lines; ",
                "use --file - for one task, or jq -c . for one a line");
  }
  if (content == "[" || (content.starts_with('[') && is_line_of_array(content))) {
    throw Error(Fault::data, "the input starts like a JSON array spread over lines; ",
                "use --file - for one task, or ", how_to_split_array);
  }
  return line;
}

}  // namespace tq
