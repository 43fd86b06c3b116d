// Cuts a stream of bytes into tasks. The result does not depend on how the bytes arrive, and
// memory stays within one record and one read.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/framing.h"

namespace tq {

// The longest string that a server takes by default.
inline constexpr std::size_t largest_task = std::size_t{512} << 20U;

[[noreturn]] void refuse_as_too_large(std::string_view what);

class Splitter {
 public:
  // Framing::raw makes the whole stream one task.
  explicit Splitter(Framing framing) : framing_(framing) {}

  // Where to put more bytes. Call it only when next() has nothing; it invalidates earlier tasks.
  std::span<char> space();
  void filled(std::size_t bytes) { end_ += bytes; }
  void end_input() { ended_ = true; }

  // The next whole task, valid until the next call. Throws Fault::data.
  std::optional<std::string_view> next();

  [[nodiscard]] bool finished() const { return finished_; }

  // The number, from 1, of the line or record that gave the last task.
  [[nodiscard]] std::uint64_t position() const { return position_; }

 private:
  std::optional<std::string_view> next_record();
  std::optional<std::string_view> task_in_line(std::string_view line);
  void check(std::string_view record, std::size_t unchecked_from) const;

  Framing framing_;
  // The buffer is grown by realloc, which moves a large block without copying or touching it.
  std::unique_ptr<char, decltype(&std::free)> buffer_{nullptr, std::free};
  std::size_t capacity_ = 0;
  std::size_t start_ = 0;     // Where the record being read starts.
  std::size_t searched_ = 0;  // Bytes of that record known to hold no separator.
  std::size_t end_ = 0;
  std::uint64_t position_ = 0;
  bool ended_ = false;
  bool finished_ = false;
  bool gave_task_ = false;
  std::string unescaped_;
};

}  // namespace tq
