#include "queue/keys.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "redis/slot.h"

namespace tq::queue {
namespace {

constexpr std::array<std::string_view, part_count> part_names{
    "list",   "inbox",  "leases",    "history",  "delayed", "retries",
    "failed", "paused", "consumers", "counters", "rate",    "unique"};

std::string tag_for(std::string_view name) {
  const std::string_view hashed = redis::hashed_part(name);
  return contains(hashed, "}") ? redis::number_in(redis::slot_of(name)) : cat(hashed);
}

std::string own_key(std::string_view kind, std::string_view tag, std::string_view rest) {
  return cat("tq:", kind, ":{", tag, "}:", rest);
}

}  // namespace

std::string_view name_of(Part part) { return part_names[static_cast<std::size_t>(part)]; }

Queue::Queue(std::string_view name) : tag_(tag_for(name)), keys_{cat(name)} {
  for (std::size_t part = 1; part < part_count; ++part) {
    keys_[part] = own_key(part_names[part], tag_, name);
  }
}

std::string Queue::channel() const { return own_key("wake", tag_, name()); }

std::string Queue::hold_key(std::string_view hold_name) const {
  return own_key("held", tag_, hold_name);
}

void Queue::declare(redis::Command& script_call) const {
  for (const std::string& key : keys_) script_call.key(key);
}

redis::Command Queue::run(const redis::Script& script, std::string_view extra_key) const {
  redis::Command command(script, part_count + (extra_key.empty() ? 0 : 1));
  declare(command);
  if (!extra_key.empty()) command.key(extra_key);
  return command;
}

std::optional<OwnKey> parse_own_key(std::string_view key) {
  if (take_until(key, ':') != "tq") return std::nullopt;
  const std::string_view kind = take_until(key, ':');
  if (!take_until(key, '}').starts_with('{') || !key.starts_with(':')) return std::nullopt;
  if (kind == "held") return OwnKey{};
  const auto* part = std::find(part_names.begin() + 1, part_names.end(), kind);
  if (part == part_names.end()) return std::nullopt;
  return OwnKey{static_cast<Part>(part - part_names.begin()), key.substr(1)};
}

Identity::Identity() {
  utsname system{};
  uname(&system);
  name_ = cat(printable(system.nodename), ":", getpid());
  std::ranges::replace(name_, ' ', '_');  // Records separate their fields with spaces.
  std::array<unsigned char, 12> random{};
  arc4random_buf(random.data(), random.size());
  for (const unsigned char byte : random) nonce_ += hex_digits[byte & 0xFU];
}

std::string Identity::next_id() {
  last_ = std::max(wall_now(), last_ + 1us);
  return cat(last_.time_since_epoch().count(), "-", nonce_);
}

std::string Identity::next_hold_name(Use use) {
  return cat(next_id(), use == Use::run ? ":run:" : ":pass:", name_);
}

HoldInfo parse_hold_key(std::string_view key) {
  take_until(key, '}');
  take_until(key, ':');
  const std::string_view id = take_until(key, ':');
  const Use use = take_until(key, ':') == "run" ? Use::run : Use::pass;
  const Duration since(parse_decimal(id.substr(0, id.find('-'))).value_or(0));
  return {id, WallTime(since), use, key};
}

}  // namespace tq::queue
