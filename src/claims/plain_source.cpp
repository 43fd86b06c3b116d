#include "claims/plain_source.h"

#include <algorithm>

#include "queue/scripts.h"

namespace tq::claims {
namespace {

using redis::Command;

// Closing a connection that is blocked in BRPOP can destroy a task, so each one is left to run
// out. This is how long that can delay an exit.
constexpr Duration longest_block = 500ms;

constexpr Duration longest_between_tries = 1s;

}  // namespace

PlainSource::PlainSource(redis::Client& client, const Queues& queues, Turns turns,
                         bool rides_out_outages, bool waits, std::size_t most_parked)
    : client_(client),
      queues_(queues),
      turns_(std::move(turns)),
      waits_(waits),
      health_(client, queues, rides_out_outages, events_),
      parking_(client, events_, most_parked) {}

Events PlainSource::receive() {
  // A redirection can change the order in which the server runs requests.
  std::vector<Pop> done;
  std::erase_if(pops_, [&](const Pop& pop) {
    if (pop.request->is_done) done.push_back(pop);
    return pop.request->is_done;
  });
  std::ranges::sort(done, {}, [](const Pop& pop) { return pop.request->finish_order; });
  for (const Pop& pop : done) receive_pop(pop);
  std::erase_if(probes_, [&](const auto& probe) {
    const auto& [queue, request] = probe;
    if (request->is_done) note_answer(queue, request->error);
    return request->is_done;
  });
  for (Parking::WakeUp& wake_up : parking_.collect()) receive_wake_up(std::move(wake_up));
  if (!returns_.empty() && returns_.back().request && returns_.back().request->is_done) {
    receive_return();
  }
  return std::exchange(events_, {});
}

void PlainSource::note_answer(QueueId queue, const std::optional<Error>& error) {
  error ? health_.note_failure(queue, *error) : health_.note_claim_answer(queue);
  is_outdated_ = true;
}

void PlainSource::receive_pop(const Pop& pop) {
  if (pop.request->error) {
    health_.note_failure(pop.queue, *pop.request->error);
    return;
  }
  health_.note_claim_answer(pop.queue);
  const auto reply = std::make_shared<redis::Reply>(pop.request->take());
  const bool has_tasks = pop.size == 0 ? reply->text != "none" : !reply->is_nil();
  contents_[pop.queue] = has_tasks ? Content::some : Content::none;
  if (pop.size == 0 || !has_tasks) return;
  auto batch = std::make_shared<Batch>(Batch{.queue = &queues_[pop.queue], .storage = reply});
  if (pop.size == 1) batch->tasks = {reply->text};
  batch->tasks.reserve(reply->items.size());
  for (const redis::Value& task : reply->items) batch->tasks.push_back(task.text);
  if (batch->tasks.empty()) {
    contents_[pop.queue] = Content::none;
    return;
  }
  size_.observe_tasks(batch->tasks);
  popped_.push_back(std::move(batch));
}

void PlainSource::receive_wake_up(Parking::WakeUp wake_up) {
  if (wake_up.refusal) health_.note_failure(wake_up.queue, *wake_up.refusal);
  // A BRPOP that merely timed out is parked again. After a failure, RPOP finds out why.
  if (wake_up.reply && wake_up.reply->is_nil()) return;
  is_outdated_ = true;
  if (!wake_up.reply) return;
  const auto reply = std::make_shared<redis::Reply>(std::move(*wake_up.reply));
  const QueueId queue = id_of((*reply)[0].text);
  if (queue == queues_.size()) return;
  popped_.push_back(
      std::make_shared<Batch>(Batch{&queues_[queue], {}, {(*reply)[1].text}, {}, reply}));
}

QueueId PlainSource::id_of(std::string_view name) const {
  return static_cast<QueueId>(std::ranges::find(queues_, name, &Queue::name) - queues_.begin());
}

Group PlainSource::servable() const {
  const std::vector<Reach> reach = health_.reach();
  Group order = turns_.order();
  std::erase_if(order, [&](QueueId queue) { return !reach[queue].is_servable; });
  return order;
}

BatchPtr PlainSource::take(const Demand& /*demand*/) {
  if (popped_.empty() || !returns_.empty()) return nullptr;
  const Group& order = turns_.order();
  const auto next = std::ranges::min_element(popped_, {}, [&](const BatchPtr& batch) {
    return std::ranges::find(order, id_of(batch->queue->name()));
  });
  BatchPtr batch = *next;
  popped_.erase(next);
  turns_.note_served(id_of(batch->queue->name()), batch->tasks.size());
  is_outdated_ = true;
  return batch;
}

void PlainSource::settle(Settlement settlement) {
  is_outdated_ = true;
  const std::size_t size = settlement.batch->tasks.size();
  if (settlement.handled < size) {
    returns_.push_front({std::move(settlement.batch), settlement.handled, size});
  }
}

void PlainSource::send(const Demand& demand, os::Wait& wait) {
  health_.begin_exchange();
  if (!is_closed_) send_probes();
  // Tasks go back only once no RPOP is on its way, so that they keep their order.
  const bool is_returning = !returns_.empty() || (demand.is_none() && !popped_.empty());
  if (is_returning && pops_.empty()) send_return();
  if (!is_returning && !demand.is_none()) send_pops(demand);
  if (waits_ && !demand.is_none() && !is_returning && pops_.empty() && popped_.empty()) park();
  health_.end_exchange(wait, longest_between_tries);
  parking_.wait_on(wait);
}

// A pop of no tasks is refused for the same reasons as any other, but it needs no free job, and a
// lost reply costs no task.
void PlainSource::send_probes() {
  for (QueueId queue = 0; queue < queues_.size(); ++queue) {
    if (health_.is_well(queue) || !health_.may_try(queue) || probes_.contains(queue)) continue;
    probes_[queue] = client_.send(Command("RPOP").key(queues_[queue].name()).add(0).repeatable());
  }
}

void PlainSource::send_return() {
  if (!returns_.empty() && returns_.back().request) return;
  for (BatchPtr& batch : std::exchange(popped_, {})) {
    returns_.push_back({batch, 0, batch->tasks.size()});
  }
  Return& last = returns_.back();
  if (!health_.may_try(id_of(last.batch->queue->name()))) return;
  const Queue& queue = *last.batch->queue;
  Command push = last.needs_script ? queue.run(queue::scripts::move_in) : Command("RPUSH");
  last.needs_script ? push.add("RPUSH") : push.key(queue.name());
  const std::size_t count = std::min(last.end - last.first, redis::most_listed);
  for (std::size_t i = 1; i <= count; ++i) push.add(last.batch->tasks[last.end - i]);
  last.request = client_.send(std::move(push));
}

void PlainSource::receive_return() {
  Return& last = returns_.back();
  const QueueId queue = id_of(last.batch->queue->name());
  const std::optional<Error> error = std::exchange(last.request, nullptr)->error;
  // If the script is refused too, the next try is a plain push again.
  last.needs_script = !last.needs_script && error && error->code() == Code::out_of_memory;
  if (last.needs_script) return;
  note_answer(queue, error);
  // After a lost reply the tasks may be back already, and a second copy would repeat them.
  const bool gives_up = error && is_closed_ && health_.is_given_up(queue);
  if (error && error->fault() != Fault::reply_lost && !gives_up) return;
  if (gives_up) has_lost_tasks_ = true;
  last.end -= std::min(last.end - last.first, redis::most_listed);
  if (last.end == last.first) returns_.pop_back();
}

// Pops from the first queue that may have tasks, and asks about the queues behind it in the same
// exchange. So finding a task takes at most two round trips, however many queues there are.
void PlainSource::send_pops(const Demand& demand) {
  if (queues_.size() > 1 && (!pops_.empty() || !popped_.empty())) return;
  if (std::exchange(is_outdated_, false)) contents_.clear();
  bool has_popped = false;
  for (const QueueId queue : servable()) {
    const Content content = contents_[queue];
    if (content == Content::none) continue;
    if (std::exchange(has_popped, true)) {
      if (content == Content::unknown) {
        pops_.push_back(
            {queue, 0, client_.send(Command("TYPE").key(queues_[queue].name()).repeatable())});
      }
      continue;
    }
    std::size_t batches = popped_.size() + pops_.size();
    std::size_t tasks = 0;
    for (const BatchPtr& batch : popped_) tasks += batch->tasks.size();
    for (const Pop& pop : pops_) tasks += pop.size;
    // RPOP cannot stop at a number of bytes, so the count grows only while the tasks are small.
    for (; demand.more_batches(batches, tasks) > 0; ++batches) {
      const auto size = static_cast<std::size_t>(
          std::min<std::uint64_t>({demand.batch_size, demand.limit - tasks, size_.next()}));
      tasks += size;
      Command pop("RPOP");
      pop.key(queues_[queue].name());
      if (size > 1) pop.add(size);
      pops_.push_back({queue, size, client_.send(std::move(pop))});
      if (size < demand.batch_size || turns_.is_weighted()) break;
    }
  }
}

void PlainSource::park() {
  const Group well = servable();
  for (const Group& group : split_into_groups(queues_, well, client_.has_slots())) {
    if (std::ranges::any_of(group, [&](QueueId queue) { return parking_.is_parked(queue); })) {
      continue;
    }
    Command pop("BRPOP");
    for (const QueueId queue : group) pop.key(queues_[queue].name());
    // With weights the order changes, and a group's connection should not.
    parking_.park(*std::ranges::min_element(group), std::move(pop), longest_block);
  }
}

void PlainSource::close() {
  is_closed_ = true;
  parking_.stop();
  health_.try_all_now();
}

Status PlainSource::status() const {
  Status status;
  health_.describe(status);
  const bool has_tasks = !popped_.empty() || !returns_.empty();
  status.is_empty = status.is_drained =
      !is_outdated_ && !has_tasks && pops_.empty() &&
      std::ranges::all_of(turns_.order(), [&](QueueId queue) {
        const auto found = contents_.find(queue);
        return health_.is_given_up(queue) || (health_.is_well(queue) && found != contents_.end() &&
                                              found->second == Content::none);
      });
  // An unanswered RPOP or BRPOP may yet bring a task that has to go back.
  status.owes_settlement = has_tasks || has_lost_tasks_;
  status.may_get_tasks = !pops_.empty() || !parking_.is_empty();
  status.is_closed = is_closed_ && !has_tasks && !status.may_get_tasks;
  return status;
}

}  // namespace tq::claims
