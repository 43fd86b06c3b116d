#include "claims/holds.h"

#include <algorithm>

namespace tq::claims {
namespace {

using Stage = Hold::Stage;

// An asked hold is made, if at all, after every hold that is known.
constexpr std::uint64_t order_of_asked = std::uint64_t{1} << 62U;

}  // namespace

Hold& HoldTable::add_asked(std::uint64_t claim, std::vector<Hold::Place> places, std::size_t size) {
  return holds_.emplace_back(Hold{
      .places = std::move(places), .claim = claim, .size = size, .order = order_of_asked + claim});
}

Hold* HoldTable::find_asked(std::uint64_t claim) {
  const auto found = std::ranges::find_if(
      holds_, [&](const Hold& hold) { return hold.claim == claim && hold.stage == Stage::asked; });
  return found == holds_.end() ? nullptr : &*found;
}

Hold* HoldTable::find(std::string_view key) {
  const auto found = std::ranges::find_if(holds_, [&](const Hold& hold) {
    return std::ranges::find(hold.places, key, &Hold::Place::key) != hold.places.end();
  });
  return found == holds_.end() ? nullptr : &*found;
}

Hold* HoldTable::find_all_done(const Group& queues) {
  const auto found = std::ranges::find_if(holds_, [&](const Hold& hold) {
    return hold.is_all_done() && !hold.request &&
           std::ranges::find(queues, hold.queue()) != queues.end();
  });
  return found == holds_.end() ? nullptr : &*found;
}

void HoldTable::note_claimed(Hold& hold, std::size_t place, std::size_t size, std::uint64_t order) {
  std::swap(hold.places.front(), hold.places.at(place));
  hold.places.resize(1);
  hold.stage = Stage::claimed;
  hold.size = size;
  hold.order = order;
  hold.batch = std::make_shared<Batch>(Batch{hold.queue(), hold.key()});
}

Hold* HoldTable::next_claimed() {
  Hold* next = nullptr;
  for (Hold& hold : holds_) {
    if (hold.stage == Stage::claimed && (next == nullptr || hold.order < next->order)) next = &hold;
  }
  return next;
}

void HoldTable::end(Settlement settlement) {
  Hold& hold = *std::ranges::find_if(
      holds_, [&](const Hold& each) { return each.batch == settlement.batch; });
  hold.stage = Stage::ended;
  hold.handled = settlement.handled;
  hold.failures = std::move(settlement.failures);
  // Tasks that failed or go back stay in memory, in case the server has lost its copy.
  if (hold.is_all_done()) hold.batch.reset();
  if (hold.handled < hold.size) put_back_unstarted();
}

void HoldTable::put_back(Hold& hold) {
  hold.stage = Stage::ended;
  hold.request.reset();
  if (!hold.has_tasks_here()) hold.batch.reset();
  for (; hold.places.size() > 1; hold.places.pop_back()) {
    holds_.push_back(
        {.stage = Stage::ended, .places = {std::move(hold.places.back())}, .order = hold.order});
  }
}

void HoldTable::put_back_unstarted() {
  for (Hold& hold : holds_) {
    if (hold.is_unstarted()) put_back(hold);
  }
}

void HoldTable::add_put_back(Hold::Place place) { put_back(add_asked(0, {std::move(place)}, 0)); }

std::vector<Hold*> HoldTable::unsettled() {
  std::vector<Hold*> found;
  for (Hold& hold : holds_) {
    if (hold.stage == Stage::ended && !hold.request) found.push_back(&hold);
  }
  std::ranges::sort(found, std::greater{}, &Hold::order);
  return found;
}

void HoldTable::remove(const Hold& hold) {
  holds_.erase(std::ranges::find_if(holds_, [&](const Hold& each) { return &each == &hold; }));
}

}  // namespace tq::claims
