// tq push: reads tasks from arguments, files or stdin, and says where to resume if it stops early.
#include <algorithm>

#include "base/calendar.h"
#include "cli/progress.h"
#include "cli/queue_names.h"
#include "cli/subcommand.h"
#include "cli/task_input.h"
#include "os/signals.h"
#include "queue/producer.h"

namespace tq::cli {
namespace {

// Returns nothing for a time that has passed.
std::optional<WallTime> to_future_time(std::string_view text) {
  const std::optional<WallTime> time = parse_time(text, wall_now());
  if (!time || *time > wall_now() + longest_duration) {
    throw Error(Fault::usage,
                "needs a time such as 02:00, '2027-03-01 02:00' or 2027-03-01T02:00:00Z, within "
                "100 years, not ",
                show_word(text));
  }
  return *time > wall_now() ? time : std::nullopt;
}

// Gives the input to the producer, and lets the producer send whenever the input pauses.
void feed(redis::Client& client, queue::Producer& producer, TaskInput& input) {
  const TaskInput::Accept add = [&](std::string_view task, std::uint64_t position) {
    producer.add(task, position);
  };
  // What is read from a pipe is gone, so nothing is read before the server has let this user in.
  if (!input.can_be_read_again()) producer.check_server();
  if (!input.descriptor()) {
    input.read(add);
    return;
  }
  const os::Signals signals = os::Signals::to_stop();
  Progress progress("pushed");
  for (os::Wait wait; !input.is_over();) {
    const int fd = *input.descriptor();
    if (!input.is_typed()) progress.show(producer.counts().pushed);
    const Time send_at = producer.next_send();
    wait.on(fd);
    wait.on(signals.fd());
    wait.until(send_at);
    client.wait_on(wait);
    wait.block();
    client.advance(wait);
    if (wait.ready(signals.fd())) throw Error(Fault::interrupted, "interrupted");
    if (wait.ready(fd)) {
      input.read(add);
    } else if (now() >= send_at) {
      producer.send();
    }
  }
}

class Push final : public Action {
 public:
  void declare(Grammar& grammar) override {
    input_.declare(grammar);
    input_.declare_json(grammar);
    grammar.heading("How they are added");
    grammar.choice("--front", rules_.end, queue::End::front,
                   "Put them ahead of the tasks that are waiting");
    grammar.timeout("--delay", rules_.delay, "Hold them back for this long");
    grammar.value(
        "--at", "TIME", [this](std::string_view text) { rules_.at = to_future_time(text); },
        "Or until 02:00, '2027-03-01 02:00' or RFC 3339");
    grammar.flag("--unique", rules_.unique, "Skip one that is waiting or delayed");
    grammar.number("--max-length", rules_.max_length, 0,
                   "Exit 5 rather than grow the queue past N");
    grammar.flag("-w,--wait", rules_.wait_for_room, "With --max-length, wait for room instead");
    grammar.number("--replicas", rules_.replicas, 0, "Succeed only once N replicas have the tasks",
                   1000);
    grammar.flag("-v,--verbose", verbose_, "Say how many were pushed and skipped");
  }

  Exit run(const Invocation& invocation) override {
    const std::vector<std::string_view> words = invocation.operands.all();
    const queue::Queue queue =
        only_queue(std::span(words).first(std::min<std::size_t>(words.size(), 1)));
    check(invocation.grammar);
    input_.check(invocation.grammar, std::span(words).subspan(1));
    redis::Client client(invocation.server.settings());
    queue::Producer producer(client, queue, rules_);
    std::optional<Error> stopped;
    try {
      feed(client, producer, input_);
    } catch (const Error& error) {
      stopped = error;
    }
    try {
      // What came before bad input or a signal still goes in, so that there is one place to resume.
      const bool input_stopped =
          stopped && (stopped->fault() == Fault::data || stopped->fault() == Fault::interrupted);
      if (!stopped || (input_stopped && rules_.end == queue::End::back)) producer.flush();
    } catch (const Error& error) {
      stopped = error;
    }
    const queue::PushCounts& counts = producer.counts();
    if (stopped) throw stopped->with("; ", account(counts));
    if (counts.pushed + counts.skipped == 0) producer.announce();
    if (verbose_) {
      say(cat("pushed ", counted(counts.pushed, "task"), " to ", queue.name(), ", skipped ",
              counts.skipped));
    }
    return Exit::done;
  }

 private:
  void check(const Grammar& grammar) const {
    grammar.at_most_one_of({"--null", "--json"});
    grammar.at_most_one_of({"--front", "--delay", "--at"});
    if (!rules_.max_length) grammar.refuse({"--wait"}, "waits for room, and so needs --max-length");
    if (rules_.max_length == 0) grammar.refuse({"--wait"}, "would never end with --max-length 0");
  }

  [[nodiscard]] std::string account(const queue::PushCounts& counts) const {
    const std::string unit = cat(input_.unit(), " ");
    if (counts.last_position == 0 && counts.unknown == 0) return "nothing was pushed";
    std::string text =
        cat(counted(counts.pushed, "task"), counts.pushed == 1 ? " is in" : " are in");
    // For the front, the tasks go in from the last one backwards.
    const bool to_back = rules_.end == queue::End::back;
    if (counts.unknown > 0) {
      text += cat("; the outcome is unknown for ", counts.unknown, " more, ",
                  to_back ? "as far as " : "as far back as ", unit, counts.last_unknown_position);
    }
    if (to_back) return cat(text, "; resume at ", unit, counts.last_position + 1);
    if (counts.last_position == 0) return cat(text, "; resume with the whole input");
    return cat(text, "; resume with what comes before ", unit, counts.last_position);
  }

  TaskInput input_;
  queue::PushRules rules_;
  bool verbose_ = false;
};

}  // namespace

std::unique_ptr<Action> make_push() { return std::make_unique<Push>(); }

}  // namespace tq::cli
