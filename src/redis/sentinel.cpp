#include "redis/sentinel.h"

#include <algorithm>

namespace tq::redis {

Sentinels::Sentinels(const Dialer& dialer)
    : dialer_(dialer), sentinels_(dialer.settings().url.addresses) {}

const os::Address& Sentinels::primary() {
  if (news_ && (news_->poll() || !news_->is_usable())) ask_again_ = Time{};
  if (primary_ && now() < ask_again_) return *primary_;
  try {
    look_up();
  } catch (const Error&) {
    // A primary that works is still the best guess while no sentinel answers.
    if (!primary_) throw;
    ask_again_ = now() + dialer_.settings().timeout;
  }
  return *primary_;
}

void Sentinels::doubt() {
  if (primary_) try_next_first();
  primary_.reset();
  news_.reset();
}

void Sentinels::wait_on(os::Wait& wait) const {
  if (news_) wait.on(news_->fd());
}

void Sentinels::look_up() {
  news_.reset();
  std::string problems;
  Fault fault = Fault::refused;
  for (std::size_t tried = 0; tried < sentinels_.size(); ++tried, try_next_first()) {
    try {
      ask(sentinels_.front());
      return;
    } catch (const Error& error) {
      problems += cat(tried == 0 ? "" : "; ", error.what());
      if (error.is_outage()) fault = Fault::unreachable;
    }
  }
  throw Error(
      fault, "no sentinel named the primary: ", problems,
      fault == Fault::refused ? "; a sentinel's own password goes in $TQ_SENTINEL_PASSWORD" : "");
}

void Sentinels::ask(const os::Address& sentinel) {
  const std::string& service = dialer_.settings().url.service;
  const auto connection = dialer_.dial_sentinel(sentinel);
  // In one write, so that no change can fall between the answer and the subscription.
  Command question("SENTINEL");
  question.add("get-master-addr-by-name", service).then("SUBSCRIBE").add("+switch-master");
  question.then("SUBSCRIBE").add("+promoted-slave");
  const std::uint64_t first = connection->send(question).first;
  const Reply reply = connection->receive({first, 1});
  const bool subscribed = !connection->receive({first + 1, 2}).is_error();
  if (reply.is_error()) throw Error(Fault::refused, sentinel.text(), " said: ", reply.text);
  if (reply.is_nil()) {
    throw Error(Fault::refused, sentinel.text(), " knows no primary named ", quote(service));
  }
  primary_ = os::Address{cat(reply[0].text), static_cast<std::uint16_t>(reply[1].number())};
  if (subscribed) news_ = connection;
  ask_again_ = now() + (subscribed ? 30s : 100ms);  // A subscription can die without a sign.
}

void Sentinels::try_next_first() {
  std::rotate(sentinels_.begin(), sentinels_.begin() + 1, sentinels_.end());
}

}  // namespace tq::redis
