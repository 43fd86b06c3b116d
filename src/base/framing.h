// How tasks are told apart in a stream of bytes, and how one is written into such a stream.
// One task is never written so that it reads as two.
#pragma once

#include <string>
#include <string_view>

namespace tq {

enum class Framing { lines, null, json, raw };

struct Format {
  Framing framing = Framing::lines;
  bool with_queue = false;
  bool alone = false;     // At most one task is written, so it may contain the separator.
  bool terminal = false;  // Control characters are escaped.
};

// Writes the tasks of one queue.
class Framer {
 public:
  Framer(const Format& format, std::string_view queue);

  // False, with nothing appended, if the task contains the separator. `json_fields` is empty, or
  // further fields with a comma before each.
  [[nodiscard]] bool append(std::string& out, std::string_view task,
                            std::string_view json_fields = {}) const;

  // Explains why append refused a task, and which option would print it.
  [[nodiscard]] std::string_view refusal() const;

 private:
  Format format_;
  std::string prefix_;
  std::string_view separator_;
};

}  // namespace tq
