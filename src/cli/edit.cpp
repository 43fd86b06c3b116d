// tq requeue, purge, pause and resume.
#include "queue/edit.h"

#include <unistd.h>

#include "cli/confirmation.h"
#include "cli/progress.h"
#include "cli/queue_names.h"
#include "cli/selection_options.h"
#include "cli/slips.h"
#include "cli/subcommand.h"
#include "os/signals.h"

namespace tq::cli {
namespace {

using queue::State;

std::string tasks_in(std::uint64_t count, State state) {
  return counted(count, cat(name_of(state), " task"));
}

// Runs a change that goes in steps, says how far it got, and returns that. A signal stops it
// between two steps.
std::uint64_t tally_up(std::string_view verb, State state, std::string_view where,
                       const std::function<void(const queue::Tally&)>& change) {
  const os::Signals held = os::Signals::to_stop();
  std::uint64_t total = 0;
  const auto result = [&] { return cat(verb, " ", tasks_in(total, state), " ", where); };
  try {
    Progress progress(verb);
    change([&](std::size_t tasks) {
      progress.show(total += tasks);
      os::sleep_for(0s);
    });
  } catch (const Error& error) {
    throw error.with("; ", error.fault() == Fault::reply_lost ? "at least " : "", result(),
                     " so far");
  }
  say(result());
  return total;
}

void explain_no_change(redis::Client& client, const queue::Queue& queue,
                       const queue::Selection& selection) {
  explain_nothing_found(client, {queue}, selection.state);
  try {
    suggest_selection(client, queue, selection);
  } catch (const Error&) {
    return;  // Another state may be damaged, and the command itself has succeeded.
  }
}

class Requeue final : public Action {
 public:
  void declare(Grammar& grammar) override {
    declare_selection(grammar, selection_);
    grammar.number("-n,--count", selection_.limit, 1, "Only the first N");
    grammar.heading("Where they go");
    grammar.text("--to", "QUEUE", target_, "To this queue, and not their own");
    grammar.choice("--front", end_, queue::End::front, "Ahead of the tasks that are waiting");
  }

  Exit run(const Invocation& invocation) override {
    check_selection(invocation.grammar, selection_);
    const queue::Queue queue = only_queue(invocation.operands.all());
    if (!target_.empty()) check_name(target_);
    const queue::Queue target(target_.empty() ? queue.name() : target_);
    if (target.name() == queue.name() && !selection_.has_conditions() &&
        selection_.limit == queue::unlimited) {
      invocation.grammar.refuse({"--waiting"},
                                "would move every task to where it is; add --to, --match or -n");
    }
    if (target.name() != queue.name()) {
      invocation.grammar.refuse(
          {"--running"},
          "cannot be used with --to; pause the queue, requeue the tasks with "
          "--running --front, and when they wait, move them with --waiting --to");
    }
    redis::Client client(invocation.server.settings());
    check_on_server(client, {queue, target}, Suspect::globs);
    const std::uint64_t moved = tally_up("requeued", selection_.state, cat("to ", target.name()),
                                         [&](const queue::Tally& tally) {
                                           requeue(client, queue, selection_, target, end_, tally);
                                         });
    if (moved == 0) explain_no_change(client, queue, selection_);
    return Exit::done;
  }

 private:
  queue::Selection selection_{.state = State::failed};
  std::string target_;
  queue::End end_ = queue::End::back;
};

class Purge final : public Action {
 public:
  void declare(Grammar& grammar) override {
    grammar.flag("-y,--yes", yes_, "Do not ask; needed when there is no terminal");
    declare_selection(grammar, selection_);
    grammar.number("-n,--count", selection_.limit, 1, "Only the first N");
  }

  Exit run(const Invocation& invocation) override {
    check_selection(invocation.grammar, selection_);
    const queue::Queue queue = only_queue(invocation.operands.all());
    if (!yes_ && (isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0)) {
      throw Error(Fault::usage,
                  "purge deletes tasks for good, and there is no terminal to ask on; add --yes");
    }
    redis::Client client(invocation.server.settings());
    check_on_server(client, {queue});
    if (!yes_) {
      // Nobody has agreed to delete more than this, whatever arrives while the question stands.
      selection_.limit = count_selected(client, queue, selection_);
      if (selection_.limit > 0 && !is_confirmed(queue)) {
        say("nothing was purged");
        return Exit::no;
      }
    }
    const std::uint64_t purged =
        tally_up("purged", selection_.state, cat("from ", queue.name()),
                 [&](const queue::Tally& tally) { purge(client, queue, selection_, tally); });
    if (purged == 0) explain_no_change(client, queue, selection_);
    return Exit::done;
  }

 private:
  [[nodiscard]] bool is_confirmed(const queue::Queue& queue) const {
    return confirm(cat("Delete ", tasks_in(selection_.limit, selection_.state), " from ",
                       quote(queue.name()), "?"));
  }

  queue::Selection selection_;
  bool yes_ = false;
};

void check_queues(redis::Client& client, const queue::Queues& queues) {
  check_on_server(client, queues);
  refuse_slips(client, queues);
}

class Pause final : public Action {
 public:
  void declare(Grammar& grammar) override {
    grammar.duration("--for", length_, "Resume after this long, unless paused for longer", 1ms);
  }

  Exit run(const Invocation& invocation) override {
    const queue::Queues queues = queues_named(invocation.operands.all());
    redis::Client client(invocation.server.settings());
    check_queues(client, queues);
    queue::pause(client, queues, length_);
    return Exit::done;
  }

 private:
  std::optional<Duration> length_;
};

class Resume final : public Action {
 public:
  Exit run(const Invocation& invocation) override {
    const queue::Queues queues = queues_named(invocation.operands.all());
    redis::Client client(invocation.server.settings());
    check_queues(client, queues);
    const std::vector<bool> were_paused = resume(client, queues);
    for (std::size_t i = 0; i < queues.size(); ++i) {
      if (!were_paused[i]) say(cat(queues[i].name(), " was not paused"));
    }
    return Exit::done;
  }
};

}  // namespace

std::unique_ptr<Action> make_requeue() { return std::make_unique<Requeue>(); }
std::unique_ptr<Action> make_purge() { return std::make_unique<Purge>(); }
std::unique_ptr<Action> make_pause() { return std::make_unique<Pause>(); }
std::unique_ptr<Action> make_resume() { return std::make_unique<Resume>(); }

}  // namespace tq::cli
