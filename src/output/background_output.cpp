#include "output/background_output.h"

#include <algorithm>

#include "base/error.h"

namespace tq::output {
namespace {

constexpr Duration longest_silence = 1s;

}  // namespace

void BackgroundOutput::adopt(std::list<Relay>& relays) {
  for (Relay& relay : relays) relay.close_command_end();
  relays.remove_if([](const Relay& relay) { return relay.is_closed(); });
  relays_.splice(relays_.end(), relays);
}

void BackgroundOutput::begin_last_wait() {
  if (!silent_since_) silent_since_ = now();
}

void BackgroundOutput::abandon() {
  if (has_late_output_ && !is_over()) {
    console_.say("dropping the further output of a background process, as --grace is over");
  }
  is_abandoned_ = true;
}

void BackgroundOutput::wait_on(os::Wait& wait) {
  for (const Relay& relay : relays_) relay.wait_on(wait);
  // A relay is not read while the reader is behind, and that is no silence.
  is_reader_behind_ = !std::ranges::all_of(relays_, &Relay::is_written);
  if (!is_over() && silent_since_ && !is_reader_behind_) {
    wait.until(*silent_since_ + longest_silence);
  }
}

void BackgroundOutput::advance(const os::Wait& wait, bool is_reader_gone) {
  bool has_output = is_reader_behind_;
  finish_if([&](Relay& relay) {
    has_output = relay.advance(wait) || has_output;
    return relay.is_closed();
  });
  if (silent_since_ && has_output) {
    silent_since_ = now();
    has_late_output_ = true;
  }
  const bool is_silent = silent_since_ && now() >= *silent_since_ + longest_silence;
  if (is_silent || is_abandoned_ || is_reader_gone) {
    finish_if([](const Relay& /*relay*/) { return true; });
  }
}

void BackgroundOutput::finish_if(const std::function<bool(Relay&)>& is_over) {
  relays_.remove_if([&](Relay& relay) {
    try {
      if (!is_over(relay)) return false;
      relay.finish();
    } catch (const Error& error) {
      console_.say(error.what());
    }
    return true;
  });
}

}  // namespace tq::output
