// Pieces of bytes that are kept until their owners let go of them, in no particular order. They
// share spools, so that a million pieces need little memory and few descriptors.
#pragma once

#include <memory>

#include "os/spool.h"

namespace tq::os {

class Shelf {
 public:
  struct Piece {
    std::shared_ptr<const Spool> spool;
    std::uint32_t offset = 0;
    std::uint32_t size = 0;

    [[nodiscard]] std::string read() const { return spool ? spool->read(offset, size) : ""; }
  };

  // Throws Fault::data if a temporary file cannot be written.
  Piece put(std::string_view bytes) {
    if (!spool_ || spool_->size() >= spool_bytes) spool_ = std::make_shared<Spool>(memory_bytes);
    const auto offset = static_cast<std::uint32_t>(spool_->size());
    spool_->append(bytes);
    return {spool_, offset, static_cast<std::uint32_t>(bytes.size())};
  }

 private:
  static constexpr std::size_t spool_bytes = std::size_t{128} << 20U;
  static constexpr std::size_t memory_bytes = std::size_t{1} << 20U;

  std::shared_ptr<Spool> spool_;
};

}  // namespace tq::os
