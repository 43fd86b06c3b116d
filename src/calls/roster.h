// A caller's tasks, from when they are given until their results are taken, in the order of its
// input. A frame that comes twice changes nothing.
#pragma once

#include <deque>
#include <optional>

#include "os/shelf.h"
#include "queue/answers.h"

namespace tq::calls {

enum class Outcome : std::uint8_t {
  done,
  failed,
  withdrawn,  // It was waiting in the list, or had not been pushed, and will not run.
  running,    // It had started when the caller stopped waiting. It may be waiting for a retry.
  gone,       // It was purged or moved, or taken by something that does not answer.
  unknown,    // The server could not be asked.
};

struct Result {
  os::Shelf::Piece task;
  Outcome outcome = Outcome::unknown;
  // The rest is for a task that is done or has failed.
  queue::Fate fate = queue::Fate::sent;
  std::uint64_t attempts = 0;
  std::shared_ptr<const std::string> consumer{};
  os::Shelf::Piece reason{};
  std::vector<os::Shelf::Piece> output{};
};

class Roster {
 public:
  // Tasks are numbered from 0. Those from `first` up to `end` are here.
  [[nodiscard]] std::uint64_t first() const { return first_; }
  [[nodiscard]] std::uint64_t end() const { return first_ + entries_.size(); }
  [[nodiscard]] std::uint64_t open_tasks() const { return open_tasks_; }
  [[nodiscard]] bool is_open(std::uint64_t number) const;
  [[nodiscard]] const os::Shelf::Piece& task(std::uint64_t number) const;

  // These two throw Fault::data if a temporary file cannot be written.
  void add(std::string_view task);
  void apply(const queue::Frame& frame);

  // The task has this outcome unless an answer comes before it is closed.
  void presume(std::uint64_t number, Outcome outcome);
  void close(std::uint64_t number);

  // The first task's result, if it is closed.
  std::optional<Result> take();

 private:
  struct Entry {
    Result result;
    std::uint64_t run = 0;  // The output so far is from this run, and has this size.
    std::uint64_t size = 0;
    bool is_open = true;
  };

  Entry& at(std::uint64_t number) { return entries_[static_cast<std::size_t>(number - first_)]; }
  void accept(const queue::OutputPart& part);
  void accept(const queue::Answer& answer);

  os::Shelf shelf_;
  std::deque<Entry> entries_;
  std::uint64_t first_ = 0;
  std::uint64_t open_tasks_ = 0;
  std::shared_ptr<const std::string> last_consumer_;
};

}  // namespace tq::calls
