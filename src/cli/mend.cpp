// tq requeue, purge, pause and resume.
#include "queue/mend.h"

#include <unistd.h>

#include "cli/progress.h"
#include "cli/queue_names.h"
#include "cli/subcommand.h"
#include "os/signals.h"
#include "queue/census.h"

namespace tq::cli {
namespace {

using queue::State;

std::string tasks_in(std::uint64_t count, State state) {
  const std::string_view adjective = state == State::failed ? "failed" : "waiting";
  return counted(count, cat(state == State::delayed ? "delayed" : adjective, " task"));
}

// Runs a change that goes in steps and says how far it got. A signal stops it between two steps.
void tally_up(std::string_view verb, State state, std::string_view where,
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
    throw Error(error.fault(), error.what(), "; ",
                error.fault() == Fault::reply_lost ? "at least " : "", result(), " so far");
  }
  say(result());
}

class Requeue final : public Action {
 public:
  void declare(Grammar& grammar) override {
    grammar.choice("--failed", selection_.state, State::failed, "Take failed tasks (the default)");
    grammar.choice("--delayed", selection_.state, State::delayed, "Take delayed tasks and retries");
    grammar.choice("--waiting", selection_.state, State::waiting, "Take waiting tasks");
    grammar.text("--to", "QUEUE", target_, "Send them to this queue");
    grammar.number("-n,--count", selection_.limit, 1, "Only the first N");
    grammar.text("--match", "TEXT", selection_.match, "Only tasks that contain this text");
    grammar.flag("--front", front_, "Ahead of what is waiting");
  }

  Exit run(const Invocation& invocation) override {
    invocation.grammar.at_most_one_of({"--failed", "--delayed", "--waiting"});
    const queue::Queue queue = only_queue(invocation.operands.all());
    if (!target_.empty()) check_name(target_);
    const queue::Queue target(target_.empty() ? queue.name() : target_);
    if (target.name() == queue.name() && selection_.match.empty() &&
        selection_.limit == queue::unlimited) {
      invocation.grammar.refuse({"--waiting"},
                                "would move every task to where it is; add --to, --match or -n");
    }
    redis::Client client(invocation.server.settings());
    check_on_server(client, {target});
    tally_up("requeued", selection_.state, cat("to ", target.name()),
             [&](const queue::Tally& tally) {
               requeue(client, queue, selection_, target, front_, tally);
             });
    return Exit::done;
  }

 private:
  queue::Selection selection_{.state = State::failed, .match = {}};
  std::string target_;
  bool front_ = false;
};

class Purge final : public Action {
 public:
  void declare(Grammar& grammar) override {
    grammar.choice("--waiting", selection_.state, State::waiting,
                   "Delete waiting tasks (the default)");
    grammar.choice("--failed", selection_.state, State::failed, "Delete failed tasks");
    grammar.choice("--delayed", selection_.state, State::delayed,
                   "Delete delayed tasks and retries");
    grammar.text("--match", "TEXT", selection_.match, "Only tasks that contain this text");
    grammar.flag("-y,--yes", yes_, "Do not ask; needed when there is no terminal");
  }

  Exit run(const Invocation& invocation) override {
    invocation.grammar.at_most_one_of({"--failed", "--delayed", "--waiting"});
    const queue::Queue queue = only_queue(invocation.operands.all());
    if (!yes_ && (isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0)) {
      throw Error(Fault::usage,
                  "purge deletes tasks for good, and there is no terminal to ask on; add --yes");
    }
    redis::Client client(invocation.server.settings());
    check_on_server(client, {queue});
    if (!yes_) {
      const std::uint64_t count = count_selected(client, queue, selection_);
      if (count > 0 && !is_confirmed(queue, count)) {
        say("nothing was purged");
        return Exit::no;
      }
      if (count == 0) selection_.limit = 0;  // Nobody agreed to delete what has arrived since.
    }
    tally_up("purged", selection_.state, cat("from ", queue.name()),
             [&](const queue::Tally& tally) { purge(client, queue, selection_, tally); });
    return Exit::done;
  }

 private:
  [[nodiscard]] bool is_confirmed(const queue::Queue& queue, std::uint64_t count) const {
    os::write_all(STDERR_FILENO, cat("Delete ", tasks_in(count, selection_.state), " from ",
                                     quote(queue.name()), "? [y/N] "));
    const os::Fd terminal(dup(STDIN_FILENO));
    const std::string_view answer = os::read_available(terminal);
    return answer == "y\n" || answer == "Y\n" || answer == "yes\n";
  }

  queue::Selection selection_;
  bool yes_ = false;
};

class SetPaused final : public Action {
 public:
  explicit SetPaused(bool paused) : paused_(paused) {}

  Exit run(const Invocation& invocation) override {
    const queue::Queues queues = queues_named(invocation.operands.all());
    redis::Client client(invocation.server.settings());
    check_on_server(client, queues);
    for (const queue::Queue& queue : queues) {
      const queue::Counts counts = queue::count_tasks(client, {queue.name()}).front();
      if (!counts.is_in_use() && contains(queue.name(), "*")) {
        throw Error(Fault::usage, "there is no queue ", quote(queue.name()),
                    "; only stats takes globs");
      }
      if (!counts.paused && !paused_) say(cat(queue.name(), " was not paused"));
    }
    for (const queue::Queue& queue : queues) set_paused(client, queue, paused_);
    return Exit::done;
  }

 private:
  bool paused_;
};

}  // namespace

std::unique_ptr<Action> make_requeue() { return std::make_unique<Requeue>(); }
std::unique_ptr<Action> make_purge() { return std::make_unique<Purge>(); }
std::unique_ptr<Action> make_pause() { return std::make_unique<SetPaused>(true); }
std::unique_ptr<Action> make_resume() { return std::make_unique<SetPaused>(false); }

}  // namespace tq::cli
