#include "queue/uniqueness.h"

#include "base/backoff.h"
#include "os/signals.h"
#include "queue/scripts.h"
#include "queue/walk.h"

namespace tq::queue {
namespace {

// How long a killed producer keeps the others waiting.
constexpr Duration lock_time = 5s;

}  // namespace

Uniqueness::Uniqueness(redis::Client& client, const Queue& queue, std::string token)
    : client_(client), queue_(queue), token_(std::move(token)) {
  for (Backoff backoff(500us, 50ms); !lock(lock_time, true);) os::sleep_for(backoff.next());
}

Uniqueness::~Uniqueness() {
  // Once, and with no waiting for the server to recover: the lock expires anyway.
  if (std::uncaught_exceptions() > 0) client_.never_wait();
  try {
    lock(0s, false);
  } catch (const std::exception&) {
    return;
  }
}

// In the order in which tasks travel, so that none can slip past the search.
void Uniqueness::search() {
  const auto go_on = [&] {
    keep();
    return !new_.empty();
  };
  for (const Part part : {Part::list, Part::inbox}) {
    read_list(client_, queue_.key(part), [&](std::span<const redis::Value> tasks) {
      for (const redis::Value& task : tasks) exclude(task.text);
      return go_on();
    });
  }
  for (const State state : {State::running, State::delayed}) {
    Selection all{.state = state, .match = {}};
    peek(client_, queue_, all, [&](std::span<const Record> records) {
      for (const Record& record : records) exclude(record.task);
      return go_on();
    });
  }
}

bool Uniqueness::is_new(const std::string_view& task) const {
  const auto found = new_.find(task);
  return found != new_.end() && found->second == &task;
}

void Uniqueness::keep() {
  if (now() - extended_ > lock_time / 5) lock(lock_time, false);
}

bool Uniqueness::lock(Duration time, bool take) {
  extended_ = now();
  redis::Command script(scripts::lock, 1);
  return client_
             .call(script.key(queue_.key(Part::unique)).add(token_, time / 1ms, take ? "1" : "0"))
             .integer == 1;
}

}  // namespace tq::queue
