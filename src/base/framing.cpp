#include "base/framing.h"

#include "base/json_record.h"
#include "base/text.h"

namespace tq {

Framer::Framer(const Format& format, std::string_view queue) : format_(format) {
  if (format.framing == Framing::json) {
    prefix_ = '{';
    append_json_field(prefix_, "queue", queue);
    prefix_ += ',';
    return;
  }
  if (format.with_queue) prefix_ = cat(printable(queue), "\t");
  if (format.framing == Framing::lines) separator_ = "\n";
  if (format.framing == Framing::null) separator_ = {"\0", 1};
}

bool Framer::append(std::string& out, std::string_view task, std::string_view json_fields) const {
  if (!format_.alone && !separator_.empty() && task.find(separator_[0]) != std::string_view::npos) {
    return false;
  }
  if (!prefix_.empty()) out += prefix_;
  if (format_.framing == Framing::json) {
    append_json_field(out, "task", task);
    out += json_fields;
    out += "}\n";
    return true;
  }
  if (format_.terminal) {
    out += printable(task);
  } else {
    out += task;
  }
  if (!separator_.empty()) out += separator_[0];
  return true;
}

std::string_view Framer::refusal() const {
  return format_.framing == Framing::lines
             ? "contains a newline and would read as two; use -0 or --json"
             : "contains a NUL and would read as two with -0; use --json";
}

}  // namespace tq
