// A request in wire format: one command, or several that go to one node and get one answer.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include "base/duration.h"

namespace tq::redis {

struct Script {
  std::string_view source;
  std::string_view sha1;
};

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

  // Starts another command. The answer is the first error, or else has each reply as a part.
  Command& then(std::string_view name);

  // For a server that does not know the script yet. False if the source is already included.
  bool include_source();

  // Nothing can be added afterwards.
  std::string_view wire();

  [[nodiscard]] std::size_t size() const { return wire_.size(); }
  [[nodiscard]] std::size_t replies() const { return replies_; }
  [[nodiscard]] const std::string& route() const { return route_; }

 private:
  void add_one(std::string_view argument);
  void add_one(std::integral auto number) { add_one(std::to_string(number)); }
  void add_one(Duration duration) { add_one(duration.count()); }

  std::string wire_;
  std::size_t last_start_ = 0;  // Where the last command's argument count is still to go.
  std::size_t arguments_ = 0;
  std::size_t replies_ = 1;
  std::string route_;
  const Script* script_ = nullptr;
};

// A blocking command's timeout. Never 0, which would mean for ever.
std::string in_seconds(Duration timeout);

}  // namespace tq::redis
