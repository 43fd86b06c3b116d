#include "queue/keys.h"

#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"

namespace tq::queue {
namespace {

constexpr std::array<std::string_view, 4> use_names{"run", "pass", "move", "aside"};

std::string tag_for(std::string_view name) {
  const std::string_view hashed = redis::hashed_part(name);
  return contains(hashed, "}") ? redis::number_in(redis::slot_of(name)) : cat(hashed);
}

std::string own_key(std::string_view kind, std::string_view tag, std::string_view rest) {
  return cat("tq:", kind, ":{", tag, "}:", rest);
}

}  // namespace

Queue::Queue(std::string_view name)
    : slot_(redis::slot_of(name)), tag_(tag_for(name)), keys_{cat(name)} {
  for (std::size_t part = 1; part < keys_.size(); ++part) {
    keys_[part] = own_key(part_names[part], tag_, name);
  }
}

std::string Queue::channel() const { return own_key("wake", tag_, name()); }

std::string Queue::hold_key(std::string_view hold_name) const {
  return own_key("held", tag_, hold_name);
}

std::string Queue::answers_key(std::string_view caller) const {
  return own_key("answers", tag_, caller);
}

void Queue::declare_caller(std::string_view caller, redis::Command& call) const {
  call.key(answers_key(caller)).key(own_key("account", tag_, caller));
}

void Queue::declare(const Script& script, redis::Command& call) const {
  for (const Part part : script.parts) call.key(key(part));
}

redis::Command Queue::run(const Script& script, std::string_view hold) const {
  redis::Command call(script.lua, script.parts.size() + (hold.empty() ? 0 : 1));
  declare(script, call);
  if (!hold.empty()) call.key(hold);
  return call;
}

std::optional<std::string_view> queue_of_own_key(std::string_view key) {
  if (take_until(key, ':') != "tq") return std::nullopt;
  const std::string_view kind = take_until(key, ':');
  if (!take_until(key, '}').starts_with('{') || !key.starts_with(':')) return std::nullopt;
  if (kind == "held" || kind == "answers" || kind == "account") return std::string_view();
  if (std::find(part_names.begin() + 1, part_names.end(), kind) == part_names.end()) {
    return std::nullopt;
  }
  return key.substr(1);
}

Identity::Identity(Duration lease) {
  utsname system{};
  uname(&system);
  name_ = cat(printable(system.nodename), ":", getpid());
  std::ranges::replace(name_, ' ', '_');  // Records separate their fields with spaces.
  std::array<unsigned char, 12> random{};
  static_cast<void>(getentropy(random.data(), random.size()) == 0);
  for (const unsigned char byte : random) suffix_ += hex_digits[byte & 0xFU];
  if (lease > 0s) suffix_ += cat("+", (lease + 999us) / 1ms);
}

std::string Identity::listing() const { return cat(suffix_, ":", name_); }

std::string Identity::next_id(WallTime time) {
  last_ = std::max(time, last_ + 1us);
  return cat(last_.time_since_epoch().count(), "-", suffix_);
}

std::string Identity::next_hold_name(Use use, WallTime time) {
  return cat(next_id(time), ":", use_names[static_cast<std::size_t>(use)], ":", name_);
}

HoldInfo parse_hold_key(std::string_view key) {
  take_until(key, '}');
  take_until(key, ':');
  const std::string_view id = take_until(key, ':');
  const auto* name = std::ranges::find(use_names, take_until(key, ':'));
  const Duration since(parse_decimal(id.substr(0, id.find('-'))).value_or(0));
  return {WallTime(since),
          name == use_names.end() ? Use::pass : static_cast<Use>(name - use_names.begin()), key,
          contains(id, "+")};
}

std::string listing_of(std::string_view hold_key) {
  const std::string_view consumer = parse_hold_key(hold_key).consumer;
  take_until(hold_key, '}');
  take_until(hold_key, '-');
  return cat(take_until(hold_key, ':'), ":", consumer);
}

Listing parse_listing(std::string_view listing) {
  std::string_view suffix = take_until(listing, ':');
  take_until(suffix, '+');
  const auto lease = parse_decimal(suffix);
  if (!lease || *lease > std::uint64_t{longest_duration / 1ms}) return {listing, std::nullopt};
  return {listing, std::chrono::milliseconds(*lease)};
}

}  // namespace tq::queue
