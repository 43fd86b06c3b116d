// A request in wire format: one command, or several that go to one node and get one answer.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"

namespace tq::redis {

struct Script {
  std::string_view source;
  std::string_view sha1;
};

// The most tasks, keys or other values to list in one command. ElastiCache Serverless takes 3,999
// arguments in all, and the rest are left for a command's fixed ones.
inline constexpr std::size_t most_listed = 3900;

class Command {
 public:
  explicit Command(std::string_view name);

  // Exactly `keys` keys must follow, then the arguments.
  Command(const Script& script, std::size_t keys);

  // An argument that is a key. The first one decides which node is asked.
  Command& key(std::string_view name);

  template <typename... Arguments>
  Command& add(const Arguments&... arguments) {
    (add_one(arguments), ...);
    return *this;
  }

  // Starts another command. The reply is then the first error, if any, and has a part for each.
  Command& then(std::string_view name);

  // Puts all the commands so far between MULTI and EXEC.
  Command& make_transaction();

  // A copy of one of the commands, which must be neither the first nor the last.
  [[nodiscard]] Command part(std::size_t index) const;

  // The server may take this much longer than usual to answer.
  Command& may_block_for(Duration time);

  // The sender copes with a lost reply, so an idle connection need not be tested first.
  // Client::receive sends such a command again, so use that only if a second run is harmless.
  Command& repeatable();

  // Sends the script's source in place of its hash. False if there is no script, or it does so
  // already.
  bool include_source();

  void reserve(std::size_t bytes) { wire_.reserve(bytes); }

  // No argument can be added afterwards.
  std::string_view wire();

  [[nodiscard]] std::size_t size() const { return wire_.size(); }
  [[nodiscard]] std::size_t replies() const { return starts_.size() + 1; }
  [[nodiscard]] const std::string& first_key() const { return first_key_; }
  [[nodiscard]] const Script* script() const { return script_; }
  [[nodiscard]] Duration blocking_time() const { return blocking_time_; }
  [[nodiscard]] bool is_repeatable() const { return is_repeatable_; }

 private:
  void add_one(std::string_view argument);
  void add_one(std::integral auto number) { add_one(std::to_string(number)); }
  void add_one(Duration duration) { add_one(duration.count()); }

  std::string wire_;
  std::vector<std::size_t> starts_;  // Where each command after the first starts.
  std::size_t arguments_ = 0;        // How many the last command has. That is written at its end.
  std::string first_key_;
  const Script* script_ = nullptr;
  Duration blocking_time_{};
  bool is_repeatable_ = false;
};

// A blocking command's timeout. Never 0, which would mean for ever.
std::string in_seconds(Duration timeout);

}  // namespace tq::redis
