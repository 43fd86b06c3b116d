// Drives the real source in the order that consumer/loop.cpp does, with jobs that only take time.
#include "calls/upload.h"
#include "simulation/programs.h"

namespace tq::simulation {
namespace {

constexpr Duration grace = 500ms;
constexpr Duration time_to_leave = 25s;
constexpr Task one_deadly_in = 40;

// A consumer that takes this many turns within a second of simulated time never sleeps.
constexpr std::size_t turns_of_a_spin = 50'000;

queue::Queues queues_of(const World& world, const Watch& watch) {
  queue::Queues queues;
  for (const QueueId id : watch.queues) queues.push_back(world.scenario.queues[id]);
  return queues;
}

class Consumer {
 public:
  Consumer(const Context& context, const Watch& watch)
      : world_(context.world),
        actor_(context.actor),
        client_(context.client),
        report_(context.report),
        watch_(watch),
        queues_(queues_of(world_, watch)),
        source_(client_, queues_, claims::Turns(queues_, watch.weights), watch.terms,
                watch.stays()) {}

  void run() {
    actor_.is_serving = true;
    note_jobs();
    while (true) {
      take_in_events();
      start_batches();
      if (is_over()) return;
      source_.send(demand(), wait_);
      wait();
    }
  }

 private:
  struct Job {
    Run run;
    Time ends;
    bool is_interrupted = false;
  };

  // A batch that has ended, and whose outputs are on their way to its callers.
  struct Delivery {
    Run run;
    claims::Settlement settlement;
    calls::Outputs outputs{};
    std::optional<calls::Upload> upload{};
  };

  [[nodiscard]] claims::Demand demand() const {
    if (!actor_.is_serving || actor_.is_signalled) return {};
    return {.batches = watch_.jobs - jobs_.size(),
            .batch_size = watch_.batch,
            .prefetch = watch_.prefetch,
            .retries_last = watch_.retries_last};
  }

  void note_jobs() {
    actor_.free_jobs = watch_.jobs - jobs_.size();
    actor_.idle_since = actor_.free_jobs == 0 ? never : std::min(actor_.idle_since, now());
  }

  void take_in_events() {
    client_.advance(wait_);
    const claims::Events events = source_.receive();
    for (const std::string& message : events.messages) {
      world_.trace("#", actor_.id, " says: ", message);
    }
    for (Job& job : jobs_) {
      const bool is_revoked = std::ranges::count(events.revoked, job.run.batch->hold) > 0;
      job.is_interrupted = is_revoked || (now() >= grace_ends_ && now() < job.ends);
    }
    jobs_.remove_if([&](const Job& job) {
      const bool has_ended = job.is_interrupted || now() >= job.ends;
      if (has_ended) settle(job);
      return has_ended;
    });
    deliveries_.remove_if([&](Delivery& delivery) { return deliver(delivery); });
    note_jobs();
  }

  void settle(const Job& job) {
    Dice& dice = world_.dice;
    const claims::Batch& batch = *job.run.batch;
    claims::Settlement settlement{job.run.batch, batch.tasks.size()};
    const bool may_fail = watch_.has_failing_jobs && !world_.is_winding_down;
    if (job.is_interrupted || (may_fail && dice.one_in(10))) {
      settlement.handled = dice.below(batch.tasks.size());
    }
    for (std::size_t i = 0; i < settlement.handled && may_fail; ++i) {
      if (!dice.one_in(4)) continue;
      settlement.failures.push_back({i, "it failed"});
      settlement.failures.back().is_postponed = is_plain(job.run.tasks[i]) && dice.one_in(4);
      if (batch.history(i).failures < watch_.retries || settlement.failures.back().is_postponed) {
        settlement.failures.back().retry_in = dice.up_to(dice.one_of<Duration>({0s, 50ms, 2s}));
      }
    }
    world_.trace("#", actor_.id, " ends the batch of ", job.run.tasks.front(), ": ",
                 settlement.handled, " handled, ", settlement.failures.size(), " failed");
    world_.tell(&Check::on_end, job.run, settlement);
    if (!watch_.replies || batch.tickets.empty()) {
      source_.settle(std::move(settlement));
      return;
    }
    Delivery& delivery = deliveries_.emplace_back(Delivery{job.run, std::move(settlement)});
    for (std::size_t i = 0; i < delivery.settlement.handled; ++i) {
      delivery.outputs.bytes.append(job.run.output(i));
      delivery.outputs.end(i);
    }
    delivery.upload.emplace(client_, delivery.settlement, delivery.outputs, outage_at_);
  }

