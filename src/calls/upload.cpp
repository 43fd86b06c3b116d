#include "calls/upload.h"

#include <algorithm>

#include "queue/scripts.h"

namespace tq::calls {
namespace {

using queue::Fate;

constexpr std::size_t most_bytes_at_once = std::size_t{1} << 20U;
constexpr Duration pause_in_outage = 100ms;

// After an outage, callers get this long to show that they are alive.
constexpr Duration time_to_return = 15s;

}  // namespace

Upload::Upload(redis::Client& client, claims::Settlement& settlement, const Outputs& outputs,
               std::optional<Time>& outage_at)
    : client_(client),
      batch_(*settlement.batch),
      tickets_(batch_.tickets),
      receipts_(settlement.receipts),
      outputs_(outputs),
      outage_at_(outage_at) {
  for (const queue::Ticket& ticket : tickets_) {
    const std::uint64_t size = ticket.index < settlement.handled ? outputs.size(ticket.index) : 0;
    const Fate fate = size > largest_output ? Fate::large : Fate::sent;
    receipts_.push_back({outputs.is_open ? Fate::open : fate, size});
  }
}

void Upload::advance() {
  entries_.remove_if([this](Entry& entry) { return receive(entry); });
  if (entries_.empty()) prepare_entries();
  for (Entry& entry : entries_) {
    if (!entry.request && now() >= entry.send_at) send(entry);
  }
}

void Upload::wait_on(os::Wait& wait) const {
  for (const Entry& entry : entries_) {
    if (!entry.request) wait.until(entry.send_at);
  }
}

void Upload::abandon() {
  const auto refuse = [this](std::size_t ticket) {
    queue::Receipt& receipt = receipts_[ticket];
    if (receipt.fate == Fate::sent && receipt.size > 0) receipt.fate = Fate::refused;
  };
  for (const Entry& entry : std::exchange(entries_, {})) {
    std::ranges::for_each(entry.tickets, refuse);
  }
  while (next_ < tickets_.size()) refuse(next_++);
}

void Upload::prepare_entries() {
  const std::uint64_t run = queue::run_of(batch_.hold);
  for (std::size_t room = most_bytes_at_once; next_ < tickets_.size() && room > 0;) {
    const queue::Ticket& ticket = tickets_[next_];
    const std::uint64_t total = receipts_[next_].fate == Fate::sent ? receipts_[next_].size : 0;
    if (offset_ < total) {
      auto entry = std::ranges::find(entries_, ticket.caller, &Entry::caller);
      if (entry == entries_.end()) entry = entries_.insert(entry, {ticket.caller});
      const std::string bytes = outputs_.bytes.read(
          outputs_.start(ticket.index) + offset_,
          static_cast<std::size_t>(std::min<std::uint64_t>(room, total - offset_)));
      append_frame(entry->frames, queue::OutputPart{ticket.number, run, offset_, bytes});
      entry->tickets.push_back(next_);
      offset_ += bytes.size();
      room -= bytes.size();
    }
    if (offset_ >= total) {
      ++next_;
      offset_ = 0;
    }
  }
}

void Upload::send(Entry& entry) {
  const queue::Script& script = queue::scripts::reply;
  redis::Command call(script.lua, script.parts.size() + 1 + queue::Queue::keys_of_caller);
  batch_.queue->declare(script, call);
  batch_.queue->declare_caller(entry.caller, call.key(batch_.hold));
  const bool follows_outage = outage_at_ && now() < *outage_at_ + time_to_return;
  call.add(entry.caller, follows_outage ? 1 : 0, entry.frames);
  entry.request = client_.send(std::move(call.repeatable()));
}

// Returns true if the entry has been taken or refused.
bool Upload::receive(Entry& entry) {
  if (!entry.request || !entry.request->is_done) return false;
  const redis::RequestPtr request = std::exchange(entry.request, nullptr);
  const std::optional<Error>& error = request->error;
  if (error && error->is_outage()) {
    outage_at_ = now();
    entry.send_at = now() + pause_in_outage;
    return false;
  }
  Fate fate = error ? Fate::refused : queue::fate_named(request->reply.text);
  if (error && error->code() == Code::out_of_memory) fate = Fate::full;
  for (const std::size_t ticket : entry.tickets) receipts_[ticket].fate = fate;
  return true;
}

}  // namespace tq::calls
