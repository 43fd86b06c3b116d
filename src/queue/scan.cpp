#include "queue/scan.h"

#include <deque>

#include "base/batch_size.h"
#include "queue/scripts.h"
#include "queue/step_size.h"

namespace tq::queue {
namespace {

using redis::Command;

std::string argument_for(std::optional<Duration> age) { return age ? cat(age->count()) : ""; }

// Reads a list in windows, several of them on their way at once. Each window starts a little before
// the last one ended. Finding the last item again shows how far pushes have shifted the list.
class ListReader {
 public:
  ListReader(redis::Client& client, const std::string& key, std::uint64_t first,
             std::size_t even_size)
      : client_(client),
        key_(key),
        first_(first),
        next_(first),
        even_size_(even_size),
        size_(even_size > 0 ? BatchSize::most_bytes / even_size : 1) {}

  bool run(const ItemStep& step) {
    for (bool is_last = false; !is_last; windows_.pop_front()) {
      while (windows_.size() < depth()) send();
      Window& window = windows_.front();
      const redis::Reply reply = client_.receive(window.request);
      const std::span<const redis::Value> items = reply.parts[0].items;
      is_last = items.size() < window.size;
      size_.observe_tasks(items, &redis::Value::text);
      if (!step(without_repeats(items, window, reply.parts[1].count()))) return false;
    }
    return true;
  }

 private:
  struct Window {
    std::size_t overlap;
    std::size_t size;
    redis::RequestPtr request;
  };

  // Enough windows to keep a slow link busy, at about 2 ms of work for each.
  [[nodiscard]] std::size_t depth() const {
    constexpr Duration::rep most_windows = 12;
    return even_size_ == 0
               ? 1
               : static_cast<std::size_t>(std::min(2 + client_.round_trip() / 2ms, most_windows));
  }

  void send() {
    // Large items may hide among small ones, unless their size is known to be even.
    constexpr std::size_t smallest = 4;
    constexpr std::size_t largest_if_uneven = 256;
    std::size_t size = std::clamp(size_.next(), smallest,
                                  even_size_ > 0 ? BatchSize::most_tasks : largest_if_uneven);
    // The server walks to each window's start, so deep in a long list fewer windows are worth it.
    constexpr std::uint64_t deep = 1'500'000;
    constexpr std::size_t deep_factor = 6;
    if (next_ > deep && even_size_ > 0 && depth() <= 4) size *= deep_factor;
    const auto overlap =
        static_cast<std::size_t>(std::min<std::uint64_t>(1 + size / 32, next_ - first_));
    Command command("LRANGE");
    command.key(key_).add(next_ - overlap, next_ + size - 1).then("LLEN").key(key_);
    windows_.push_back({overlap, overlap + size, client_.send(std::move(command.repeatable()))});
    next_ += size;
  }

  // The first match at or after the expected place is never past the true one, even among twins.
  std::span<const redis::Value> without_repeats(std::span<const redis::Value> items,
                                                const Window& window, std::uint64_t length) {
    if (items.empty()) return items;
    if (window.overlap > 0) {
      const auto expected =
          items.begin() + static_cast<std::ptrdiff_t>(std::min(window.overlap - 1, items.size()));
      auto found = std::ranges::find(expected, items.end(), last_item_, &redis::Value::text);
      // More was pushed than a window holds, so the last item is further on.
      if (found == items.end() && length > last_length_) return {};
      if (found == items.end()) found = std::ranges::find(items, last_item_, &redis::Value::text);
      if (found != items.end()) items = {found + 1, items.end()};
    }
    if (!items.empty()) last_item_ = items.back().text;
    last_length_ = length;
    return items;
  }

  redis::Client& client_;
  const std::string& key_;
  std::uint64_t first_;
  std::uint64_t next_;
  std::size_t even_size_;
  BatchSize size_;
  std::deque<Window> windows_;
  std::string last_item_;
  std::uint64_t last_length_ = 0;
};

}  // namespace

Command Destination::run(const Script& script, const Queue& queue,
                         std::string_view last_key) const {
  Command call(script.lua, 2 * script.parts.size() + (last_key.empty() ? 1 : 2));
  queue.declare(script, call);
  (target != nullptr ? *target : queue).declare(script, call);
  call.key(hold.empty() ? queue.name() : hold);
  if (!last_key.empty()) call.key(last_key);
  return call;
}

std::string_view Destination::action_name() const {
  static constexpr std::array<std::string_view, 4> names{"read", "drop", "move", "hold"};
  return names[static_cast<std::size_t>(action)];
}

bool scan_records(redis::Client& client, const Queue& queue, Part set, Due due,
                  Selection& selection, const Destination& destination, const RecordStep& step) {
  const std::optional<Duration> least_age = due == Due::yes ? 0s : selection.older_than;
  const std::optional<Duration> most_age = due == Due::no ? -1us : selection.newer_than;
  constexpr std::size_t fewest_records = 6000;
  constexpr std::size_t most_records = 16'000;
  StepSize size(client, fewest_records, most_records);
  std::array<std::string, 3> cursor;
  std::vector<Record> records;
  for (bool has_more = true; has_more && selection.limit > 0;) {
    Command script = destination.run(scripts::scan_records, queue);
    script.add(set.name(), destination.action_name(), selection.limit, operator_lease,
               argument_for(least_age), argument_for(most_age), cursor[0], cursor[1], cursor[2],
               size.next());
    selection.add_filter_to(script);
    const Time sent_at = now();
    const redis::Reply reply = client.call(std::move(script));
    size.observe(size.next(), sent_at);
    selection.limit -= reply[0].count();
    has_more = reply[1].number() == 1;
    for (std::size_t i = 0; i < cursor.size(); ++i) cursor[i] = reply[2 + i].text;
    records.clear();
    for (const redis::Value& record : reply[5].items) records.push_back(parse_record(record.text));
    if (!step(reply[0].count(), records)) return false;
  }
  return true;
}

bool scan_list(redis::Client& client, const std::string& key, std::uint64_t first,
               std::size_t even_size, const ItemStep& step) {
  return ListReader(client, key, first, even_size).run(step);
}

bool scan_holds(redis::Client& client, std::span<const ListedHold> holds, const HoldStep& step) {
  // Most holds are short, so their first tasks are asked for together.
  constexpr std::size_t holds_at_once = 256;
  constexpr std::size_t first_tasks = 16;
  std::deque<redis::RequestPtr> requests;
  for (std::size_t i = 0; i < holds.size(); ++i, requests.pop_front()) {
    while (requests.size() < holds_at_once && i + requests.size() < holds.size()) {
      requests.push_back(client.send(
          Command("LRANGE").key(holds[i + requests.size()].key).add(0, first_tasks - 1)));
    }
    const redis::Reply reply = client.receive(requests.front());
    const auto visit = [&](std::span<const redis::Value> tasks) { return step(holds[i], tasks); };
    if (!visit(reply.items)) return false;
    if (reply.items.size() < first_tasks) continue;
    if (!scan_list(client, holds[i].key, first_tasks, reply.items.back().text.size() + 1, visit)) {
      return false;
    }
  }
  return true;
}

}  // namespace tq::queue
