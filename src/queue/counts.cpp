#include "queue/counts.h"

#include <algorithm>
#include <list>

#include "queue/scripts.h"

namespace tq::queue {
namespace {

using redis::Command;

constexpr std::size_t queues_at_once = 1000;

WallTime server_time(const redis::Value& reply) {
  return WallTime(std::chrono::seconds(reply[0].number()) + Duration(reply[1].number()));
}

std::vector<ListedHold> read_holds(const redis::Value& leases, WallTime time) {
  std::vector<ListedHold> holds;
  for (std::size_t i = 0; i < leases.items.size(); i += 2) {
    const WallTime expiry(Duration(leases[i + 1].number()));
    // A score that ends in .5 is a lease that has expired once, and has been marked.
    const bool is_marked = leases[i + 1].real() != static_cast<double>(leases[i + 1].number());
    holds.push_back({cat(leases[i].text), expiry, expiry <= time || is_marked});
  }
  std::ranges::sort(holds, {}, &ListedHold::key);
  return holds;
}

// Returns nothing if the server refuses, as it does for the smallest user that may run `stats`.
std::optional<redis::Reply> receive_if_allowed(redis::Client& client, redis::RequestPtr& request) {
  try {
    return client.receive(request);
  } catch (const Error& error) {
    if (error.code() != Code::no_permission && error.code() != Code::unknown_command) throw;
    return std::nullopt;
  }
}

// Counts the records that are due in a sorted set of delayed tasks or of retries. Without ZCOUNT,
// it narrows the count down in rounds, by reading the records at evenly spaced ranks.
class DueCounter {
 public:
  DueCounter(redis::Client& client, std::string key, std::uint64_t size, WallTime now)
      : client_(client), key_(std::move(key)), size_(size), now_(now), most_(size) {
    const Duration time = now.time_since_epoch();
    count_ = send(Command("ZCOUNT").key(key_).add("-inf", time));
    first_ =
        send(Command("ZRANGE").key(key_).add("-inf", time, "BYSCORE", "LIMIT", 0, 1, "WITHSCORES"));
  }

  // Reads the replies to one round, and sends the next if the count is not known yet.
  void read_round() {
    if (first_) read_count();
    for (auto& [rank, request] : std::exchange(samples_, {})) {
      if (is_known()) break;
      if (time_of(client_.receive(request)) > now_) {
        most_ = rank;
        break;
      }
      least_ = rank + 1;
    }
    if (!is_known()) send_samples();
  }

  [[nodiscard]] bool is_known() const { return least_ == most_; }
  [[nodiscard]] std::uint64_t due() const { return least_; }
  [[nodiscard]] std::uint64_t not_due() const { return size_ - least_; }
  [[nodiscard]] WallTime due_since() const { return std::min(first_time_, now_); }

 private:
  static WallTime time_of(const redis::Value& record) {
    return record.items.empty() ? WallTime::max() : WallTime(Duration(record[1].number()));
  }

  redis::RequestPtr send(Command& command) { return client_.send(std::move(command.repeatable())); }

  void read_count() {
    first_time_ = time_of(client_.receive(first_));
    first_.reset();
    if (const auto reply = receive_if_allowed(client_, count_)) {
      least_ = most_ = std::min<std::uint64_t>(reply->count(), size_);
    } else if (first_time_ <= now_) {
      least_ = 1;
    } else {
      most_ = 0;
    }
  }

  // The last rank is always among them, so one round is enough when every record is due.
  void send_samples() {
    constexpr std::uint64_t most_samples = 16;
    const std::uint64_t unknown = most_ - least_;
    const std::uint64_t samples = std::min(unknown, most_samples);
    for (std::uint64_t i = 1; i <= samples; ++i) {
      const std::uint64_t rank = least_ + unknown * i / samples - 1;
      samples_.emplace_back(rank, send(Command("ZRANGE").key(key_).add(rank, rank, "WITHSCORES")));
    }
  }

  redis::Client& client_;
  std::string key_;
  std::uint64_t size_;
  WallTime now_;
  WallTime first_time_;
  // The count lies between these two.
  std::uint64_t least_ = 0;
  std::uint64_t most_;
  redis::RequestPtr count_;
  redis::RequestPtr first_;
  std::vector<std::pair<std::uint64_t, redis::RequestPtr>> samples_;
};

// Counts one queue in rounds, each of which asks what depends on the answers to the one before.
// They are not transactions, which a server at maxmemory would refuse.
class Counter {
 public:
  Counter(redis::Client& client, const std::string& name)
      : client_(client), queue_(name), counts_{name} {
    Command command("LLEN");
    command.key(name).then("LLEN").key(queue_.key("inbox"));
    for (const Part part : {Part("retries"), Part("delayed"), Part("failed")}) {
      command.then("ZCARD").key(queue_.key(part));
    }
    command.then("EXISTS").key(queue_.key("paused"));
    command.then("HMGET")
        .key(queue_.key("counters"))
        .add("done", "failed", "retries", "milliseconds");
    command.then("ZRANGE").key(queue_.key("consumers")).add(0, -1, "WITHSCORES");
    command.then("ZRANGE").key(queue_.key("arrivals")).add(-1, -1, "WITHSCORES");
    command.then("ZRANGE").key(queue_.key("leases")).add(0, -1, "WITHSCORES").then("TIME");
    first_ = client_.send(std::move(command.repeatable()));
  }

