#include "queue/answers.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "queue/keys.h"

namespace tq::queue {
namespace {

constexpr auto fate_names = std::to_array<std::string_view>(
    {"kept", "sent", "large", "full", "unread", "gone", "open", "refused", "lost"});

[[noreturn]] void refuse_as_damaged() {
  throw Error(Fault::refused, "an answer on the server is damaged, or was written by a newer tq");
}

std::uint64_t take_number(std::string_view& words, char separator = ' ') {
  const auto number = parse_decimal(take_until(words, separator));
  if (!number) refuse_as_damaged();
  return *number;
}

}  // namespace

std::vector<Ticket> parse_tickets(std::string_view text) {
  std::vector<Ticket> tickets;
  while (!text.empty()) {
    tickets.push_back({static_cast<std::size_t>(take_number(text, ':')), cat(take_until(text, ':')),
                       parse_decimal(take_until(text, ' ')).value_or(UINT64_MAX)});
  }
  return tickets;
}

std::string_view name_of(Fate fate) { return fate_names.at(static_cast<std::size_t>(fate)); }

Fate fate_named(std::string_view name) {
  const auto* found = std::ranges::find(fate_names, name);
  return found == fate_names.end() ? Fate::refused : static_cast<Fate>(found - fate_names.begin());
}

std::uint64_t run_of(std::string_view hold) {
  return static_cast<std::uint64_t>(parse_hold_key(hold).since.time_since_epoch().count());
}

void append_frame(std::string& frames, const OutputPart& part) {
  frames +=
      cat("part ", part.number, " ", part.run, " ", part.offset, " ", part.bytes.size(), "\n");
  frames += part.bytes;
}

void append_frame(std::string& frames, const Answer& answer) {
  frames += cat(answer.has_failed ? "failed " : "done ", answer.number, " ", answer.run, " ",
                name_of(answer.receipt.fate), " ", answer.receipt.size, " ", answer.attempts, " ",
                answer.consumer, " ", answer.reason.size(), "\n", answer.reason);
}

Frame take_frame(std::string_view& frames) {
  std::string_view words = take_until(frames, '\n');
  const auto take_body = [&] {
    const std::uint64_t size = take_number(words);
    if (size > frames.size()) refuse_as_damaged();
    const std::string_view body = frames.substr(0, static_cast<std::size_t>(size));
    frames.remove_prefix(body.size());
    return body;
  };
  const std::string_view kind = take_until(words, ' ');
  const std::uint64_t number = take_number(words);
  const std::uint64_t run = take_number(words);
  if (kind == "part") return OutputPart{number, run, take_number(words), take_body()};
  if (kind != "done" && kind != "failed") refuse_as_damaged();
  return Answer{number,
                run,
                kind == "failed",
                {fate_named(take_until(words, ' ')), take_number(words)},
                take_number(words),
                take_until(words, ' '),
                take_body()};
}

}  // namespace tq::queue
