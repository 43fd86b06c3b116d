#include "support/clock.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "os/fd.h"

namespace tq::test {

Clock::Clock() {
  const Path path = folder_.path() / "offset";
  write_file(path, std::string(sizeof *offset_, '\0'));
  const os::Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  void* mapped = mmap(nullptr, sizeof *offset_, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped == MAP_FAILED) throw std::runtime_error("cannot map the clock's offset");
  offset_ = static_cast<std::atomic<std::int32_t>*>(mapped);
}

Clock::~Clock() { munmap(offset_, sizeof *offset_); }

Words Clock::environment() const {
  return {"LD_PRELOAD=" TQ_CLOCK_LIBRARY,
          cat("TQ_TEST_CLOCK=", folder_.path().string(), "/offset")};
}

std::string Clock::prefix() const {
  // AddressSanitizer would otherwise insist on being the first library.
  std::string command = "env ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 ";
  for (const std::string& variable : environment()) command += cat("'", variable, "' ");
  return command;
}

}  // namespace tq::test
