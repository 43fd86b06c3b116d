// How a process ended.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tq::os {

struct ExitStatus {
  std::optional<int> code{};  // Exactly one of these two is set.
  std::optional<int> signal{};

  static ExitStatus from_wait_status(int status);

  // Reads the start of a failure's reason: what summary writes, or a worker's answer "exit 3".
  static std::optional<ExitStatus> parse(std::string_view reason);

  // "exit status 3" or "killed by SIGTERM".
  [[nodiscard]] std::string summary() const;

  // ,"exit_status":3 or ,"signal":"SIGTERM"
  [[nodiscard]] std::string json_field() const;

  // True if this signal ended the process, or a shell says that it ended the shell's own child.
  [[nodiscard]] bool is_by(int number) const;
};

}  // namespace tq::os
