#include "output/console.h"

#include "base/text.h"

namespace tq::output {

Console::Console() : is_shared_(os::is_same_file(STDOUT_FILENO, STDERR_FILENO)) {}

os::Writer::Ticket Console::write(Stream stream, os::Spool piece) {
  os::Writer& writer = writer_for(stream);
  if (piece.size() == 0 || &writer != &writer_for(Stream::err)) {
    return writer.write(std::move(piece));
  }
  const bool was_in_line = std::exchange(is_in_line_, !piece.in_memory().ends_with('\n'));
  if (!status_.empty() && !was_in_line) writer.write(clear_line);
  const os::Writer::Ticket ticket = writer.write(std::move(piece));
  if (!status_.empty() && !is_in_line_) writer.write(status_);
  return ticket;
}

void Console::say(std::string_view message) {
  if (!is_detached_) write(Stream::err, os::Spool::of(message_line(message)));
}

void Console::show_status(std::string line) {
  if (line.empty() && status_.empty()) return;
  status_ = std::move(line);
  writer_for(Stream::err)
      .write(cat(std::exchange(is_in_line_, false) ? "\n" : "", clear_line, status_));
}

void Console::leave_status() {
  if (std::exchange(status_, {}).empty() || is_in_line_) return;
  status_left_ = writer_for(Stream::err).write("\n");
}

bool Console::is_congested() const {
  return out_.unwritten_bytes() + err_.unwritten_bytes() > most_unwritten_bytes;
}

void Console::wait_on(os::Wait& wait) const {
  out_.wait_on(wait);
  err_.wait_on(wait);
}

void Console::advance(const os::Wait& wait) {
  out_.advance(wait);
  err_.advance(wait);
}

}  // namespace tq::output
