// A library for LD_PRELOAD that stops the time of day at the microsecond in the file
// $TQ_TEST_CLOCK. The file is mapped, so a change takes effect at once. Other clocks run on, and
// come straight from the kernel, since dlsym allocates and Redis's allocator reads clocks.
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

const std::atomic<std::int64_t>* microseconds = nullptr;

[[gnu::constructor]] void map_time() {
  const char* path = std::getenv("TQ_TEST_CLOCK");
  const int file = path != nullptr ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return;
  void* mapped = mmap(nullptr, sizeof *microseconds, PROT_READ, MAP_SHARED, file, 0);
  if (mapped != MAP_FAILED) microseconds = static_cast<const std::atomic<std::int64_t>*>(mapped);
  close(file);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" int clock_gettime(clockid_t clock, timespec* result) noexcept {
  const bool is_time_of_day = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
  if (!is_time_of_day || microseconds == nullptr) {
    return static_cast<int>(syscall(SYS_clock_gettime, clock, result));
  }
  const std::int64_t now = microseconds->load();
  *result = {now / 1'000'000, static_cast<long>(now % 1'000'000 * 1000)};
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
