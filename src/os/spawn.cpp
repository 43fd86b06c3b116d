#include "os/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/text.h"
#include "os/fd.h"

namespace tq::os {
namespace {

std::optional<rlimit> original_file_limit;

// This shares the parent's memory until exec, so it makes only system calls.
[[noreturn]] void become(const Launch& launch, volatile int& error) {
  setpgid(0, 0);
  if (launch.pid_slot != nullptr) {
    *launch.pid_slot = getpid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  }
  int target = 0;
  for (const int source : launch.descriptors) {
    if (source < 0) break;
    if (source != target) dup2(source, target);
    if (source == target && target > STDERR_FILENO) fcntl(target, F_SETFD, 0);
    ++target;
  }
  closefrom(target);
  if (original_file_limit) setrlimit(RLIMIT_NOFILE, &*original_file_limit);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execve(launch.path, const_cast<char* const*>(launch.arguments),
         const_cast<char* const*>(launch.environment));
  error = errno;
  _exit(127);
}

bool is_executable(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  errno = EACCES;
  return S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

// posix_spawn can set neither the death signal nor the pid slot, and fork copies the page tables of
// whatever large task is in memory.
std::optional<pid_t> spawn(const Launch& launch) {
  volatile int error = 0;
  // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork,bugprone-unsafe-functions)
  const pid_t pid = vfork();
  if (pid == 0) become(launch, error);  // NOLINT(clang-analyzer-unix.Vfork)
  if (pid < 0) return std::nullopt;
  if (error == 0) return pid;
  waitpid(pid, nullptr, 0);
  errno = error;
  return std::nullopt;
}

std::uint64_t raise_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (limit.rlim_cur == limit.rlim_max || setrlimit(RLIMIT_NOFILE, &raised) != 0) {
    return limit.rlim_cur;
  }
  original_file_limit = limit;
  return limit.rlim_max;
}

void continue_in_background() {
  const pid_t child = fork();
  if (child > 0) _exit(0);
  if (child < 0) return;
  close(STDIN_FILENO);
  close(STDERR_FILENO);
  occupy_standard_streams();
}

std::optional<std::string> find_program(std::string_view name, std::string_view more_folders) {
  if (contains(name, "/")) {
    return is_executable(cat(name)) ? std::optional(cat(name)) : std::nullopt;
  }
  const std::string_view path = environment("PATH");
  const std::string folders =
      cat(path.empty() ? "/usr/local/bin:/usr/bin:/bin" : path, more_folders);
  for (const std::string_view folder : split(folders, ':')) {
    std::string candidate = cat(folder.empty() ? "." : folder, "/", name);
    if (is_executable(candidate)) return candidate;
  }
  errno = ENOENT;
  return std::nullopt;
}

}  // namespace tq::os
