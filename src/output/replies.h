// The outputs that jobs have kept with their results. Those of called tasks go to their callers, if
// the consumer has --reply, and all others to stdout. A result is passed on only after that, so a
// task is never done before its output is somewhere.
#pragma once

#include <list>

#include "output/console.h"
#include "output/sink.h"

namespace tq::output {

class Replies {
 public:
  // With no client, nothing is sent.
  Replies(redis::Client* client, Console& console, SinkEvents& events)
      : client_(client), console_(console), events_(events) {}

  // Passes the result on to the events, at once or later.
  void add(BatchResult result);

  void wait_on(os::Wait& wait) const;
  void advance();

  // Prints what has not been sent, and waits only briefly for that.
  void abandon();

  [[nodiscard]] bool is_idle() const { return deliveries_.empty(); }
  [[nodiscard]] bool has_printed() const { return has_printed_; }

  // How many jobs should stay free, so that outputs do not pile up.
  [[nodiscard]] std::size_t backlog() const;

 private:
  struct Delivery {
    BatchResult result;
    std::optional<calls::Upload> upload{};
    std::optional<os::Writer::Ticket> printing{};
  };

  bool deliver(Delivery& delivery);
  os::Writer::Ticket print_unsent(BatchResult& result);

  redis::Client* client_;
  Console& console_;
  SinkEvents& events_;
  std::list<Delivery> deliveries_;
  std::optional<Time> outage_at_;
  Time give_up_at_ = never;
  bool has_printed_ = false;
};

}  // namespace tq::output
