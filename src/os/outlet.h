// Writes to stdout without blocking, and knows how much has been delivered. For a pipe that
// means read by the reader; for anything else, written.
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

  [[nodiscard]] bool is_pipe() const { return kind_ == Kind::pipe; }

  // The bytes must stay valid until end().
  void begin(std::string_view bytes);

  // Does what can be done now. State::failed leaves errno set.
  State advance(const Wait& wait);

  // Lets other writers use the pipe, and returns how many bytes were delivered.
  std::size_t end();

  // From now on, what fits into the pipe counts as delivered once it is written.
  void stop_waiting_for_reader() { waits_for_reader_ = false; }

  [[nodiscard]] std::size_t written() const { return written_; }

  void wait_on(Wait& wait);

 private:
  enum class Kind { pipe, socket, other };

  State advance_pipe();
  State write_some(std::size_t most);

  Kind kind_ = Kind::other;
  int original_size_ = 0;
  std::string_view bytes_;
  std::size_t written_ = 0;
  std::size_t read_ = 0;  // Known to have left the pipe.
  bool waits_for_reader_ = true;
  bool locked_ = false;
  Backoff look_again_{30us, 10ms};
};

}  // namespace tq::os
