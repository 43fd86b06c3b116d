// A library for LD_PRELOAD that adds an offset to the time of day. The offset is the number of
// seconds in the file $TQ_TEST_CLOCK, which is mapped so that a change takes effect at once.
// The time comes straight from the kernel, since dlsym allocates and Redis's allocator reads
// clocks.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

const std::atomic<std::int32_t>* offset = nullptr;

[[gnu::constructor]] void map_offset() {
  const char* path = std::getenv("TQ_TEST_CLOCK");
  const int file = path != nullptr ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return;
  void* mapped = mmap(nullptr, sizeof *offset, PROT_READ, MAP_SHARED, file, 0);
  if (mapped != MAP_FAILED) offset = static_cast<const std::atomic<std::int32_t>*>(mapped);
  close(file);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" int clock_gettime(clockid_t clock, timespec* result) noexcept {
  if (syscall(SYS_clock_gettime, clock, result) != 0) return -1;
  const bool is_time_of_day = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
  if (is_time_of_day && offset != nullptr) result->tv_sec += offset->load();
  return 0;
}

extern "C" int gettimeofday(timeval* result, void* /*zone*/) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  *result = {now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

extern "C" time_t time(time_t* result) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (result != nullptr) *result = now.tv_sec;
  return now.tv_sec;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
