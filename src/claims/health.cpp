#include "claims/health.h"

#include <algorithm>

#include "base/backoff.h"

namespace tq::claims {
namespace {

constexpr Duration shortest_pause = 10ms;
constexpr Duration pause_after_refusal = 5s;

// A connection that was merely lost is back well within this time.
constexpr Duration longest_hold_up = 1s;

}  // namespace

void Health::note_failure(QueueId queue, const Error& error) {
  Trouble& trouble = troubles_.try_emplace(queue, Trouble{error}).first->second;
  if (!trouble.error.is_outage()) trouble.since = now();
  trouble.error = error;
  const Duration patience = client_.patience_for(error);
  const bool rides_out = rides_out_outages_ && (has_been_served_ || patience > 0s);
  trouble.is_given_up = !error.is_outage() || (!rides_out && now() - trouble.since >= patience);
  // A wrong password needs someone to act, even if the outage began for another reason.
  const bool is_news = !logged_outage_since_ ||
                       (error.code() == Code::wrong_password && logged_code_ != error.code());
  if (!trouble.is_given_up && rides_out_outages_ && is_news) {
    logged_outage_since_ = logged_outage_since_.value_or(now());
    logged_code_ = error.code();
    events_.messages.push_back(cat(error.what(), "; trying again until it is back"));
  }
}

void Health::note_answer(QueueId queue) {
  if (!is_down(queue)) return;
  troubles_.erase(queue);
  back_since_ = now();
  if (logged_outage_since_ && !any_down()) {
    events_.messages.push_back(
        cat("the server is back after ", format_duration(now() - *logged_outage_since_)));
    logged_outage_since_.reset();
  }
}

void Health::note_claim_answer(QueueId queue) {
  has_been_served_ = true;
  note_answer(queue);
  troubles_.erase(queue);
}

bool Health::is_down(QueueId queue) const {
  const auto found = troubles_.find(queue);
  return found != troubles_.end() && !found->second.is_given_up;
}

bool Health::any_down() const {
  return std::ranges::any_of(troubles_,
                             [](const auto& entry) { return !entry.second.is_given_up; });
}

std::vector<Reach> Health::reach() const {
  std::vector<Reach> all(queues_.size());
  for (const auto& [urgent, trouble] : troubles_) {
    all[urgent] = {trouble.is_given_up ? Reach::Health::given_up : Reach::Health::down,
                   trouble.is_due, false};
    const bool holds_up_all = !client_.has_slots() || now() < trouble.since + longest_hold_up;
    for (QueueId queue = urgent + 1; queue < all.size() && !trouble.is_given_up; ++queue) {
      if (holds_up_all || queues_[urgent].slot() == queues_[queue].slot()) {
        all[queue].is_servable = false;
      }
    }
  }
  return all;
}

bool Health::may_try(QueueId queue) const {
  const auto found = troubles_.find(queue);
  return found == troubles_.end() || found->second.is_due;
}

void Health::begin_exchange() {
  for (auto& [queue, trouble] : troubles_) {
    trouble.is_due = now() >= trouble.next_try;
    // A consumer with no queue left to serve ends, and prints the error then.
    const bool goes_on = trouble.is_given_up && troubles_.size() < queues_.size();
    if (goes_on &&
        std::exchange(logged_refusals_[queue], trouble.error.what()) != trouble.error.what()) {
      events_.messages.push_back(
          cat(queues_[queue].name(), " is not served for now: ", trouble.error.what()));
    }
  }
}

void Health::end_exchange(os::Wait& wait, Duration longest_pause) {
  if (troubles_.empty()) return;
  // The pause grows with the length of the outage. Queues that failed together are tried together.
  const Time start = now();
  const double jitter = random_fraction();
  for (auto& [queue, trouble] : troubles_) {
    if (trouble.is_due || trouble.next_try == never) {
      const Duration pause =
          std::min(longest_pause,
                   shortest_pause + (start - trouble.since) / shortest_pause / 2 * shortest_pause);
      trouble.next_try =
          start + (trouble.is_given_up
                       ? pause_after_refusal
                       : std::chrono::duration_cast<Duration>(pause * (1 - jitter / 4)));
    }
    trouble.is_due = false;
    wait.until(trouble.next_try);
  }
  if (!events_.messages.empty()) wait.skip();
}

void Health::try_all_now() {
  for (auto& [queue, trouble] : troubles_) trouble.next_try = Time{};
}

void Health::describe(Status& status) const {
  if (troubles_.empty()) return;
  status.error = troubles_.begin()->second.error;
  status.is_blocked = any_down();
  status.has_no_queue_left = troubles_.size() == queues_.size() && !any_down();
}

}  // namespace tq::claims
