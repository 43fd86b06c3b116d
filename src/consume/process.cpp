#include "consume/process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "base/text.h"

namespace tq::consume {
namespace {

constexpr Duration time_to_die = 2s;

// A service manager signals tq and its commands one after another, in any order. A command that
// got there first has not failed, so its end is judged only after this long.
constexpr Duration signal_spread = 250ms;

Ending describe(int status) {
  Ending ending;
  int signal = 0;
  if (WIFEXITED(status)) {
    ending.exit_code = WEXITSTATUS(status);
    ending.summary = cat("exit status ", *ending.exit_code);
    signal = *ending.exit_code - 128;  // As a shell reports it.
  } else {
    signal = WTERMSIG(status);
    const char* name = sigabbrev_np(signal);
    ending.summary =
        name != nullptr ? cat("killed by SIG", name) : cat("killed by signal ", signal);
  }
  ending.terminated = signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  return ending;
}

}  // namespace

std::string Ending::reason(std::string_view headline) const {
  std::string_view words = last_words;
  // The cut may have fallen inside a character.
  for (int i = 0; i < 3 && !words.empty() && (static_cast<unsigned char>(words[0]) & 0xC0U) == 0x80;
       ++i) {
    words.remove_prefix(1);
  }
  while (words.ends_with('\n')) words.remove_suffix(1);
  return cat(headline, words.empty() ? "" : "\n", words);
}

bool Process::start(os::Launch launch) {
  if (!stderr_.reader) {
    stderr_ = os::Pipe::open();
    os::set_nonblocking(stderr_.reader);
  }
  launch.descriptors[STDERR_FILENO] = stderr_.writer.get();
  last_words_.clear();
  stage_ = Stage::undisturbed;
  next_stage_ = never;
  linger_until_.reset();
  read_last_ = false;
  return running_ = children_.start(slot_, launch);
}

void Process::stop() {
  if (!running_ || stage_ != Stage::undisturbed) return;
  if (children_.signal_group(slot_, SIGTERM)) {
    static_cast<void>(children_.signal_group(slot_, SIGCONT));
  }
  stage_ = Stage::terminated;
  next_stage_ = now() + time_to_die;
}

void Process::wait_on(os::Wait& wait) const {
  if (!unrelayed_.empty()) {
    wait.on(STDERR_FILENO, POLLOUT);
  } else if (stderr_.reader) {
    wait.on(stderr_.reader.get());
  }
  if (!running_) return;
  wait.until(next_stage_);
  // Not every member of a group is a child whose end would be signalled.
  if (children_.status(slot_)) wait.until(now() + 20ms);
}

std::optional<Ending> Process::advance(const os::Wait& wait, bool winding_down) {
  if (stderr_.reader && wait.ready(stderr_.reader.get())) read_stderr();
  relay_stderr();
  if (!running_) return std::nullopt;
  if (now() >= next_stage_) {
    static_cast<void>(children_.signal_group(slot_, SIGKILL));
    next_stage_ =
        std::exchange(stage_, Stage::killed) == Stage::killed ? never : now() + time_to_die;
  }
  const std::optional<int> status = children_.status(slot_);
  if (!status) return std::nullopt;
  Ending ending = describe(*status);
  if (ending.terminated && stage_ == Stage::undisturbed) {
    linger_until_ = now() + signal_spread;
    stop();
  }
  if (linger_until_ && now() < *linger_until_ && !winding_down) return std::nullopt;
  if (next_stage_ != never && children_.signal_group(slot_, 0)) return std::nullopt;
  if (!std::exchange(read_last_, true)) read_stderr();
  if (!unrelayed_.empty() && stage_ == Stage::undisturbed) return std::nullopt;
  ending.last_words = std::exchange(last_words_, {});
  children_.release(slot_);
  running_ = false;
  return ending;
}

// Only as much as fits: a log that has stalled must hold up the command, and not the lease.
void Process::relay_stderr() {
  while (!unrelayed_.empty() && os::wait_for(STDERR_FILENO, POLLOUT, {})) {
    os::write_all(STDERR_FILENO, std::string_view(unrelayed_).substr(0, PIPE_BUF));
    unrelayed_.erase(0, PIPE_BUF);
  }
}

void Process::read_stderr() {
  const std::string_view bytes = os::read_available(stderr_.reader);
  unrelayed_ += bytes;
  relay_stderr();
  last_words_ += bytes.substr(bytes.size() - std::min(bytes.size(), longest_reason));
  last_words_.erase(0, last_words_.size() - std::min(last_words_.size(), longest_reason));
}

}  // namespace tq::consume
