#include "consume/persistent_sink.h"

#include <algorithm>

namespace tq::consume {

PersistentSink::PersistentSink(WorkerRules rules, std::size_t jobs)
    : rules_(std::move(rules)), children_(jobs) {
  for (std::size_t slot = 0; slot < jobs; ++slot) {
    workers_.emplace_back(rules_, Process(children_, slot), report());
  }
}

Demand PersistentSink::demand() const {
  return {std::ranges::any_of(workers_, &Worker::is_free) ? rules_.batch : 0};
}

void PersistentSink::start(Batch batch) {
  std::ranges::find_if(workers_, &Worker::is_free)->start(std::move(batch));
}

void PersistentSink::wait_on(os::Wait& wait) {
  children_.wait_on(wait);
  for (const Worker& worker : workers_) worker.wait_on(wait);
}

void PersistentSink::advance(const os::Wait& wait) {
  children_.reap(wait);
  for (Worker& worker : workers_) worker.advance(wait);
}

void PersistentSink::wind_down() {
  for (Worker& worker : workers_) worker.wind_down();
}

void PersistentSink::interrupt(std::optional<std::string_view> hold) {
  for (Worker& worker : workers_) worker.interrupt(hold);
}

bool PersistentSink::is_idle() const { return std::ranges::none_of(workers_, &Worker::is_running); }

}  // namespace tq::consume
