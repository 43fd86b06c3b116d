// Turns an error into a message and an exit code.
#include <malloc.h>

#include "base/error.h"
#include "cli/command_line.h"
#include "os/signals.h"

namespace {

int report(tq::Fault fault, std::string_view message) {
  using tq::Fault;
  // The message may have to wait for a stalled log.
  const std::optional<int> signal = tq::os::unblock_stop_signals();
  tq::say(message);
  switch (fault) {
    case Fault::usage: return 2;
    case Fault::refused:
    case Fault::unreachable:
    case Fault::busy:
    case Fault::read_only:
    case Fault::reply_lost: return 3;
    case Fault::data: return 4;
    case Fault::full: return 5;
    case Fault::interrupted: break;
  }
  tq::os::die_of(signal.value_or(SIGTERM));
}

}  // namespace

int main(int argc, char** argv) {
  tq::os::occupy_standard_streams();
  tq::os::set_up_signals();
  // By default, malloc returns each batch's memory to the kernel, and the next batch faults it in
  // again.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  try {
    return static_cast<int>(tq::cli::run({argv + std::min(argc, 1), argv + argc}));
  } catch (const tq::Error& error) {
    return report(error.fault(), error.what());
  } catch (const std::bad_alloc&) {
    return report(tq::Fault::data, "out of memory; a task needs about three times its size");
  }
}