  bool deliver(Delivery& delivery) {
    delivery.upload->advance();
    if (now() >= grace_ends_) delivery.upload->abandon();
    if (!delivery.upload->is_over()) return false;
    for (std::size_t i = 0; i < delivery.settlement.receipts.size(); ++i) {
      if (delivery.settlement.receipts[i].fate != queue::Fate::sent) continue;
      world_.tell(&Check::on_sent, delivery.run, delivery.run.batch->tickets[i].index);
    }
    source_.settle(std::move(delivery.settlement));
    return true;
  }

  void start_batches() {
    for (claims::Demand wanted = demand(); wanted.batches > 0; wanted = demand()) {
      const claims::BatchPtr batch = source_.take(wanted);
      if (!batch) return;
      Run run{&actor_, watch_.queues.at(static_cast<std::size_t>(batch->queue - queues_.data())),
              batch};
      std::string names;
      for (const std::string_view text : batch->tasks) {
        names += cat(" ", run.tasks.emplace_back(task_in(text)));
      }
      jobs_.push_back({run, now() + world_.dice.up_to(watch_.longest_job)});
      actor_.idle_since = never;
      note_jobs();
      world_.trace("#", actor_.id, " starts", names, " of q", run.queue);
      world_.tell(&Check::on_start, run);
      if (std::ranges::any_of(run.tasks, [&](Task task) { return is_deadly(task); })) {
        kill(world_, actor_);
      }
    }
  }

  [[nodiscard]] bool is_deadly(Task task) const {
    return world_.scenario.has(Mishap::deadly_task) && !world_.is_winding_down &&
           watch_.terms.use == queue::Use::run && task % one_deadly_in == 0;
  }

  bool is_over() {
    const claims::Status status = source_.status();
    if (leaves_by_ != never) return status.is_closed || now() >= leaves_by_;
    const bool is_idle = jobs_.empty() && deliveries_.empty();
    const bool has_run_out =
        is_idle && (watch_.terms.drains ? status.is_drained : !watch_.stays() && status.is_empty);
    if (actor_.is_serving && (actor_.is_signalled || status.has_no_queue_left || has_run_out)) {
      report_.found_nothing = has_run_out && !actor_.is_signalled && !status.error;
      actor_.is_serving = false;
      grace_ends_ = now() + grace;
    }
    if (!actor_.is_serving && is_idle) {
      source_.close();
      leaves_by_ = now() + time_to_leave;
      wait_.skip();
    }
    return false;
  }

  void wait() {
    if (++turns_ % turns_of_a_spin == 0 && now() - std::exchange(counted_at_, now()) < 1s) {
      throw std::runtime_error("its loop spins");
    }
    for (const Job& job : jobs_) wait_.until(std::min(job.ends, grace_ends_));
    for (const Delivery& delivery : deliveries_) {
      delivery.upload->wait_on(wait_);
      wait_.until(grace_ends_);
    }
    wait_.until(leaves_by_);
    client_.wait_on(wait_);
    client_.never_block();
    wait_.block();
  }

  World& world_;
  Actor& actor_;
  redis::Client& client_;
  Report& report_;
  const Watch& watch_;
  queue::Queues queues_;
  claims::LeasedSource source_;
  os::Wait wait_;
  std::list<Job> jobs_;
  std::list<Delivery> deliveries_;
  std::optional<Time> outage_at_;
  Time grace_ends_ = never;
  Time leaves_by_ = never;
  std::size_t turns_ = 0;
  Time counted_at_ = now();
};

}  // namespace

void perform(const Context& context, const Watch& watch) {
  context.client.discover_nodes();
  Consumer(context, watch).run();
}

}  // namespace tq::simulation
