#include "os/writer.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <climits>
#include <condition_variable>
#include <deque>
#include <mutex>

namespace tq::os {
namespace {

constexpr std::uint64_t largest_direct_piece = std::uint64_t{8} << 20U;

bool is_local_file_or_null(int fd) {
  static constexpr std::array<std::uint32_t, 5> local{
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC};
  struct stat status {};
  struct statfs disk {};
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return is_same_file(fd, null_device());
  return fstatfs(fd, &disk) == 0 &&
         std::ranges::count(local, static_cast<std::uint32_t>(disk.f_type)) > 0;
}

}  // namespace

struct Writer::Shared {
  Shared(int descriptor, Prepare preparation) : fd(descriptor), prepare(std::move(preparation)) {}

  [[nodiscard]] bool write(const Spool& piece) const { return prepare() && piece.write_to(fd); }
  [[nodiscard]] bool write(std::string_view bytes) const {
    return prepare() && write_all(fd, bytes);
  }

  // Counts a piece as done. If it was not written, errno says why.
  Ticket note_done(bool is_written) {
    if (!is_written && error == 0) {
      first_failed = done + 1;
      error = errno;
    }
    return ++done;
  }

  const int fd;
  const Prepare prepare;
  std::optional<Event> progress;
  std::mutex mutex;  // It guards pieces and is_abandoned.
  std::condition_variable has_work;
  std::deque<Spool> pieces;
  bool is_abandoned = false;
  std::atomic<std::uint64_t> unwritten_bytes = 0;
  std::atomic<Ticket> done = 0;
  std::atomic<Ticket> first_failed = 0;
  std::atomic<int> error = 0;
};

Writer::Writer(int fd, Prepare prepare)
    : shared_(std::make_shared<Shared>(fd, std::move(prepare))) {}

Writer::~Writer() {
  if (!has_thread_) return;
  const std::scoped_lock lock(shared_->mutex);
  shared_->is_abandoned = true;
  shared_->has_work.notify_one();
}

void Writer::run(Shared& shared) {
  while (true) {
    std::unique_lock lock(shared.mutex);
    shared.has_work.wait(lock, [&] { return shared.is_abandoned || !shared.pieces.empty(); });
    if (shared.is_abandoned) return;
    const Spool piece = std::move(shared.pieces.front());
    shared.pieces.pop_front();
    lock.unlock();
    const bool is_written = shared.write(piece);
    shared.unwritten_bytes -= piece.size();
    shared.note_done(is_written);
    shared.progress->set();
  }
}

// This starts the thread if it is needed. With no thread to be had, blocking is better than
// failing.
bool Writer::goes_directly(std::uint64_t size) {
  if (!is_local_) is_local_ = is_local_file_or_null(shared_->fd);
  if (*is_local_ && size <= largest_direct_piece && is_idle()) return true;
  if (!shared_->progress) shared_->progress.emplace();
  if (!has_thread_) has_thread_ = start_thread([shared = shared_] { run(*shared); });
  return !has_thread_;
}

Writer::Ticket Writer::write(std::string_view bytes) {
  if (bytes.empty() || !goes_directly(bytes.size())) return write(Spool::of(std::string(bytes)));
  return last_ = done_ = shared_->note_done(shared_->write(bytes));
}

Writer::Ticket Writer::write(Spool piece) {
  if (piece.size() == 0) return last_;
  if (goes_directly(piece.size())) {
    return last_ = done_ = shared_->note_done(shared_->write(piece));
  }
  std::unique_lock lock(shared_->mutex);
  shared_->unwritten_bytes += piece.size();
  std::deque<Spool>& pieces = shared_->pieces;
  // Small pieces are joined, up to the size that a pipe keeps apart from other processes' writes.
  if (!pieces.empty() && pieces.back().size() + piece.size() <= PIPE_BUF) {
    pieces.back().append(piece.in_memory());
    return last_;
  }
  pieces.push_back(std::move(piece));
  lock.unlock();
  shared_->has_work.notify_one();
  return ++last_;
}

bool Writer::is_done(Ticket ticket) const { return ticket <= done_; }

int Writer::error(Ticket ticket) const {
  const int error = shared_->error;
  return error != 0 && shared_->first_failed <= std::min(ticket, done_) ? error : 0;
}

std::uint64_t Writer::unwritten_bytes() const { return shared_->unwritten_bytes; }

void Writer::wait_on(Wait& wait) const {
  if (!is_idle()) wait.on(shared_->progress->fd());
}

void Writer::advance(const Wait& wait) {
  if (is_idle()) return;
  if (wait.ready(shared_->progress->fd())) shared_->progress->clear();
  done_ = shared_->done;
}

}  // namespace tq::os
