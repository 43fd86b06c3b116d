// Asks sentinels where the primary is, and listens for a change. A deposed primary goes on taking
// writes for seconds and loses them all, so waiting for it to refuse is not enough.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "os/wait.h"
#include "redis/dialer.h"

namespace tq::redis {

class Sentinels {
 public:
  explicit Sentinels(const Dialer& dialer);

  // Cheap unless there has been news since the last call.
  const os::Address& primary();

  // The primary did not serve: ask again, starting with another sentinel.
  void doubt();

  void wait_on(os::Wait& wait) const;
  [[nodiscard]] bool has_news(const os::Wait& wait) const {
    return news_ && wait.ready(news_->fd());
  }

 private:
  void look_up();
  void ask(const os::Address& sentinel);
  void try_next_first();

  const Dialer& dialer_;
  std::vector<os::Address> sentinels_;
  std::optional<os::Address> primary_;
  std::shared_ptr<Connection> news_;
  Time ask_again_ = never;
};

}  // namespace tq::redis
