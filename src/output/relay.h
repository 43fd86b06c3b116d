// Carries one output stream of a command, through a pipe, to tq's stream of the same kind or
// to a file.
#pragma once

#include "output/console.h"
#include "output/stderr_tail.h"

namespace tq::output {

// What is kept together, so that the output of other jobs cannot get in between.
enum class Buffering { nothing, line, task };

class Relay {
 public:
  // With a tag, each line starts with it. A relay that is used for one task only closes its end of
  // the pipe when the command has started, and so sees when the last writer has gone.
  Relay(Console& console, Stream stream, Buffering buffering, std::optional<std::string> tag = {});

  // Call this before anything is read. Several relays may share the file.
  void write_to(const std::shared_ptr<os::Fd>& file);

  [[nodiscard]] int command_end() const { return pipe_.writer.get(); }
  void close_command_end() { pipe_.writer = {}; }

  void wait_on(os::Wait& wait) const;

  // These throw Fault::data if a temporary file cannot be written.
  bool advance(const os::Wait& wait);  // Returns true if it has read anything.
  void drain();                        // Reads all that the command has written so far.
  void finish();  // Drains, and passes on what was kept back. Later output goes line by line.

  // Drains, and returns what was kept back instead of passing it on.
  os::Spool take_kept();

  [[nodiscard]] bool is_written() const { return writer().is_done(ticket_); }
  [[nodiscard]] int error() const { return writer().error(ticket_); }  // An errno, or 0.
  [[nodiscard]] bool has_file() const { return file_.has_value(); }
  [[nodiscard]] bool is_closed() const { return !pipe_.reader; }

  // Returns the end of a stderr stream, and starts to collect anew for the next task.
  std::string take_tail() { return tail_.take(); }

 private:
  [[nodiscard]] const os::Writer& writer() const {
    return file_ ? *file_ : console_.writer(stream_);
  }
  std::size_t read_once();
  void accept(std::string_view bytes);
  void pass_on();

  Console& console_;
  Stream stream_;
  std::optional<os::Writer> file_;
  Buffering buffering_;
  std::optional<std::string> tag_;
  os::Pipe pipe_ = os::Pipe::open();
  os::Spool kept_;
  bool is_in_line_ = false;
  os::Writer::Ticket ticket_ = 0;
  StderrTail tail_;
};

}  // namespace tq::output
