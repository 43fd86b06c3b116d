#include "redis/sentinel.h"

#include <algorithm>

namespace tq::redis {
namespace {

// A subscription can die without a sign, so the question is repeated even with one.
constexpr Duration interval_with_subscription = 30s;
constexpr Duration interval_without_subscription = 100ms;

// After a failure, or news of a failover, a slow sentinel may hold up requests for this long.
constexpr Duration longest_hold = 250ms;

}  // namespace

Sentinels::Sentinels(std::shared_ptr<Dialer> dialer)
    : dialer_(std::move(dialer)), sentinels_(dialer_->settings().url.addresses) {}

const os::Address* Sentinels::primary(os::Blocking blocking) {
  if (subscription_) {
    subscription_->read();
    if (!subscription_->take_messages().empty() || subscription_->has_failed()) ask_again();
  }
  if (!asking_ && now() >= ask_at_) {
    asking_.emplace(
        [dialer = dialer_, sentinels = sentinels_] { return ask_each(*dialer, sentinels); },
        blocking);
  }
  if (asking_ && asking_->is_done()) accept_answer();
  return primary_ && (!asking_ || now() >= hold_until_) ? &*primary_ : nullptr;
}

void Sentinels::accept_answer() {
  try {
    Answer answer = std::exchange(asking_, std::nullopt)->take();
    primary_ = answer.primary;
    subscription_ = std::move(answer.subscription);
    ask_at_ = now() + (subscription_ ? interval_with_subscription : interval_without_subscription);
    std::rotate(sentinels_.begin(), std::ranges::find(sentinels_, answer.sentinel),
                sentinels_.end());
  } catch (const Error&) {
    // While no sentinel answers, the last primary is still the best guess.
    if (!primary_) throw;
    ask_at_ = now() + dialer_->settings().timeout;
  }
}

void Sentinels::note_failure() {
  std::rotate(sentinels_.begin(), sentinels_.begin() + 1, sentinels_.end());
  ask_again();
}

void Sentinels::ask_again() {
  subscription_.reset();
  ask_at_ = Time{};
  hold_until_ = now() + longest_hold;
}

void Sentinels::wait_on(os::Wait& wait) {
  if (subscription_) subscription_->wait_on(wait);
  if (asking_) asking_->wait_on(wait);
  if (asking_ && now() < hold_until_) wait.until(hold_until_);
}

Sentinels::Answer Sentinels::ask_each(Dialer& dialer, const std::vector<os::Address>& sentinels) {
  std::string problems;
  Fault fault = Fault::refused;
  for (const os::Address& sentinel : sentinels) {
    try {
      return ask(dialer, sentinel);
    } catch (const Error& error) {
      problems += cat(problems.empty() ? "" : "; ", error.what());
      if (error.is_outage()) fault = Fault::unreachable;
    }
  }
  throw Error(
      fault, "no sentinel named the primary: ", problems,
      fault == Fault::refused ? "; a sentinel's own password goes in $TQ_SENTINEL_PASSWORD" : "");
}

Sentinels::Answer Sentinels::ask(Dialer& dialer, const os::Address& sentinel) {
  const std::string& service = dialer.settings().url.service;
  auto connection = dialer.dial_sentinel(sentinel);
  // These go in one write, so that no change can fall between the answer and the subscription.
  Command question("SENTINEL");
  question.add("get-master-addr-by-name", service).then("SUBSCRIBE").add("+switch-master");
  const Reply replies = connection->call(question.then("SUBSCRIBE").add("+promoted-slave"));
  const Reply& reply = replies.parts.front();
  if (reply.is_error()) throw Error(Fault::refused, sentinel.text(), " said: ", reply.text);
  if (reply.is_nil()) {
    throw Error(Fault::refused, sentinel.text(), " knows no primary named ", quote(service));
  }
  if (replies.is_error()) connection.reset();
  return {{cat(reply[0].text), static_cast<std::uint16_t>(reply[1].number())},
          sentinel,
          std::move(connection)};
}

}  // namespace tq::redis
