// Asks sentinels where the primary is, and listens for a change. A deposed primary goes on taking
// writes for seconds and loses them all, so waiting for it to refuse is not enough.
#pragma once

#include "os/background.h"
#include "redis/dialer.h"

namespace tq::redis {

class Sentinels {
 public:
  explicit Sentinels(std::shared_ptr<Dialer> dialer);

  // Returns the primary, or null while the sentinels are being asked. Throws if none named it.
  const os::Address* primary(os::Blocking blocking);

  // The primary did not serve, so the next call asks again, starting with another sentinel.
  void note_failure();

  void wait_on(os::Wait& wait);

  // True if a sentinel has sent something that the next call of primary() should read.
  [[nodiscard]] bool has_news(const os::Wait& wait) const {
    return (asking_ && asking_->is_done()) || (subscription_ && subscription_->is_readable(wait));
  }

 private:
  struct Answer {
    os::Address primary;
    os::Address sentinel;
    std::unique_ptr<Connection> subscription;  // Null if this user may not subscribe.
  };

  static Answer ask(Dialer& dialer, const os::Address& sentinel);
  static Answer ask_each(Dialer& dialer, const std::vector<os::Address>& sentinels);
  void ask_again();
  void accept_answer();

  std::shared_ptr<Dialer> dialer_;
  std::vector<os::Address> sentinels_;
  std::optional<os::Address> primary_;
  std::unique_ptr<Connection> subscription_;
  std::optional<os::Background<Answer>> asking_;
  Time ask_at_{};
  Time hold_until_{};  // Until then, requests wait for the answer and do not go to the old primary.
};

}  // namespace tq::redis
