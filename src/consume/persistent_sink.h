// Hands batches to whichever persistent command is free.
#pragma once

#include <deque>

#include "consume/worker.h"

namespace tq::consume {

class PersistentSink final : public Sink {
 public:
  PersistentSink(WorkerRules rules, std::size_t jobs);

  [[nodiscard]] Demand demand() const override;
  void start(Batch batch) override;
  void wait_on(os::Wait& wait) override;
  void advance(const os::Wait& wait) override;
  void wind_down() override;
  void interrupt(std::optional<std::string_view> hold) override;
  [[nodiscard]] bool is_idle() const override;

 private:
  WorkerRules rules_;
  os::Children children_;
  std::deque<Worker> workers_;
};

}  // namespace tq::consume
