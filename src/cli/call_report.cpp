#include "cli/call_report.h"

#include <unistd.h>

#include "base/json_record.h"
#include "calls/upload.h"

namespace tq::cli {
namespace {

using calls::Outcome;
using queue::Fate;

constexpr std::size_t buffer_bytes = std::size_t{64} << 10U;

// A purge may take thousands, and the summary counts them all.
constexpr std::uint64_t most_gone_tasks_named = 10;

std::string_view name_of(Outcome outcome) {
  constexpr auto names = std::to_array<std::string_view>(
      {"done", "failed", "withdrawn", "running", "gone", "unknown"});
  return names.at(static_cast<std::size_t>(outcome));
}

std::string why_not_sent(Fate fate) {
  switch (fate) {
    case Fate::large: return cat("it is over ", calls::largest_output >> 20U, " MiB");
    case Fate::full: return "the server is full";
    case Fate::unread: return "too many of this call's answers were unread";
    case Fate::gone: return "this call had been silent for too long";
    case Fate::open:
      return "a background process kept the command's stdout open; redirect that process's output";
    default: return "the server did not take it";
  }
}

}  // namespace

bool CallReport::print(calls::Caller& caller) {
  while (drops_output_ || !console_.is_congested()) {
    if (drops_output_) unprinted_.clear();
    if (!unprinted_.empty()) {
      buffer_ += unprinted_.front().read();
      unprinted_.pop_front();
    } else if (const std::optional<calls::Result> result = caller.take()) {
      note(*result);
    } else {
      flush();
      return true;
    }
    if (buffer_.size() >= buffer_bytes) flush();
  }
  flush();
  return false;
}

void CallReport::note(const calls::Result& result) {
  const std::uint64_t alike = ++counts_[result.outcome];
  if (result.outcome == Outcome::gone && alike <= most_gone_tasks_named) {
    say(cat(queue_, ": ", quote(result.task.read()),
            " has no outcome; it was purged, moved, or taken by something that does not answer"));
  }
  if (result.outcome == Outcome::failed) {
    const std::string reason = result.reason.read();
    std::string_view lines = reason;
    say(cat(queue_, ": ", quote(result.task.read()), " failed on ", *result.consumer,
            result.attempts > 1 ? cat(" in attempt ", result.attempts) : "", ": ",
            take_until(lines, '\n')));
    while (!lines.empty()) say(cat("  ", take_until(lines, '\n')));
  }
  if (result.fate == Fate::kept && !std::exchange(has_explained_reply_, true) &&
      !os::is_same_file(STDOUT_FILENO, os::null_device())) {
    say(cat(queue_, ": ", *result.consumer,
            " sends only outcomes; to get the output too, give its tq watch --reply"));
  }
  if (result.fate != Fate::kept && result.fate != Fate::sent) {
    lacks_output_ = true;
    say(cat(queue_, ": the output of ", quote(result.task.read()),
            result.fate == Fate::lost ? " was sent, but the server has lost it"
                                      : cat(" went to the stdout of ", *result.consumer,
                                            ", because ", why_not_sent(result.fate))));
  }
  if (as_json_) {
    add_record(result);
  } else {
    unprinted_.assign(result.output.begin(), result.output.end());
  }
}

void CallReport::add_record(const calls::Result& result) {
  append_json_field(buffer_ += '{', "queue", queue_);
  append_json_field(buffer_ += ',', "task", result.task.read());
  append_json_field(buffer_ += ',', "outcome", name_of(result.outcome));
  if (result.consumer) {
    buffer_ += cat(R"(,"attempts":)", result.attempts);
    append_json_field(buffer_ += ',', "consumer", *result.consumer);
    if (result.outcome == Outcome::failed) {
      append_json_field(buffer_ += ',', "reason", result.reason.read());
    }
    std::string output;
    for (const os::Shelf::Piece& piece : result.output) output += piece.read();
    if (result.fate == Fate::sent) {
      append_json_field(buffer_ += ',', "output", output);
    } else {
      append_json_field(buffer_ += ',', "no_output", name_of(result.fate));
    }
  }
  buffer_ += "}\n";
}

void CallReport::say(std::string_view message) {
  flush();
  console_.say(message);
}

void CallReport::flush() {
  os::Spool bytes = os::Spool::of(std::exchange(buffer_, {}));
  if (bytes.size() > 0 && !drops_output_) console_.write(output::Stream::out, std::move(bytes));
}

std::uint64_t CallReport::count(Outcome outcome) const {
  const auto found = counts_.find(outcome);
  return found == counts_.end() ? 0 : found->second;
}

std::string CallReport::summary() const {
  const auto clause = [&](Outcome outcome, std::string_view one, std::string_view several) {
    return cat("; ", count(outcome), count(outcome) == 1 ? one : several);
  };
  std::string text = cat("withdrew ", counted(count(Outcome::withdrawn), "task"));
  if (count(Outcome::unknown) == 0 || count(Outcome::running) > 0) {
    text += clause(Outcome::running, " still runs", " still run");
  }
  if (count(Outcome::gone) > 0) text += clause(Outcome::gone, " is gone", " are gone");
  if (count(Outcome::unknown) > 0) {
    text += cat("; ", count(Outcome::unknown), " could not be withdrawn, and may still run");
  }
  return text;
}

void CallReport::say_gone() {
  if (count(Outcome::gone) > most_gone_tasks_named) {
    say(cat(queue_, ": ", count(Outcome::gone), " tasks in all are gone, and have no outcome"));
  }
}

Exit CallReport::exit() const {
  if (counts_.upper_bound(Outcome::failed) != counts_.end()) return Exit::no_outcome;
  if (lacks_output_) return Exit::no_output;
  return count(Outcome::failed) > 0 ? Exit::no : Exit::done;
}

}  // namespace tq::cli
