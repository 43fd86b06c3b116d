#include "queue/leased_source.h"

#include <algorithm>

#include "queue/census.h"

namespace tq::queue {
namespace {

constexpr Duration longest_quiet = 5s;

// Frequent, so that a consumer that is draining soon knows who is alive.
constexpr Duration longest_between_renewals = 1s;

// A claim made ahead decided priority then, so it must not wait for a sink that has slowed down.
constexpr Duration longest_ahead = 50ms;

bool includes(const Group& group, const Queue* queue) {
  return std::ranges::find(group, queue) != group.end();
}

}  // namespace

LeasedSource::LeasedSource(redis::Client& client, const Queues& queues,
                           std::vector<std::uint64_t> weights, Terms terms, Role role)
    : client_(client),
      queues_(queues),
      turns_(queues, std::move(weights)),
      leases_(client, terms),
      wakeups_(client, queues),
      role_(role) {}

void LeasedSource::notice(const os::Wait& wait) {
  if (wakeups_.notice(wait) || now() >= next_due_) {
    state_ = State::unknown;
    next_due_ = never;
  }
}

std::optional<Batch> LeasedSource::claim(Demand demand) {
  if (state_ != State::unknown) return std::nullopt;
  if (role_ == Role::releaser) demand = {};
  if (leases_.terms().interval > 0s) demand = {std::min<std::size_t>(demand.tasks, 1), 0};
  send_verdicts(false);
  renew_if_due();
  next_due_ = never;
  retry_pending_ = false;
  paused_.clear();
  const std::vector<Group> groups = turns_.groups(client_.is_cluster());
  if (groups.size() > 1) demand.soon = 0;
  for (const Group& group : groups) {
    if (auto batch = claim_from(group, demand)) return batch;
    if (state_ == State::limited) return std::nullopt;
  }
  tidied_ = now();
  if (next_due_ > now()) state_ = State::empty;
  return std::nullopt;
}

std::optional<Batch> LeasedSource::claim_from(const Group& group, Demand demand) {
  while (true) {
    Claim claim = ahead_ ? *std::exchange(ahead_, std::nullopt) : send_claim(group, demand.tasks);
    Answer answer = receive_answer(claim);
    if (auto* taken = std::get_if<Taken>(&answer)) {
      Batch batch = accept(claim, std::move(*taken), demand);
      if (!batch.tasks.empty()) return batch;
    } else if (auto* abandoned = std::get_if<Abandoned>(&answer)) {
      renewed_ = Time{};  // Some of them may be this consumer's own.
      renew_if_due();
      failed_in_recovery_ += leases_.recover(std::move(*abandoned));
    } else if (const auto* limited = std::get_if<Limited>(&answer)) {
      state_ = State::limited;
      next_due_ = now() + limited->wait;
      return std::nullopt;
    } else {
      const Nothing& nothing = std::get<Nothing>(answer);
      if (nothing.next_due) next_due_ = std::min(next_due_, now() + *nothing.next_due);
      retry_pending_ = retry_pending_ || nothing.retry_pending;
      paused_.insert(paused_.end(), nothing.paused.begin(), nothing.paused.end());
      return std::nullopt;
    }
  }
}

Claim LeasedSource::send_claim(const Group& group, std::size_t wanted) {
  std::vector<Verdict> finished;
  for (auto verdict = unsent_.begin(); verdict != unsent_.end();) {
    const bool carried = verdict->simple && includes(group, verdict->hold.queue);
    if (carried) finished.push_back(std::move(*verdict));
    verdict = carried ? unsent_.erase(verdict) : verdict + 1;
  }
  const bool recover = recover_from_ && now() >= *recover_from_;
  return leases_.claim(group, wanted, std::move(finished), recover, last_served_, shared_age());
}

Answer LeasedSource::receive_answer(Claim& claim) {
  try {
    Answer answer = leases_.answer(claim);
    claim.finished.clear();
    if (!std::holds_alternative<Abandoned>(answer)) {
      for (const Queue* queue : claim.group) wakeups_.calm(queue);
    }
    // The others were cut off too, and get one lease in which to renew theirs.
    if (!recover_from_) recover_from_ = now() + leases_.terms().lease;
    if (*recover_from_ > now()) next_due_ = std::min(next_due_, *recover_from_);
    return answer;
  } catch (const Error& error) {
    std::ranges::move(claim.finished, std::back_inserter(unsent_));
    if (error.fault() == Fault::reply_lost || error.fault() == Fault::refused) doubt(claim);
    throw;
  }
}

Batch LeasedSource::accept(Claim& claim, Taken taken, Demand demand) {
  if (held_.empty() && role_ == Role::visitor && shared_age() == 0s) renewed_ = now();
  last_served_ = taken.hold.queue;
  suspects_.reset();
  turns_.served(last_served_, taken.count);
  // Before the tasks are read, so that the server has work while they are.
  if (demand.soon > 0) {
    ahead_ = send_claim(turns_.order(), demand.soon);
    ahead_until_ = now() + longest_ahead;
  }
  try {
    for (const Queue& queue : queues_) {
      if (leases_.terms().interval > 0s && !includes(claim.group, &queue)) leases_.pace(queue);
    }
    Batch batch = leases_.fetch(claim, std::move(taken));
    if (!batch.tasks.empty()) held_.push_back({batch.queue, batch.hold});
    return batch;
  } catch (const Error&) {
    doubt(claim);
    throw;
  }
}

void LeasedSource::doubt(Claim& claim) {
  for (const Queue* queue : claim.group) {
    doubtful_.push_front({{queue, queue->hold_key(claim.hold_name)}});
  }
}

void LeasedSource::cancel_ahead() {
  if (!ahead_) return;
  Claim claim = *std::exchange(ahead_, std::nullopt);
  Answer answer = receive_answer(claim);
  if (auto* taken = std::get_if<Taken>(&answer)) {
    doubtful_.push_front({taken->hold});
    leases_.fetch(claim, std::move(*taken));
  }
}

void LeasedSource::settle(Settlement settlement) {
  Batch& batch = settlement.batch;
  std::erase_if(held_, [&](const Hold& hold) { return hold.key == batch.hold; });
  const bool simple = settlement.handled == batch.tasks.size() && settlement.failures.empty() &&
                      batch.histories.empty();
  unsent_.push_front({{batch.queue, std::move(batch.hold)},
                      settlement.handled,
                      std::move(settlement.failures),
                      simple});
  if (!simple) state_ = State::unknown;
}

// The latest claim first, so that the earliest task ends up at the head.
void LeasedSource::send_verdicts(bool simple_too) {
  if (now() >= ahead_until_) cancel_ahead();
  const bool needed = !doubtful_.empty() || !std::ranges::all_of(unsent_, &Verdict::simple);
  if (needed) cancel_ahead();
  if (!needed && !simple_too) return;
  for (; !doubtful_.empty(); doubtful_.pop_front()) queue::settle(client_, doubtful_.front());
  std::ranges::stable_sort(unsent_, std::greater{}, [](const Verdict& verdict) {
    return parse_hold_key(verdict.hold.key).id;
  });
  for (; !unsent_.empty(); unsent_.pop_front()) queue::settle(client_, unsent_.front());
}

std::vector<std::string> LeasedSource::maintain() {
  send_verdicts(true);
  renew_if_due();
  // A busy consumer still releases what is due and recovers what is abandoned. An idle one looks,
  // in case a wake-up was lost with a link or with a consumer that died.
  if (now() >= tidying()) {
    tidied_ = now();
    if (state_ == State::unknown) wakeups_.stir_all();
    state_ = State::unknown;
  }
  return_stirred();
  return std::exchange(lost_, {});
}

void LeasedSource::return_stirred() {
  if (!wakeups_.any_stirred()) return;
  cancel_ahead();
  for (const Group& group : turns_.groups(client_.is_cluster())) {
    if (std::ranges::any_of(group,
                            [&](const Queue* queue) { return wakeups_.is_stirred(queue); })) {
      claim_from(group, {});
    }
  }
  state_ = State::unknown;
}

// A new lease starts this old, to end with the consumer's others. They are then recovered in order.
Duration LeasedSource::shared_age() const {
  const Duration age = now() - renewed_;
  return age < std::min(leases_.terms().lease / 3, longest_between_renewals) ? age : 0s;
}

Time LeasedSource::tidying() const {
  return tidied_ + std::min(leases_.terms().lease, wakeups_.is_deaf() ? 1s : longest_quiet);
}

Time LeasedSource::renewal() const {
  if (held_.empty() && role_ != Role::consumer) return never;
  if (renewed_ == Time{}) return renewed_;
  return renewed_ + std::min(leases_.terms().lease / 3,
                             held_.empty() ? longest_quiet : longest_between_renewals);
}

void LeasedSource::renew_if_due() {
  const Time start = now();
  if (start < renewal()) return;
  for (const Queue& queue : queues_) {
    for (std::string& key : leases_.renew(queue, held_, role_ == Role::consumer)) {
      std::erase_if(held_, [&](const Hold& hold) { return hold.key == key; });
      lost_.push_back(std::move(key));
    }
  }
  renewed_ = start;
}

void LeasedSource::park(Time /*until*/) {
  if (state_ != State::empty) return;
  if (wakeups_.subscribe()) {
    state_ = State::unknown;
    return;
  }
  for (const Queue& queue : queues_) {
    if (role_ != Role::releaser && !includes(paused_, &queue)) wakeups_.park(queue);
  }
}

void LeasedSource::wait_on(os::Wait& wait, bool hungry) const {
  wakeups_.wait_on(wait);
  wait.until(std::min(renewal(), tidying()));
  if (ahead_) wait.until(ahead_until_);
  if (hungry) wait.until(state_ == State::unknown ? Time{} : next_due_);
}

// A living consumer renews or settles within a second. A dead one's tasks are still this drain's.
bool LeasedSource::is_drained() {
  if (state_ != State::empty || role_ == Role::releaser) return state_ == State::empty;
  if (retry_pending_) return false;
  if (suspects_ && suspects_->empty()) return true;
  std::map<std::string, std::int64_t> unchanged;
  for (const Queue& queue : queues_) {
    for (auto& [key, expiry] : list_holds(client_, queue)) {
      if (!suspects_ || (suspects_->contains(key) && suspects_->at(key) == expiry)) {
        unchanged[key] = expiry;
      }
    }
  }
  suspects_ = std::move(unchanged);
  // Even with no suspect, one may have been put back since the last claim.
  next_due_ = std::min(next_due_, now() + (suspects_->empty() ? 0ms : 50ms));
  return false;
}

void LeasedSource::reconnect() {
  wakeups_.drop();
  if (auto claim = std::exchange(ahead_, std::nullopt)) {
    std::ranges::move(claim->finished, std::back_inserter(unsent_));
    doubt(*claim);
  }
  state_ = State::unknown;
  renewed_ = Time{};
  recover_from_.reset();
}

void LeasedSource::close() {
  if (state_ == State::empty && (role_ == Role::visitor || suspects_)) {
    for (const Queue* queue : paused_) say(cat(queue->name(), " is paused; see tq resume"));
  }
  wakeups_.cancel();
  cancel_ahead();
  send_verdicts(true);
  return_stirred();
  for (const Queue& queue : queues_) {
    if (role_ == Role::consumer) leases_.leave(queue);
  }
}

}  // namespace tq::queue
