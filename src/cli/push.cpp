// tq push: reads tasks from arguments, files or stdin, and says where to resume if it stops early.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/splitter.h"
#include "cli/progress.h"
#include "cli/queue_names.h"
#include "cli/subcommand.h"
#include "os/signals.h"
#include "queue/producer.h"

namespace tq::cli {
namespace {

os::Fd open_task_file(const std::string& path) {
  os::Fd file(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw Error(Fault::data, "cannot read ", quote(path), ": ", os::last_error());
  return file;
}

// Without opening it, which would disturb a named pipe.
void check_task_file(const std::string& path) {
  struct stat status {};
  const bool readable = path == "-"
                            ? fstat(STDIN_FILENO, &status) == 0
                            : stat(path.c_str(), &status) == 0 && access(path.c_str(), R_OK) == 0;
  if (!readable) throw Error(Fault::data, "cannot read ", quote(path), ": ", os::last_error());
  if (S_ISDIR(status.st_mode)) {
    throw Error(Fault::data, quote(path), " is a folder; name each file with its own --file");
  }
  if (static_cast<std::size_t>(status.st_size) > largest_task) refuse_as_too_large(quote(path));
}

class Feeder {
 public:
  Feeder(redis::Client& client, queue::Producer& producer) : client_(client), producer_(producer) {}

  // Each task gets the position of its record, unless one is given.
  void feed(int fd, Framing framing, std::uint64_t position = 0) {
    typed_ = isatty(fd) == 1;
    if (typed_) say("reading from the terminal; end with Ctrl-D");
    for (Splitter splitter(framing); !splitter.finished();) {
      await_input(fd);
      const std::span<char> space = splitter.space();
      const ssize_t bytes = read(fd, space.data(), space.size());
      if (bytes < 0 && errno != EAGAIN) {
        throw Error(Fault::data, "cannot read the input: ", os::last_error());
      }
      if (bytes > 0) splitter.filled(static_cast<std::size_t>(bytes));
      if (bytes == 0) splitter.end_input();
      while (const auto task = splitter.next()) {
        producer_.add(*task, position > 0 ? position : splitter.position());
      }
    }
  }

 private:
  void await_input(int fd) {
    while (true) {
      if (!typed_) progress_.show(producer_.receipt().pushed);
      // A push that lasts has to know the other nodes, in case its own fails.
      if (now() >= survey_at_) {
        survey_at_ = never;
        client_.survey();
      }
      const auto patience = producer_.patience();
      const Time flush_at = patience ? now() + *patience : never;
      wait_.on(fd);
      wait_.on(signals_.fd());
      wait_.until(std::min(survey_at_, flush_at));
      wait_.block();
      if (wait_.ready(signals_.fd())) throw Error(Fault::interrupted, "interrupted");
      if (wait_.ready(fd)) return;
      if (now() >= flush_at) producer_.flush();
    }
  }

  redis::Client& client_;
  queue::Producer& producer_;
  os::Signals signals_ = os::Signals::to_stop();
  os::Wait wait_;
  Progress progress_{"pushed"};
  bool typed_ = false;
  Time survey_at_ = now() + 50ms;
};

class Push final : public Action {
 public:
  void declare(Grammar& grammar) override {
    grammar.choice("-0,--null", framing_, Framing::null, "Read NUL-separated tasks, byte for byte");
    grammar.choice("--json", framing_, Framing::json, "Read the records that pop --json writes");
    grammar
        .value(
            "--file", "FILE", [this](std::string_view path) { files_.emplace_back(path); },
            "A whole file as one task (- is stdin); repeatable")
        .repeatable = true;
    grammar.flag("--front", rules_.front, "Ahead of what is waiting; reads all input first");
    grammar.timeout("--delay", rules_.delay, "Not before this time has passed");
    grammar.flag("--unique", rules_.unique, "Skip what is already waiting, delayed or running");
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
    const std::span<const std::string_view> tasks = std::span(words).subspan(1);
    check(invocation.grammar, tasks);
    redis::Client client(invocation.server.settings());
    queue::Producer producer(client, queue, rules_);
    std::optional<Error> stopped;
    try {
      add_all(client, producer, tasks);
    } catch (const Error& error) {
      stopped = error;
    }
    try {
      // What came before bad input or a signal still goes in, so that there is one place to resume.
      const bool input_stopped =
          stopped && (stopped->fault() == Fault::data || stopped->fault() == Fault::interrupted);
      if (!stopped || (input_stopped && !rules_.front)) producer.flush();
    } catch (const Error& error) {
      stopped = error;
    }
    const queue::Receipt& receipt = producer.receipt();
    if (stopped) {
      throw Error(stopped->fault(), stopped->what(), "; ", account(receipt, !tasks.empty()));
    }
    if (verbose_) {
      say(cat("pushed ", counted(receipt.pushed, "task"), " to ", queue.name(), ", skipped ",
              receipt.skipped));
    }
    return Exit::done;
  }

 private:
  void check(const Grammar& grammar, std::span<const std::string_view> tasks) const {
    grammar.at_most_one_of({"--null", "--json", "--file"});
    grammar.at_most_one_of({"--front", "--delay"});
    if (!rules_.max_length) grammar.refuse({"--wait"}, "waits for room, and so needs --max-length");
    if (rules_.max_length == 0) grammar.refuse({"--wait"}, "would never end with --max-length 0");
    if (!tasks.empty()) {
      grammar.refuse({"--null", "--json", "--file"},
                     "cannot be used with tasks as arguments; leave one out");
    }
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      if (tasks[i].empty()) {
        throw Error(Fault::usage, "task ", i + 1,
                    " is empty; is a variable unset? Nothing was pushed");
      }
    }
    if (std::count(files_.begin(), files_.end(), "-") > 1) {
      throw Error(Fault::usage, "--file - can be read only once");
    }
    for (const std::string& path : files_) check_task_file(path);
  }

  void add_all(redis::Client& client, queue::Producer& producer,
               std::span<const std::string_view> tasks) const {
    for (std::size_t i = 0; i < tasks.size(); ++i) producer.add(tasks[i], i + 1);
    if (!tasks.empty()) return;
    Feeder feeder(client, producer);
    for (std::size_t i = 0; i < files_.size(); ++i) {
      feeder.feed(open_task_file(files_[i]).get(), Framing::raw, i + 1);
    }
    if (files_.empty()) feeder.feed(STDIN_FILENO, framing_);
  }

  [[nodiscard]] std::string account(const queue::Receipt& receipt, bool from_arguments) const {
    std::string_view unit = framing_ == Framing::null ? "record " : "line ";
    if (!files_.empty()) unit = "file ";
    if (from_arguments) unit = "argument ";
    if (receipt.settled_through == 0 && receipt.unknown == 0) return "nothing was pushed";
    std::string text =
        cat(counted(receipt.pushed, "task"), receipt.pushed == 1 ? " is in" : " are in");
    if (receipt.unknown > 0) {
      text += cat("; the outcome is unknown for ", receipt.unknown, " more, as far as ", unit,
                  receipt.unknown_through);
    }
    if (!rules_.front) return cat(text, "; resume at ", unit, receipt.settled_through + 1);
    return receipt.settled_through == 0
               ? text
               : cat(text, "; resume with what comes before ", unit, receipt.settled_through);
  }

  Framing framing_ = Framing::lines;
  std::vector<std::string> files_;
  queue::PushRules rules_;
  bool verbose_ = false;
};

}  // namespace

std::unique_ptr<Action> make_push() { return std::make_unique<Push>(); }

}  // namespace tq::cli