  void read_first_round() {
    catch_refusal([&] { read_sizes(client_.receive(first_)); });
    if (!counts_.error) return;
    const std::vector<redis::Reply>& parts = first_->reply.parts;
    counts_.is_other_key = parts.size() > 5 && parts[0].is_error() &&
                           std::ranges::count_if(parts, &redis::Value::is_error) == 1 &&
                           std::all_of(&parts[1], &parts[5],
                                       [](const redis::Value& size) { return size.number() == 0; });
  }

  void read_second_round() {
    if (counts_.error) return;
    catch_refusal([&] {
      // Since the first round, tasks may have been set aside, or have come back from a hold.
      if (list_again_) {
        const redis::Reply lengths = client_.receive(list_again_);
        counts_.waiting = lengths.parts[0].count() + lengths.parts[1].count();
      }
      for (auto& [hold, length] : holds_) count_hold(hold, client_.receive(length).count());
      if (age_) read_age();
      if (pause_) read_pause();
    });
  }

  // Returns true if another round is needed.
  bool read_due_round() {
    if (counts_.error) return false;
    catch_refusal([&] {
      for (DueCounter& set : scheduled_) set.read_round();
    });
    return !std::ranges::all_of(scheduled_, &DueCounter::is_known);
  }

  Counts finish() {
    if (counts_.error) return counts_;
    // A task that is due counts as waiting, although no consumer has moved it to the list yet.
    for (const DueCounter& set : scheduled_) {
      counts_.waiting += set.due();
      counts_.delayed += set.not_due();
      if (set.due() > 0) note_waiting_since(set.due_since());
    }
    if (counts_.waiting > 0 && arrived_) counts_.oldest = std::max<Duration>(now_ - *arrived_, 0s);
    if (counts_.waiting > 0 && !arrived_) counts_.oldest.reset();
    return counts_;
  }

 private:
  void catch_refusal(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.is_outage()) throw;
      counts_.error = error;
    }
  }

  redis::RequestPtr send(Command& command) { return client_.send(std::move(command.repeatable())); }

  void read_sizes(const redis::Reply& reply) {
    auto part = reply.parts.begin();
    const auto next = [&]() -> const redis::Value& { return *part++; };
    now_ = server_time(reply.parts.back());
    counts_.waiting = next().count();
    counts_.waiting += next().count();
    for (const Part set : {Part("retries"), Part("delayed")}) {
      const std::uint64_t size = next().count();
      if (size > 0) scheduled_.emplace_back(client_, queue_.key(set), size, now_);
    }
    counts_.failed = next().count();
    counts_.paused = next().number() == 1;
    if (counts_.paused) pause_ = send(Command("HMGET").key(queue_.key("paused")).add("until"));
    const redis::Value& totals = next();
    counts_.done_total = static_cast<std::uint64_t>(totals[0].number_or_zero());
    counts_.failed_total = static_cast<std::uint64_t>(totals[1].number_or_zero());
    counts_.retries_total = static_cast<std::uint64_t>(totals[2].number_or_zero());
    counts_.time_total = std::chrono::milliseconds(totals[3].number_or_zero());
    read_consumers(next());
    const redis::Value& last_mark = next();
    bool is_set_aside = false;
    for (ListedHold& hold : read_holds(next(), now_)) {
      is_set_aside = is_set_aside || parse_hold_key(hold.key).use == Use::aside;
      if (!hold.is_running() && !list_again_) {
        list_again_ =
            send(Command("LLEN").key(queue_.name()).then("LLEN").key(queue_.key("inbox")));
      }
      redis::RequestPtr length = send(Command("LLEN").key(hold.key));
      holds_.emplace_back(std::move(hold), std::move(length));
    }
    if (!last_mark.items.empty() && (counts_.waiting > 0 || is_set_aside)) {
      ask_age(last_mark[1].number(), is_set_aside);
    }
  }

