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

// Opening a named pipe would block until it has a writer, and no signal could end that wait.
os::Fd open_task_file(const std::string& path) {
  os::Fd file(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw Error(Fault::data, "cannot read ", quote(path), ": ", os::last_error());
  return file;
}

// This does not open the file, which would disturb a named pipe.
void check_task_file(const std::string& path) {
  struct stat status {};
  const bool readable = path == "-"
                            ? fstat(STDIN_FILENO, &status) == 0
                            : stat(path.c_str(), &status) == 0 && access(path.c_str(), R_OK) == 0;
  if (!readable) throw Error(Fault::data, "cannot read ", quote(path), ": ", os::last_error());
  if (S_ISDIR(status.st_mode)) {
    throw Error(Fault::data, quote(path), " is a folder; name each file with its own --file");
  }
  if (static_cast<std::uint64_t>(status.st_size) > largest_task) refuse_as_too_large(quote(path));
}

bool is_regular_file(const std::string& path) {
  struct stat status {};
  return (path == "-" ? fstat(STDIN_FILENO, &status) : stat(path.c_str(), &status)) == 0 &&
         S_ISREG(status.st_mode);
}

// Reads input and gives it to the producer, and lets the producer send whenever the input pauses.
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
      if (!typed_) progress_.show(producer_.counts().pushed);
      const Time send_at = producer_.next_send();
      wait_.on(fd);
      wait_.on(signals_.fd());
      wait_.until(send_at);
      client_.wait_on(wait_);
      wait_.block();
      client_.advance(wait_);
      if (wait_.ready(signals_.fd())) throw Error(Fault::interrupted, "interrupted");
      if (wait_.ready(fd)) return;
      if (now() >= send_at) producer_.send();
    }
  }

  redis::Client& client_;
  queue::Producer& producer_;
  os::Signals signals_ = os::Signals::to_stop();
  os::Wait wait_;
  Progress progress_{"pushed"};
  bool typed_ = false;
};

class Push final : public Action {
 public:
  void declare(Grammar& grammar) override {
    grammar.heading("Where the tasks come from");
    grammar.choice("-0,--null", framing_, Framing::null, "Read NUL-separated tasks, byte for byte");
    grammar.choice("--json", framing_, Framing::json, "Read the records that pop --json writes");
    grammar
        .value(
            "--file", "FILE", [this](std::string_view path) { files_.emplace_back(path); },
            "One whole file, or - for stdin; may be repeated")
        .repeatable = true;
    grammar.heading("How they are added");
    grammar.choice("--front", rules_.end, queue::End::front,
                   "Put them ahead of the tasks that are waiting");
    grammar.timeout("--delay", rules_.delay, "Hold them back for this long");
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
      if (!stopped || (input_stopped && rules_.end == queue::End::back)) producer.flush();
    } catch (const Error& error) {
      stopped = error;
    }
    const queue::PushCounts& counts = producer.counts();
    if (stopped) throw stopped->with("; ", account(counts, !tasks.empty()));
    if (counts.pushed + counts.skipped == 0) producer.announce();
    if (verbose_) {
      say(cat("pushed ", counted(counts.pushed, "task"), " to ", queue.name(), ", skipped ",
              counts.skipped));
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
    // What is read from a pipe is gone, so nothing is read before the server has let this user in.
    const bool can_be_read_again =
        files_.empty() ? is_regular_file("-") : std::ranges::all_of(files_, is_regular_file);
    if (!can_be_read_again) producer.check_server();
    Feeder feeder(client, producer);
    for (std::size_t i = 0; i < files_.size(); ++i) {
      feeder.feed(open_task_file(files_[i]).get(), Framing::raw, i + 1);
    }
    if (files_.empty()) feeder.feed(STDIN_FILENO, framing_);
  }

  [[nodiscard]] std::string account(const queue::PushCounts& counts, bool from_arguments) const {
    std::string_view unit = framing_ == Framing::null ? "record " : "line ";
    if (!files_.empty()) unit = "file ";
    if (from_arguments) unit = "argument ";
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

  Framing framing_ = Framing::lines;
  std::vector<std::string> files_;
  queue::PushRules rules_;
  bool verbose_ = false;
};

}  // namespace

std::unique_ptr<Action> make_push() { return std::make_unique<Push>(); }

}  // namespace tq::cli
