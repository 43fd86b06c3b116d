// Starts a program, with no shell, no blocked signal and no descriptor but those named.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tq::os {

struct Launch {
  const char* path = nullptr;
  const char* const* arguments = nullptr;
  const char* const* environment = nullptr;
  std::array<int, 4> descriptors{0, 1, 2, -1};  // What becomes 0 to 3; -1 leaves 3 closed.
  // If set, the child dies with tq, and writes its pid here before it runs anything.
  pid_t* pid_slot = nullptr;
};

// The pid, which is also its process group; or nothing, with errno set.
std::optional<pid_t> spawn(const Launch& launch);

// The descriptors that tq needs for itself and for its first connections.
inline constexpr std::uint64_t files_in_reserve = 40;

// Raises this process's limit on open files as far as it may, and returns the new limit. Programs
// that are started afterwards get the original one.
std::uint64_t raise_file_limit();

// Exits 0, and returns in a child that has let go of stdin and stderr.
void continue_in_background();

// The executable file that a shell would run for this name; or nothing, with errno set.
std::optional<std::string> find_program(std::string_view name, std::string_view more_folders = {});

}  // namespace tq::os