  void read_consumers(const redis::Value& consumers) {
    for (std::size_t i = 0; i < consumers.items.size(); i += 2) {
      const WallTime expiry(Duration(consumers[i + 1].number()));
      if (expiry <= now_) continue;
      const Listing listing = parse_listing(consumers[i].text);
      ListedConsumer& consumer = counts_.listed.emplace_back(
          ListedConsumer{cat(consumers[i].text), cat(listing.consumer), {}});
      if (listing.lease) {
        consumer.silent_for = std::max<Duration>(0s, now_ - (expiry - *listing.lease));
      }
    }
    std::ranges::sort(counts_.listed, {}, &ListedConsumer::listing);
    counts_.consumers = counts_.listed.size();
  }

  // An older tq pauses with a key of another type, which has no end.
  void read_pause() {
    client_.await(pause_);
    if (pause_->error || pause_->reply[0].text.empty()) return;
    const WallTime end(Duration(pause_->reply[0].number()));
    counts_.pause_left = std::max<Duration>(0s, end - now_);
  }

  // The script also sees what other clients have pushed. Without it, the plain command must do.
  void ask_age(std::int64_t last_arrival, bool is_set_aside) {
    Command script = queue_.run(scripts::age);
    if (!is_set_aside) age_script_ = send(script);
    const std::int64_t oldest =
        is_set_aside ? 1 : last_arrival - static_cast<std::int64_t>(counts_.waiting) + 1;
    age_ = send(Command("ZRANGE")
                    .key(queue_.key("arrivals"))
                    .add(oldest, "+inf", "BYSCORE", "LIMIT", 0, 1));
  }

  void read_age() {
    std::optional<redis::Reply> marks =
        age_script_ ? receive_if_allowed(client_, age_script_) : std::nullopt;
    if (!marks) marks = client_.receive(age_);
    std::string_view mark = marks->items.empty() ? "" : (*marks)[0].text;
    if (const auto time = parse_decimal(take_until(mark, ':'))) {
      note_waiting_since(WallTime(Duration(*time)));
    }
  }

  void count_hold(const ListedHold& hold, std::uint64_t length) {
    // A hold that has ended since the first round had at least one task.
    (hold.is_running() ? counts_.running : counts_.waiting) +=
        hold.is_running() ? std::max<std::uint64_t>(1, length) : length;
    const std::string owner = listing_of(hold.key);
    const auto consumer =
        std::ranges::lower_bound(counts_.listed, owner, {}, &ListedConsumer::listing);
    if (consumer != counts_.listed.end() && consumer->listing == owner && hold.is_running()) {
      consumer->running += std::max<std::uint64_t>(1, length);
    }
    if (hold.has_expired && length > 0) note_waiting_since(std::min(hold.expiry, now_));
  }

  void note_waiting_since(WallTime time) { arrived_ = std::min(arrived_.value_or(time), time); }

  redis::Client& client_;
  Queue queue_;
  Counts counts_;
  WallTime now_;
  std::optional<WallTime> arrived_;
  redis::RequestPtr first_;
  redis::RequestPtr list_again_;
  std::vector<std::pair<ListedHold, redis::RequestPtr>> holds_;
  std::vector<DueCounter> scheduled_;
  redis::RequestPtr age_script_;
  redis::RequestPtr age_;
  redis::RequestPtr pause_;
};

}  // namespace

std::vector<Counts> count_tasks(redis::Client& client, const std::vector<std::string>& names) {
  std::vector<Counts> all;
  while (all.size() < names.size()) {
    std::list<Counter> counters;
    for (std::size_t i = all.size(); i < std::min(names.size(), all.size() + queues_at_once); ++i) {
      counters.emplace_back(client, names[i]);
    }
    for (Counter& counter : counters) counter.read_first_round();
    for (Counter& counter : counters) counter.read_second_round();
    // All the queues share each round, so that more queues take no more round trips.
    for (bool needs_round = true; std::exchange(needs_round, false);) {
      for (Counter& counter : counters) needs_round = counter.read_due_round() || needs_round;
    }
    for (Counter& counter : counters) all.push_back(counter.finish());
  }
  return all;
}

Counts count_tasks(redis::Client& client, const Queue& queue) {
  Counts counts = count_tasks(client, std::vector{queue.name()}).front();
  if (counts.error) throw Error(*counts.error);
  return counts;
}

std::vector<ListedHold> list_holds(redis::Client& client, const Queue& queue) {
  Command command("ZRANGE");
  command.key(queue.key("leases")).add(0, -1, "WITHSCORES").then("TIME");
  const redis::Reply reply = client.call(std::move(command.repeatable()));
  return read_holds(reply.parts[0], server_time(reply.parts[1]));
}

}  // namespace tq::queue
