#include "output/replies.h"

#include <algorithm>

namespace tq::output {
namespace {

constexpr Duration time_to_print = 1s;

// Its tasks go back, since their output is lost.
void disbelieve(BatchResult& result) {
  result.begun += std::exchange(result.settlement.handled, 0);
  result.settlement.failures.clear();
}

}  // namespace

void Replies::add(BatchResult result) {
  const bool sends = client_ != nullptr && !result.settlement.batch->tickets.empty();
  if (!sends && result.outputs.ends.empty()) {
    events_.results.push_back(std::move(result));
    return;
  }
  Delivery& delivery = deliveries_.emplace_back(Delivery{std::move(result)});
  if (sends) {
    delivery.upload.emplace(*client_, delivery.result.settlement, delivery.result.outputs,
                            outage_at_);
  }
  if (deliver(delivery)) deliveries_.pop_back();
}

void Replies::wait_on(os::Wait& wait) const {
  for (const Delivery& delivery : deliveries_) {
    if (delivery.upload) delivery.upload->wait_on(wait);
    wait.until(give_up_at_);
  }
}

void Replies::advance() {
  deliveries_.remove_if([this](Delivery& delivery) { return deliver(delivery); });
}

void Replies::abandon() { give_up_at_ = std::min(give_up_at_, now() + time_to_print); }

// A small output is sent beside the claim for the next task, and has arrived before that starts.
std::size_t Replies::backlog() const {
  return static_cast<std::size_t>(std::ranges::count_if(deliveries_, [](const Delivery& delivery) {
    return delivery.printing || delivery.result.outputs.bytes.size() > os::Spool::default_limit;
  }));
}

// Returns true if it has passed the result on.
bool Replies::deliver(Delivery& delivery) {
  try {
    if (delivery.upload) {
      delivery.upload->advance();
      if (give_up_at_ != never) delivery.upload->abandon();
      if (!delivery.upload->is_over()) return false;
    }
    if (!delivery.printing) delivery.printing = print_unsent(delivery.result);
    const os::Writer& writer = console_.writer(Stream::out);
    const bool is_written = writer.is_done(*delivery.printing);
    if (!is_written && now() < give_up_at_) return false;
    if (!is_written || writer.error(*delivery.printing) != 0) disbelieve(delivery.result);
  } catch (const Error& error) {
    events_.error = error;
    disbelieve(delivery.result);
  }
  delivery.result.outputs = {};
  events_.results.push_back(std::move(delivery.result));
  return true;
}

os::Writer::Ticket Replies::print_unsent(BatchResult& result) {
  const claims::Settlement& settlement = result.settlement;
  calls::Outputs& outputs = result.outputs;
  std::vector<bool> is_sent(settlement.batch->tasks.size());
  for (std::size_t i = 0; i < settlement.receipts.size(); ++i) {
    is_sent.at(settlement.batch->tickets[i].index) =
        settlement.receipts[i].fate == queue::Fate::sent;
  }
  os::Spool unsent;
  if (std::ranges::none_of(is_sent, [](bool sent) { return sent; })) {
    unsent = std::exchange(outputs.bytes, os::Spool());
    unsent.truncate(outputs.start(settlement.handled));
  } else {
    for (std::size_t task = 0; task < settlement.handled; ++task) {
      const std::uint64_t end = is_sent[task] ? 0 : outputs.start(task + 1);
      for (std::uint64_t at = outputs.start(task); at < end; at += os::Spool::default_limit) {
        unsent.append(outputs.bytes.read(at, static_cast<std::size_t>(std::min<std::uint64_t>(
                                                 end - at, os::Spool::default_limit))));
      }
    }
  }
  if (unsent.size() == 0) return 0;
  has_printed_ = true;
  return console_.write(Stream::out, std::move(unsent));
}

}  // namespace tq::output
