// One running command: passes its stderr on and keeps the end of it, stops it in stages, and says
// how it ended. Once stopped, it has ended only when its whole group has.
#pragma once

#include <optional>
#include <string>

#include "os/children.h"

namespace tq::consume {

inline constexpr std::size_t longest_reason = 1024;

struct Ending {
  std::optional<int> exit_code;  // Nothing if a signal killed it.
  std::string summary;           // "exit status 3"
  std::string last_words;        // From its stderr.
  bool terminated = false;       // It looks to have been told to stop, by anyone.

  // The reason to keep with a failed task.
  [[nodiscard]] std::string reason(std::string_view headline) const;
};

class Process {
 public:
  Process(os::Children& children, std::size_t slot) : children_(children), slot_(slot) {}

  // False, with errno set, if it cannot be started.
  bool start(os::Launch launch);

  [[nodiscard]] bool is_running() const { return running_; }

  // SIGTERM now, and SIGKILL if that is not enough.
  void stop();

  void wait_on(os::Wait& wait) const;
  std::optional<Ending> advance(const os::Wait& wait, bool winding_down);

  void forget_stderr() { last_words_.clear(); }

 private:
  enum class Stage { undisturbed, terminated, killed };

  void read_stderr();
  void relay_stderr();

  os::Children& children_;
  std::size_t slot_;
  // Outlives each command, so that what one leaves in the background can still write.
  os::Pipe stderr_;
  std::string last_words_;
  std::string unrelayed_;
  bool read_last_ = false;  // What it wrote before it ended has been read.
  bool running_ = false;
  Stage stage_ = Stage::undisturbed;
  Time next_stage_ = never;
  std::optional<Time> linger_until_;
};

}  // namespace tq::consume
