// What consumers tell a caller. An entry of its list of answers is a number and some frames, each
// of which is a part of a task's output or its outcome. See docs/storage.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tq::queue {

// This says who waits for a task of a hold.
struct Ticket {
  std::size_t index;  // The task's place in the hold.
  std::string caller;
  std::uint64_t number;  // The caller's own number for the task.
};

// Reads "POSITION:CALLER:NUMBER ...".
std::vector<Ticket> parse_tickets(std::string_view text);

// What became of a called task's output. Unless it was sent or lost, it went to the consumer's
// stdout.
enum class Fate {
  kept,  // The consumer does not send output.
  sent,
  large,    // It is over the limit for one output.
  full,     // The server is at maxmemory.
  unread,   // The caller's unread answers are over their limit.
  gone,     // The caller had been silent for too long.
  open,     // A process that the command left behind could still have added to it.
  refused,  // The server did not take it for another reason.
  lost,     // It was sent, and the server has lost it. Only the caller can tell.
};

std::string_view name_of(Fate fate);
Fate fate_named(std::string_view name);

struct Receipt {
  Fate fate = Fate::kept;
  std::uint64_t size = 0;
};

// `run` tells the attempts at one task apart.
struct OutputPart {
  std::uint64_t number;
  std::uint64_t run;
  std::uint64_t offset;
  std::string_view bytes;
};

struct Answer {
  std::uint64_t number;
  std::uint64_t run;
  bool has_failed;
  Receipt receipt;
  std::uint64_t attempts;
  std::string_view consumer;
  std::string_view reason;
};

using Frame = std::variant<OutputPart, Answer>;

// The run of the tasks in this hold.
std::uint64_t run_of(std::string_view hold);

void append_frame(std::string& frames, const OutputPart& part);
void append_frame(std::string& frames, const Answer& answer);

// Removes the first frame and returns it. Throws Fault::refused if it is damaged.
Frame take_frame(std::string_view& frames);

}  // namespace tq::queue
