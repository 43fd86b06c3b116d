// The tasks that push and call are given: arguments, whole files, or the records of stdin.
#pragma once

#include "base/splitter.h"
#include "cli/grammar.h"
#include "os/fd.h"

namespace tq::cli {

class TaskInput {
 public:
  // A task's position is the number, from 1, of its argument, file, line or record.
  using Accept = std::function<void(std::string_view task, std::uint64_t position)>;

  void declare(Grammar& grammar);
  void declare_json(Grammar& grammar);

  // Takes the tasks that are arguments, and refuses what cannot be read.
  void check(const Grammar& grammar, std::span<const std::string_view> arguments);

  // What is read from a pipe is gone.
  [[nodiscard]] bool can_be_read_again() const;

  [[nodiscard]] bool is_over() const { return next_source_ == sources() && !splitter_; }
  [[nodiscard]] bool is_typed() const { return is_typed_; }

  // The descriptor that must be readable before `read` is called, or nothing for arguments. These
  // two throw Fault::data.
  std::optional<int> descriptor();
  void read(const Accept& accept);

  // What a position counts, such as "line".
  [[nodiscard]] std::string_view unit() const;

 private:
  [[nodiscard]] std::size_t sources() const { return std::max<std::size_t>(files_.size(), 1); }

  Framing framing_ = Framing::lines;
  std::vector<std::string_view> arguments_;
  std::vector<std::string> files_;
  std::size_t next_source_ = 0;
  os::Fd file_;
  std::optional<Splitter> splitter_;  // It is set while a source is being read.
  bool is_typed_ = false;
};

}  // namespace tq::cli
