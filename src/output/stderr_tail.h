// The end of a command's stderr, which becomes part of a failure's reason. A line that is redrawn
// after a carriage return counts once, in its last form, so a progress bar cannot push an error
// out.
#pragma once

#include <string>
#include <string_view>

namespace tq::output {

// The most of a command's stderr, or of a worker's answer, that is kept as a failure's reason.
inline constexpr std::size_t longest_reason = 1024;

class StderrTail {
 public:
  void append(std::string_view bytes);

  // Returns what has been kept, and starts anew.
  std::string take();

 private:
  std::string finished_lines_;
  std::string line_;
  // Only the byte after a carriage return tells whether the line is redrawn or ends with CRLF.
  bool is_after_return_ = false;
};

}  // namespace tq::output
