#include "queue/pusher.h"

#include "queue/scan.h"
#include "queue/scripts.h"
#include "redis/refusal.h"

namespace tq::queue {
namespace {

using redis::Command;

// A transaction of this size holds up the server for about 20 ms, and two of them fit in 32 MiB.
constexpr std::size_t most_transaction_tasks = 260'000;
constexpr std::size_t most_transaction_bytes = std::size_t{12} << 20U;

// A batch is large enough when the server needs several round trips' time to take it in.
constexpr std::size_t bytes_per_microsecond_of_round_trip = 2000;

// A purge that is under way notices this many new tasks at the front. See scan_list.lua.
constexpr std::size_t most_front_tasks_without_lock = 500;

}  // namespace

Pusher::Pusher(redis::Client& client, const Queue& queue, End end, std::uint64_t replicas)
    : client_(client), queue_(queue), end_(end), replicas_(replicas) {
  if (replicas == 0) return;
  // If WAIT were refused after a push, the tasks would be in although the push had failed.
  const redis::RequestPtr wait = client_.send(Command("WAIT").add(0, 1));
  client_.discover_nodes();
  client_.await(wait);
  if (wait->error && (wait->error->code() == Code::unknown_command ||
                      wait->error->code() == Code::no_permission)) {
    throw Error(Fault::refused, "--replicas needs the command WAIT, but ", wait->error->what());
  }
}

Pusher::~Pusher() {
  if (std::uncaught_exceptions() > 0) client_.never_retry();
  try {
    stop_keeping_order();
  } catch (const std::exception&) {
    return;  // The lock ends with its lease.
  }
}

void Pusher::probe() {
  if (!probe_) {
    probe_ = client_.send(Command("MULTI").then("EXEC"), {client_.node_for(queue_.name())});
  }
}

void Pusher::add(std::string_view task, std::uint64_t position) {
  const bool is_command_full = batch_ && (chunks_.back().tasks == redis::most_listed ||
                                          batch_->size() - chunk_start_ >= command_bytes);
  if (is_command_full && !has_room_for_command()) {
    if (end_ == End::front && order_lock_.empty()) keep_order();
    send_batch();
  }
  if (!batch_ || is_command_full) {
    const std::string_view name = end_ == End::front ? "RPUSH" : "LPUSH";
    (batch_ ? batch_->then(name) : batch_.emplace(name)).key(queue_.name());
    chunk_start_ = batch_->size();
    chunks_.emplace_back();
  }
  batch_->add(task);
  chunks_.back() = {chunks_.back().tasks + 1, position};
  last_task_size_ = task.size();
}

// A write behind a refused MULTI would still run, so no transaction is sent before the probe's
// reply.
bool Pusher::has_room_for_command() {
  if (!probe_) {
    probe();
    // A push that lasts must know the other nodes, in case its own fails.
    client_.discover_nodes();
  }
  client_.await(probe_);
  if (probe_->error) return false;
  const auto by_latency =
      static_cast<std::size_t>(std::min<Duration>(client_.round_trip(), 1s).count()) *
      bytes_per_microsecond_of_round_trip;
  // At the front, one transaction also keeps the order for consumers that are not tq.
  const std::size_t most_bytes =
      std::min({most_transaction_bytes, link_bytes_,
                end_ == End::front ? most_transaction_bytes : by_latency});
  if (batch_->size() + command_bytes > most_bytes ||
      (chunks_.size() + 1) * redis::most_listed >
          most_transaction_tasks / (order_lock_.empty() ? 1 : 2)) {
    return false;
  }
  batch_->reserve(most_bytes + command_bytes);
  return true;
}

Time Pusher::next_send() const {
  if (in_flight_) return in_flight_->is_done ? Time{} : never;
  return batch_ ? Time{} : never;
}

void Pusher::send() {
  confirm();
  if (batch_) send_batch();
}

void Pusher::flush() {
  if (batch_) send_batch();
  confirm();
  if (arrivals_) client_.await(arrivals_);
}

void Pusher::send_batch() {
  Command command = std::move(*batch_);
  batch_.reset();
  std::vector<Chunk> chunks = std::exchange(chunks_, {});
  std::size_t tasks = 0;
  for (const Chunk& chunk : chunks) tasks += chunk.tasks;
  if (command.replies() > 1) command.make_transaction();
  confirm();
  send_request(std::move(command), tasks, chunks.back().last_position);
  chunks_in_flight_ = std::move(chunks);
  send_arrivals(tasks);
  client_.flush();
}

void Pusher::send_request(Command command, std::size_t tasks, std::uint64_t last_position) {
  if (!order_lock_.empty() || (end_ == End::front && tasks > most_front_tasks_without_lock)) {
    keep_order();
  }
  // WAIT speaks only of the writes on its own connection, so it is part of the same request.
  const Duration time = std::max<Duration>(client_.timeout(), 1ms);
  if (replicas_ > 0) command.then("WAIT").add(replicas_, time / 1ms).may_block_for(time);
  in_flight_ = client_.send(std::move(command));
  sent_at_ = now();
  counts_.unknown = tasks;
  counts_.last_unknown_position = last_position;
}

// This is a command of its own, so that a user who may not run scripts can still push. Only the age
// of the tasks depends on it, so a refusal is ignored.
void Pusher::send_arrivals(std::size_t tasks) {
  if (arrivals_ && arrivals_->error && arrivals_->error->code() == Code::no_permission) return;
  const bool is_front = end_ == End::front;
  arrivals_ = client_.send(queue_.run(scripts::arrive)
                               .add(is_front ? 0 : tasks, is_front ? tasks : 0, last_task_size_)
                               .repeatable());
}

void Pusher::announce() {
  send_arrivals(0);
  client_.await(arrivals_);
}

void Pusher::confirm() {
  if (!in_flight_) return;
  redis::RequestPtr request = std::move(in_flight_);
  try {
    receive(request);
  } catch (const Error& error) {
    if (error.code() != Code::out_of_memory || chunks_in_flight_.size() == 1 ||
        counts_.unknown > 0) {
      throw;
    }
    push_singly(request->command);
    return;
  }
  if (const auto bytes = static_cast<std::int64_t>(request->command.size());
      chunks_in_flight_.size() > 1 || request->command.size() >= command_bytes / 2) {
    link_bytes_ = static_cast<std::size_t>(std::min<std::int64_t>(
        most_transaction_bytes, bytes * 1s / std::max(now() - sent_at_, 1us)));
  }
  count_as_pushed();
}

void Pusher::count_as_pushed() {
  counts_.pushed += std::exchange(counts_.unknown, 0);
  counts_.last_position = counts_.last_unknown_position;
}

// While it waits for EXEC, a transaction takes more memory than its tasks will. So a server that is
// nearly full may still take the commands one by one.
void Pusher::push_singly(const Command& transaction) {
  if (end_ == End::front) keep_order();
  for (std::size_t i = 0; i < chunks_in_flight_.size(); ++i) {
    send_request(transaction.part(i + 1), chunks_in_flight_[i].tasks,
                 chunks_in_flight_[i].last_position);
    redis::RequestPtr request = std::move(in_flight_);
    receive(request);
    count_as_pushed();
  }
}

redis::Reply Pusher::call(Command script, std::size_t tasks, std::uint64_t last_position) {
  send_request(std::move(script), tasks, last_position);
  redis::RequestPtr request = std::move(in_flight_);
  redis::Reply reply = receive(request);
  counts_.unknown = 0;
  return reply;
}

// Returns the reply to the batch's last command. If it throws, the counts say what is unknown.
redis::Reply Pusher::receive(redis::RequestPtr& request) {
  redis::Reply reply;
  try {
    reply = client_.receive(request);
  } catch (const Error& error) {
    // Of several commands, a push has run if its reply is a length, or the array from EXEC.
    const auto parts = std::span(request->reply.parts)
                           .first(std::min(request->reply.parts.size(),
                                           request->command.replies() - (replicas_ > 0 ? 1 : 0)));
    const bool has_run = std::ranges::any_of(parts, [](const redis::Value& part) {
      return part.kind == redis::Value::Kind::integer || !part.items.empty();
    });
    if (error.fault() != Fault::reply_lost && !has_run) counts_.unknown = 0;
    throw;
  }
  redis::Reply& result =
      reply.parts.empty() ? reply : reply.parts[reply.parts.size() - (replicas_ > 0 ? 2 : 1)];
  if (const auto refused = std::ranges::find_if(result.items, &redis::Value::is_error);
      refused != result.items.end()) {
    if (std::ranges::all_of(result.items, &redis::Value::is_error)) counts_.unknown = 0;
    throw redis::refusal(refused->text, queue_.name());
  }
  if (replicas_ > 0) check_replicas(reply.parts.back());
  return std::move(result);
}

void Pusher::check_replicas(const redis::Value& copies) const {
  if (copies.count() >= replicas_) return;
  throw Error(Fault::refused, "the primary took the tasks, but only ", copies.number(), " of ",
              counted(replicas_, "replica"), " confirmed them in ",
              format_duration(client_.timeout()), ", so pushing them again can repeat them");
}

void Pusher::keep_order() {
  if (order_lock_.empty()) {
    order_lock_ = queue_.hold_key(Identity(operator_lease).next_hold_name(Use::aside));
  }
  try {
    while (
        client_.call(queue_.run(scripts::lock_order, order_lock_).add(operator_lease)).number() ==
        0) {
      gather_waiting(client_, queue_, meanwhile_);
    }
  } catch (const Error& error) {
    order_lock_.clear();
    if (error.code() != Code::no_permission && error.code() != Code::unknown_command) throw;
  }
}

void Pusher::stop_keeping_order() {
  if (!order_lock_.empty()) {
    client_.call(queue_.run(scripts::lock_order, std::exchange(order_lock_, {})).add(0));
  }
}

}  // namespace tq::queue
