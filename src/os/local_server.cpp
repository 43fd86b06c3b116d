#include "os/local_server.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <thread>

#include "base/backoff.h"
#include "base/error.h"
#include "os/spawn.h"

namespace tq::os {
namespace {

// The server gets its lock as the last of Launch::descriptors.
constexpr int lock_descriptor = 3;

struct Limit {
  decltype(RLIMIT_CPU) resource;
  std::string_view ulimit_option;
};

// The server dies when it reaches one of these. It raises the limit on open files by itself.
constexpr std::array<Limit, 4> fatal_limits{
    {{RLIMIT_CPU, "-t"}, {RLIMIT_FSIZE, "-f"}, {RLIMIT_DATA, "-d"}, {RLIMIT_AS, "-v"}}};

std::string state_home() {
  if (const auto state = environment("XDG_STATE_HOME"); state.starts_with('/')) return cat(state);
  if (const auto home = environment("HOME"); home.starts_with('/')) {
    return cat(home, "/.local/state");
  }
  const passwd* user = getpwuid(geteuid());
  if (user == nullptr) {
    throw Error(Fault::refused, "--local needs a home folder; set XDG_STATE_HOME");
  }
  return cat(user->pw_dir, "/.local/state");
}

std::string find_server() {
  for (const char* name : {"redis-server", "valkey-server"}) {
    // cron's PATH lacks /usr/local/bin.
    if (auto path = find_program(name, ":/usr/local/bin:/usr/bin")) return *path;
  }
  throw Error(Fault::refused, "--local needs redis-server or valkey-server; install one of them");
}

}  // namespace

LocalServer::LocalServer() : folder_(state_home() + "/tq") {}

Fd LocalServer::connect(Duration timeout) const {
  make_private_folder();
  const Time deadline = now() + timeout;
  Backoff backoff(1ms, 20ms);
  for (bool started = false;; std::this_thread::sleep_for(backoff.next())) {
    if (Fd fd = connect_to_path(address().host, timeout)) {
      if (started) lift_limits();
      return fd;
    }
    const Fd lock = try_lock();
    if (!lock && !started && now() > deadline && access(address().host.c_str(), F_OK) != 0) {
      throw Error(Fault::unreachable, "the local server is running, but ", address().host,
                  " is gone; run tq local stop, and try again");
    }
    if ((lock && started) || now() > deadline) {
      throw Error(Fault::unreachable, "the local server did not start; see ", log_path());
    }
    if (lock) start(lock);
    started = started || lock;
  }
}

bool LocalServer::is_running() const { return access(folder_.c_str(), F_OK) == 0 && !try_lock(); }

bool LocalServer::terminate() const {
  const std::optional<pid_t> pid = find_process();
  return pid && kill(*pid, SIGTERM) == 0;
}

// The pid file is not trusted, as it may be gone too, or name another process by now. The server
// is known by its lock and its working folder. The child that rewrites its data file has those too,
// but does not lead a session as a daemon does.
std::optional<pid_t> LocalServer::find_process() const {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& process = entry->path();
    const auto pid = static_cast<pid_t>(parse_decimal(process.filename().native()).value_or(0));
    if (pid > 0 && getsid(pid) == pid &&
        fs::equivalent(process / "fd" / cat(lock_descriptor), lock_path(), error) &&
        fs::equivalent(process / "cwd", folder_, error)) {
      return pid;
    }
  }
  return std::nullopt;
}

// The server outlives the command that started it, so limits meant for that command do not suit it.
void LocalServer::lift_limits() const {
  for (const auto& [resource, option] : fatal_limits) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    limit.rlim_cur = limit.rlim_max;
    if (const auto pid = find_process()) prlimit(*pid, resource, &limit, nullptr);
    if (limit.rlim_max == RLIM_INFINITY) continue;
    say(cat("the local server keeps this command's ulimit ", option,
            "; to lift it, run tq local stop, and then tq local url without that limit"));
  }
}

std::string LocalServer::disk_problem() const {
  // A failed write is undone, which can leave as much free as one large request takes.
  constexpr std::uint64_t nearly_full = std::uint64_t{16} << 20U;
  struct statvfs disk {};
  if (statvfs(folder_.c_str(), &disk) != 0) return {};
  const std::uint64_t free = std::uint64_t{disk.f_bavail} * disk.f_frsize;
  if (free >= nearly_full) return {};
  return cat("; the disk that holds ", folder_, " is full, with ", free >> 10U,
             " KiB of space left");
}

void LocalServer::make_private_folder() const {
  struct stat status {};
  if (stat(folder_.c_str(), &status) != 0) {
    for (std::size_t end = 0; end != std::string::npos;) {
      end = folder_.find('/', end + 1);
      if (mkdir(folder_.substr(0, end).c_str(), S_IRWXU) != 0 && errno != EEXIST) {
        throw Error(Fault::refused, "cannot create ", folder_, ": ", last_error(),
                    "; set XDG_STATE_HOME to a folder of yours");
      }
    }
  } else if (status.st_uid != geteuid()) {
    throw Error(Fault::refused, folder_,
                " belongs to another user; set XDG_STATE_HOME to a folder of yours");
  } else if ((status.st_mode & ALLPERMS) != S_IRWXU) {
    chmod(folder_.c_str(), S_IRWXU);
  }
}

Fd LocalServer::try_lock() const {
  const std::string path = lock_path();
  Fd lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) return {};
  throw Error(Fault::refused, "cannot lock ", path, ": ", last_error());
}

void LocalServer::start(const Fd& lock) const {
  const std::string program = find_server();
  const Fd log =
      opened(open(log_path().c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC,
                  S_IRUSR | S_IWUSR),
             log_path());
  // Paths are relative to --dir, as a socket's may be no longer than 107 bytes.
  // clang-format off
  const auto arguments = std::to_array<const char*>({
      program.c_str(),
      "--dir", folder_.c_str(),
      "--port", "0",
      "--unixsocket", "server.sock",
      "--unixsocketperm", "600",
      "--pidfile", "server.pid",
      "--logfile", "server.log",
      "--daemonize", "yes",
      "--save", "",
      "--appendonly", "yes",
      "--appendfsync", "always",
      "--aof-use-rdb-preamble", "no",  // Plain commands, which any server version can read.
      "--maxmemory-policy", "noeviction",
      nullptr});
  // clang-format on
  const std::array<const char*, 1> no_variables{};
  const auto pid = spawn({.path = program.c_str(),
                          .arguments = arguments.data(),
                          .environment = no_variables.data(),
                          .descriptors = {null_device(), log.get(), log.get(), lock.get()}});
  if (!pid) throw Error(Fault::refused, "cannot run ", program, ": ", last_error());
  waitpid(*pid, nullptr, 0);
}

}  // namespace tq::os
