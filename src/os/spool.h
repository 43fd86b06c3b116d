// Bytes that are kept for later. They stay in memory up to a limit, and beyond that go to an
// unlinked file in $TMPDIR, so memory stays bounded.
#pragma once

#include <cstdint>
#include <string>

#include "os/fd.h"

namespace tq::os {

class Spool {
 public:
  static constexpr std::size_t default_limit = std::size_t{64} << 10U;

  explicit Spool(std::size_t memory_limit = default_limit) : memory_limit_(memory_limit) {}

  // A spool that holds these bytes in memory, however many they are.
  static Spool of(std::string bytes);

  // These throw Fault::data if the file cannot be written or read.
  void append(std::string_view bytes);
  void truncate(std::uint64_t size);
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t size) const;

  // Returns false, with errno set, on failure. A regular file then gets none of the bytes.
  [[nodiscard]] bool write_to(int fd) const;

  [[nodiscard]] std::uint64_t size() const { return file_size_ + memory_.size(); }

  // The last bytes, which are all of them if there is no file.
  [[nodiscard]] std::string_view in_memory() const { return memory_; }

 private:
  std::size_t memory_limit_;
  Fd file_;  // It has the earlier bytes.
  std::uint64_t file_size_ = 0;
  std::string memory_;
};

}  // namespace tq::os
