#include "output/stderr_tail.h"

#include <algorithm>

namespace tq::output {
namespace {

void keep_end(std::string& text) {
  text.erase(0, text.size() - std::min(text.size(), longest_reason));
}

}  // namespace

void StderrTail::append(std::string_view bytes) {
  for (const char byte : bytes) {
    if (byte == '\n') {
      (finished_lines_ += line_) += '\n';
      line_.clear();
    } else if (byte != '\r') {
      if (is_after_return_) line_.clear();
      line_ += byte;
    }
    is_after_return_ = byte == '\r';
  }
  keep_end(finished_lines_);
  keep_end(line_);
}

std::string StderrTail::take() {
  std::string text = finished_lines_ + line_;
  keep_end(text);
  *this = {};
  return text;
}

}  // namespace tq::output
