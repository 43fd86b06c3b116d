#include "calls/roster.h"

#include <utility>

namespace tq::calls {

bool Roster::is_open(std::uint64_t number) const {
  return number >= first_ && number < end() &&
         entries_[static_cast<std::size_t>(number - first_)].is_open;
}

const os::Shelf::Piece& Roster::task(std::uint64_t number) const {
  return entries_[static_cast<std::size_t>(number - first_)].result.task;
}

void Roster::add(std::string_view task) {
  entries_.push_back({{shelf_.put(task)}});
  ++open_tasks_;
}

void Roster::apply(const queue::Frame& frame) {
  std::visit(
      [this](const auto& each) {
        if (is_open(each.number)) accept(each);
      },
      frame);
}

void Roster::accept(const queue::OutputPart& part) {
  Entry& entry = at(part.number);
  // Only the last attempt counts.
  if (std::exchange(entry.run, part.run) != part.run) {
    entry.result.output.clear();
    entry.size = 0;
  }
  if (part.offset != entry.size) return;
  entry.result.output.push_back(shelf_.put(part.bytes));
  entry.size += part.bytes.size();
}

void Roster::accept(const queue::Answer& answer) {
  Entry& entry = at(answer.number);
  Result& result = entry.result;
  if (!answer.reason.empty()) result.reason = shelf_.put(answer.reason);
  if (!last_consumer_ || *last_consumer_ != answer.consumer) {
    last_consumer_ = std::make_shared<std::string>(answer.consumer);
  }
  result.consumer = last_consumer_;
  result.outcome = answer.has_failed ? Outcome::failed : Outcome::done;
  result.attempts = answer.attempts;
  result.fate = answer.receipt.fate;
  // A failover can lose parts that the server had taken.
  const std::uint64_t size = entry.run == answer.run ? entry.size : 0;
  if (result.fate == queue::Fate::sent && size != answer.receipt.size) {
    result.fate = queue::Fate::lost;
  }
  if (result.fate != queue::Fate::sent || size == 0) result.output.clear();
  close(answer.number);
}

void Roster::presume(std::uint64_t number, Outcome outcome) {
  if (is_open(number)) at(number).result.outcome = outcome;
}

void Roster::close(std::uint64_t number) {
  if (!is_open(number)) return;
  Entry& entry = at(number);
  if (!entry.result.consumer) entry.result.output.clear();
  entry.is_open = false;
  --open_tasks_;
}

std::optional<Result> Roster::take() {
  if (entries_.empty() || entries_.front().is_open) return std::nullopt;
  Result result = std::move(entries_.front().result);
  entries_.pop_front();
  ++first_;
  return result;
}

}  // namespace tq::calls
