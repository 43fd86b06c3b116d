// Writes to stdout without blocking, and knows how much has been delivered. For a pipe or a Unix
// socket that means read by the reader, and for anything else it means written.
#pragma once

#include <unistd.h>

#include <string_view>

#include "base/backoff.h"
#include "os/writer.h"

namespace tq::os {

class Outlet {
 public:
  enum class State { sending, delivered, reader_gone, failed };

  Outlet();
  Outlet(const Outlet&) = delete;
  Outlet& operator=(const Outlet&) = delete;
  ~Outlet();

  [[nodiscard]] bool has_reader() const {
    return kind_ == Kind::pipe || kind_ == Kind::local_socket;
  }

  // The bytes must stay valid until end().
  void begin(std::string_view bytes);

  // Does what can be done now. State::failed leaves errno set.
  State advance(const Wait& wait);

  // Takes the unread bytes back out of a pipe, and returns how many bytes the reader has or
  // may yet get.
  std::size_t withdraw();

  // Writes the bytes up to this offset, if they fit now.
  void write_until(std::size_t offset) { write_some(offset - written_); }

  // Lets other writers use the pipe, and returns how many bytes were delivered.
  std::size_t end();

  // From now on, writes what fits without waiting for the pipe to empty.
  void hurry() { hurried_ = true; }

  [[nodiscard]] std::size_t written() const { return written_; }

  void wait_on(Wait& wait);

 private:
  enum class Kind { pipe, local_socket, socket, file };

  State advance_file(const Wait& wait);
  State advance_pipe();
  bool confirm_socket();
  State write_some(std::size_t most);

  Kind kind_ = Kind::file;  // A terminal or any other device counts as a file.
  Writer file_{STDOUT_FILENO};
  Writer::Ticket ticket_ = 0;
  Fd pipe_;  // The pipe, opened again so that it can be non-blocking for this process alone.
  std::size_t original_size_ = 0;
  std::string_view bytes_;
  std::size_t written_ = 0;
  std::size_t read_ = 0;  // How many bytes are known to have left the pipe.
  bool hurried_ = false;
  bool was_reset_ = false;
  bool locked_ = false;
  Backoff look_again_{30us, 10ms};
};

}  // namespace tq::os
