// Tasks by plain RPOP and BRPOP, with no script and no other key, for --at-most-once. Only a task
// that certainly had no effect is put back, and only once, so none repeats.
#pragma once

#include <deque>

#include "base/batch_size.h"
#include "claims/health.h"
#include "claims/parking.h"
#include "claims/turns.h"

namespace tq::claims {

class PlainSource final : public Source {
 public:
  PlainSource(redis::Client& client, const Queues& queues, Turns turns, bool rides_out_outages,
              bool waits, std::size_t most_parked);

  Events receive() override;
  BatchPtr take(const Demand& demand) override;
  void settle(Settlement settlement) override;
  void send(const Demand& demand, os::Wait& wait) override;
  void close() override;
  [[nodiscard]] Status status() const override;

 private:
  // An RPOP on its way, or with a size of 0, a TYPE that asks whether the list exists.
  struct Pop {
    QueueId queue;
    std::size_t size;
    redis::RequestPtr request;
  };

  // Tasks on their way back to the head of their queue.
  struct Return {
    BatchPtr batch;
    std::size_t first;
    std::size_t end;
    redis::RequestPtr request{};
    bool needs_script = false;  // A server at maxmemory refuses a plain push.
  };

  enum class Content { unknown, none, some };

  void note_answer(QueueId queue, const std::optional<Error>& error);
  void receive_pop(const Pop& pop);
  void receive_wake_up(Parking::WakeUp wake_up);
  void receive_return();
  void send_return();
  void send_probes();
  void send_pops(const Demand& demand);
  void park();
  [[nodiscard]] Group servable() const;
  [[nodiscard]] QueueId id_of(std::string_view name) const;

  redis::Client& client_;
  const Queues& queues_;
  Turns turns_;
  bool waits_;
  Events events_;
  Health health_;
  Parking parking_;
  BatchSize size_;
  std::map<QueueId, Content> contents_;
  std::list<Pop> pops_;
  std::map<QueueId, redis::RequestPtr> probes_;
  std::deque<BatchPtr> popped_;  // Not yet taken, earliest first.
  std::deque<Return> returns_;   // Earliest first, so they are sent from the back.
  bool is_outdated_ = true;      // Time has passed since contents_ was learnt.
  bool is_closed_ = false;
  bool has_lost_tasks_ = false;
};

}  // namespace tq::claims
