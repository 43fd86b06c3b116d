#include "support/process.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/backoff.h"
#include "os/fd.h"
#include "os/spawn.h"

namespace tq::test {
namespace {

std::vector<const char*> pointers_to(const Words& words) {
  std::vector<const char*> pointers;
  for (const std::string& word : words) pointers.push_back(word.c_str());
  pointers.push_back(nullptr);
  return pointers;
}

os::Fd create(const std::string& path) {
  return os::opened(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, S_IRWXU), path);
}

}  // namespace

bool eventually(const std::function<bool()>& condition, Duration limit) {
  const Time deadline = now() + limit;
  for (Backoff backoff(200us, 10ms); !condition(); std::this_thread::sleep_for(backoff.next())) {
    if (now() > deadline) return false;
  }
  return true;
}

std::string read_file(const Path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void write_file(const Path& path, std::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
}

Words lines_of(std::string_view text) {
  Words lines;
  while (!text.empty()) lines.emplace_back(take_until(text, '\n'));
  return lines;
}

std::size_t occurrences(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string_view::npos;
       at = text.find(part, at + part.size())) {
    ++count;
  }
  return count;
}

std::string sequence(int first, int last) {
  std::string text;
  for (int number = first; number <= last; ++number) text += cat(number, "\n");
  return text;
}

bool exists(pid_t pid, bool zombies_count) {
  const std::string status = read_file(cat("/proc/", pid, "/stat"));
  return !status.empty() && (zombies_count || !contains(status, ") Z "));
}

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "tq-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make a scratch folder");
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Process::Process(const Words& command, const Words& environment, Path log) : log_(std::move(log)) {
  // A shell starts its background jobs, and so perhaps these tests, with signals ignored.
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_IGN) continue;
    static_cast<void>(std::signal(number, SIG_DFL));
  }
  const auto program = os::find_program(command.front());
  const os::Fd nothing = os::opened(open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null");
  const os::Fd out = create(log_.string() + ".out");
  const os::Fd err = create(log_.string() + ".err");
  if (!program || !os::spawn({.path = program->c_str(),
                              .arguments = pointers_to(command).data(),
                              .environment = pointers_to(environment).data(),
                              .descriptors = {nothing.get(), out.get(), err.get(), -1},
                              .pid_slot = &pid_})) {
    throw std::runtime_error("cannot start " + command.front());
  }
}

Process::~Process() {
  if (!is_running()) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::is_running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

void Process::signal(int number) {
  if (is_running()) kill(pid_, number);
}

Result Process::wait(Duration limit) {
  if (!eventually([this] { return !is_running(); }, limit)) {
    throw std::runtime_error(
        cat("a process hangs: ", printable(read_file(cat("/proc/", pid_, "/cmdline"))), "\n",
            read_file(cat("/proc/", pid_, "/stat")), err()));
  }
  return {status_.value_or(-1), out(), err()};
}

Result Process::stop(int number) {
  signal(number);
  return wait();
}

}  // namespace tq::test
