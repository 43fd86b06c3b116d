// Writes to a descriptor on a thread of its own. A terminal that is held with Ctrl-S, a full pipe
// or a network file system that hangs then holds up only that thread. The descriptor cannot simply
// be made non-blocking, because other processes share it. A file on a local disk depends on nobody
// else, so small pieces go to it directly, which is faster.
#pragma once

#include <memory>

#include "os/background.h"
#include "os/spool.h"

namespace tq::os {

class Writer {
 public:
  // Pieces are numbered from 1. Piece 0 counts as written.
  using Ticket = std::uint64_t;

  // This is called before each write, on the thread that writes, so it may block as a write may.
  // It fails the write by returning false with errno set.
  using Prepare = std::function<bool()>;

  // The descriptor must stay open until the process ends.
  explicit Writer(
      int fd, Prepare prepare = [] { return true; });
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Pieces are written in order. A regular file gets all of a piece or none of it.
  Ticket write(Spool piece);
  Ticket write(std::string_view bytes);

  // True once the piece has been written or has failed.
  [[nodiscard]] bool is_done(Ticket ticket) const;
  [[nodiscard]] bool is_idle() const { return is_done(last_); }

  // The errno of the first write that failed, if that was this piece or an earlier one, or else 0.
  [[nodiscard]] int error(Ticket ticket) const;
  [[nodiscard]] int error() const { return error(last_); }

  [[nodiscard]] std::uint64_t unwritten_bytes() const;

  void wait_on(Wait& wait) const;

  // Notes what the thread has written. The other methods see progress only through this call.
  void advance(const Wait& wait);

 private:
  struct Shared;
  static void run(Shared& shared);
  [[nodiscard]] bool goes_directly(std::uint64_t size);

  std::shared_ptr<Shared> shared_;
  Ticket last_ = 0;
  Ticket done_ = 0;
  bool has_thread_ = false;
  std::optional<bool> is_local_;
};

}  // namespace tq::os
