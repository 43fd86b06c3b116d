#include "redis/cluster.h"

#include <algorithm>
#include <set>

namespace tq::redis {
namespace {

// A node that does not know the host leaves it out, meaning the one that the client reached.
os::Address announced(std::string_view host, std::uint64_t port, const os::Address& by) {
  const bool unknown = host.empty() || host == "?";
  if (unknown && by.port == 0) return by;
  return {unknown ? by.host : cat(host), static_cast<std::uint16_t>(port)};
}

}  // namespace

std::optional<Redirection> parse_redirection(std::string_view reply, const os::Address& from) {
  const std::string_view word = take_until(reply, ' ');
  if (word != "MOVED" && word != "ASK") return std::nullopt;
  const auto slot = parse_decimal(take_until(reply, ' '));
  const std::size_t colon = reply.rfind(':');
  const auto port = parse_decimal(reply.substr(colon + 1));
  if (!slot || *slot >= slot_count || !port || *port == 0 || *port > UINT16_MAX) {
    return std::nullopt;
  }
  return Redirection{word == "MOVED", static_cast<Slot>(*slot),
                     announced(reply.substr(0, colon), *port, from)};
}

const os::Address& SlotMap::node_for(std::string_view key) const {
  return nodes_[is_cluster() && !key.empty() ? owners_[slot_of(key)] : contact_];
}

std::vector<os::Address> SlotMap::primaries() const {
  if (!is_complete_) {
    throw Error(
        Fault::refused,
        "this user cannot list the cluster's nodes; name the queues, or grant +cluster|slots");
  }
  std::vector<os::Address> found;
  for (const auto index : std::set(owners_.begin(), owners_.end())) found.push_back(nodes_[index]);
  return found;
}

void SlotMap::assign(Slot first, Slot last, const os::Address& node) {
  owners_.resize(slot_count, contact_);
  if (first <= last && last < slot_count) {
    std::fill(&owners_[first], &owners_[last] + 1, index_of(node));
  }
}

void SlotMap::read_slots(const Reply& reply, const os::Address& from) {
  is_complete_ = true;
  owners_.resize(slot_count, contact_);
  for (const Value& range : reply.items) {
    for (std::size_t i = 2; i < range.items.size(); ++i) {
      const os::Address node = announced(range[i][0].text, range[i][1].count(), from);
      index_of(node);
      if (i == 2) {
        assign(static_cast<Slot>(range[0].number()), static_cast<Slot>(range[1].number()), node);
      }
    }
  }
}

void SlotMap::probe_slots(Connection& connection) {
  Command probes("PING");
  for (Slot slot = 0; slot < slot_count; ++slot) {
    probes.then("TYPE").add(cat("tq:probe:{", number_in(slot), "}"));
  }
  const Reply replies = connection.call(std::move(probes));
  is_complete_ = replies.parts.size() > slot_count;
  for (Slot slot = 0; slot + 1U < replies.parts.size(); ++slot) {
    const Reply& reply = replies.parts[slot + 1U];
    const auto redirection = parse_redirection(reply.text, connection.peer());
    if (reply.is_error() && !redirection) is_complete_ = false;
    assign(slot, slot, redirection ? redirection->to : connection.peer());
  }
}

void SlotMap::avoid(const os::Address& node) {
  const std::uint16_t avoided = index_of(node);
  // The contact changes even if it is well, because its view of the cluster may be outdated.
  do {
    contact_ = static_cast<std::uint16_t>((contact_ + 1U) % nodes_.size());
  } while (contact_ == avoided && nodes_.size() > 1);
  std::ranges::replace(owners_, avoided, contact_);
}

std::uint16_t SlotMap::index_of(const os::Address& node) {
  const auto index = static_cast<std::uint16_t>(std::ranges::find(nodes_, node) - nodes_.begin());
  if (index == nodes_.size()) nodes_.push_back(node);
  return index;
}

}  // namespace tq::redis
