// A consumer's stdout and stderr. Nothing here blocks: what cannot be written yet waits in a
// buffer, and while that is large, the consumer takes no new task.
#pragma once

#include <unistd.h>

#include "os/writer.h"

namespace tq::output {

enum class Stream { out, err };

inline constexpr std::uint64_t most_unwritten_bytes = std::uint64_t{1} << 20U;

class Console {
 public:
  Console();

  os::Writer::Ticket write(Stream stream, os::Spool piece);
  [[nodiscard]] const os::Writer& writer(Stream stream) const {
    return stream == Stream::out || is_shared_ ? out_ : err_;
  }

  // Writes "tq: MESSAGE" to stderr.
  void say(std::string_view message);

  // Keeps this line on the terminal, below all other output. An empty one removes it.
  void show_status(std::string line);

  // Moves below that line without erasing it, because a command may have put a question there.
  void leave_status();

  // True if the line has been left, and so nothing more of it will appear.
  [[nodiscard]] bool has_left_status() const {
    return status_.empty() && writer(Stream::err).is_done(status_left_);
  }

  // Stops writing to stderr, for a process that has let go of it.
  void detach() { is_detached_ = true; }

  [[nodiscard]] bool is_congested() const;
  [[nodiscard]] bool is_idle() const { return is_detached_ || (out_.is_idle() && err_.is_idle()); }

  void wait_on(os::Wait& wait) const;
  void advance(const os::Wait& wait);

 private:
  os::Writer& writer_for(Stream stream) {
    return stream == Stream::out || is_shared_ ? out_ : err_;
  }

  os::Writer out_{STDOUT_FILENO};
  os::Writer err_{STDERR_FILENO};
  bool is_shared_;  // Both streams lead to one place, so one writer keeps their lines apart.
  std::string status_;
  os::Writer::Ticket status_left_ = 0;
  bool is_in_line_ = false;  // The last byte on stderr's side was not a newline.
  bool is_detached_ = false;
};

}  // namespace tq::output
