// Writes to stdout without blocking, and knows how much has been delivered. For a pipe or a Unix
// socket that means read by the reader; for anything else, written.
#pragma once

#include <string_view>

#include "base/backoff.h"
#include "os/wait.h"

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

  // Lets other writers use the pipe, and returns how many bytes were delivered.
  std::size_t end();

  // From now on, writes what fits without waiting for the pipe to empty.
  void hurry() { hurried_ = true; }

  [[nodiscard]] std::size_t written() const { return written_; }

  void wait_on(Wait& wait);

 private:
  enum class Kind { pipe, local_socket, socket, other };

  State advance_pipe();
  bool confirm_socket();
  State write_some(std::size_t most);

  Kind kind_ = Kind::other;
  std::size_t original_size_ = 0;
  std::string_view bytes_;
  std::size_t written_ = 0;
  std::size_t read_ = 0;  // Known to have left the pipe.
  bool hurried_ = false;
  bool was_reset_ = false;
  bool locked_ = false;
  Backoff look_again_{30us, 10ms};
};

}  // namespace tq::os
