#include "redis/command.h"

#include <array>
#include <charconv>

#include "base/text.h"

namespace tq::redis {

Command::Command(std::string_view name) { add_one(name); }

Command::Command(const Script& script, std::size_t keys) : script_(&script) {
  wire_.reserve(1024);
  add("EVALSHA", script.sha1, keys);
}

Command& Command::key(std::string_view name) {
  if (first_key_.empty()) first_key_ = name;
  return add(name);
}

Command& Command::then(std::string_view name) {
  wire();
  starts_.push_back(wire_.size());
  return add(name);
}

Command& Command::make_transaction() {
  wire();
  Command multi("MULTI");
  wire_.insert(0, multi.wire());
  starts_.insert(starts_.begin(), 0);
  for (std::size_t& start : starts_) start += multi.size();
  return then("EXEC");
}

Command Command::part(std::size_t index) const {
  Command command = Command("");
  command.wire_ = wire_.substr(starts_.at(index - 1), starts_.at(index) - starts_.at(index - 1));
  command.arguments_ = 0;
  command.first_key_ = first_key_;
  return command;
}

Command& Command::may_block_for(Duration time) {
  blocking_time_ = time;
  return *this;
}

Command& Command::repeatable() {
  is_repeatable_ = true;
  return *this;
}

bool Command::include_source() {
  if (script_ == nullptr) return false;
  wire();
  const std::string by_name = Command("EVALSHA").add(script_->sha1).wire_;
  wire_.replace(wire_.find(by_name), by_name.size(), Command("EVAL").add(script_->source).wire_);
  script_ = nullptr;
  return true;
}

std::string_view Command::wire() {
  if (arguments_ > 0) {
    wire_.insert(starts_.empty() ? 0 : starts_.back(), cat("*", arguments_, "\r\n"));
  }
  arguments_ = 0;
  return wire_;
}

void Command::add_one(std::string_view argument) {
  std::array<char, 24> header{'$'};
  char* end = std::to_chars(&header[1], &header[21], argument.size()).ptr;
  *end++ = '\r';
  *end++ = '\n';
  // Room for what follows a huge argument, which would otherwise be copied to double the space.
  if (argument.size() > wire_.capacity()) wire_.reserve(wire_.size() + argument.size() + 4096);
  wire_.append(header.data(), static_cast<std::size_t>(end - header.data()));
  wire_ += argument;
  wire_ += '\r';
  wire_ += '\n';
  ++arguments_;
}

std::string in_seconds(Duration timeout) {
  // The server truncates to whole milliseconds, so 0.001 can become 0.
  return cat(std::max<Duration>(timeout, 2ms) / 1ms, "e-3");
}

}  // namespace tq::redis
