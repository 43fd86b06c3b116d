// One simulated run of tq, and what its command line asks for.
#pragma once

#include <variant>

#include "claims/leased_source.h"
#include "queue/producer.h"
#include "queue/selection.h"
#include "simulation/scheduler.h"
#include "simulation/snapshot.h"

namespace tq::simulation {

// `tq watch` or `tq pop`.
struct Watch {
  std::vector<QueueId> queues;
  std::vector<std::uint64_t> weights{};
  claims::LeaseTerms terms{};
  std::size_t jobs = 1;
  std::size_t batch = 1;
  std::size_t prefetch = 0;
  std::uint64_t retries = 0;
  bool retries_last = false;
  Duration longest_job = 1ms;
  bool has_failing_jobs = false;
  bool replies = false;

  [[nodiscard]] bool names(QueueId queue) const {
    return std::ranges::find(queues, queue) != queues.end();
  }
  [[nodiscard]] bool has_rate() const { return terms.interval > 0s; }
  [[nodiscard]] bool stays() const { return terms.role != claims::LeaseTerms::Role::visitor; }
};

struct Push {
  QueueId queue = 0;
  queue::PushRules rules{};
  std::vector<Task> tasks{};
};

struct Call {
  Push push;
  std::optional<Duration> timeout{};
};

// `tq requeue` if it has a target, and otherwise `tq purge`.
struct Edit {
  QueueId queue = 0;
  queue::Selection selection{};
  std::optional<QueueId> target{};
  queue::End end = queue::End::back;

  [[nodiscard]] bool chooses(const Copy& copy) const {
    return copy.queue == queue && selection.chooses(text_of(copy.task));
  }
};

struct Pause {
  QueueId queue = 0;
  bool pauses = true;  // Otherwise it resumes.
  std::optional<Duration> length{};
};

struct Peek {
  QueueId queue = 0;
  queue::Selection selection{};
};

struct Stats {
  QueueId queue = 0;
};

using Purpose = std::variant<Watch, Push, Call, Edit, Pause, Peek, Stats>;

enum class LinkFault { lost_request, lost_reply, late_request, late_reply };

struct Actor : Process {
  Actor(Scheduler& scheduler, int number, Purpose what)
      : Process(scheduler), id(number), purpose(std::move(what)), born(scheduler.now()) {}

  template <typename T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&purpose);
  }

  // What a push or a call adds.
  [[nodiscard]] const Push* pushes() const {
    return as<Call>() != nullptr ? &as<Call>()->push : as<Push>();
  }

  int id;
  Purpose purpose;
  Time born;
  Time ended = never;
  bool is_signalled = false;              // It has been sent SIGTERM.
  std::optional<LinkFault> link_fault{};  // This strikes the next thing that it sends.

  // These are for a consumer.
  bool is_serving = false;
  std::size_t free_jobs = 0;
  Time idle_since = never;  // It has had a free job, and started nothing, since then.
  Time crowded_until{};     // Its queues had no place under its --max-running until then.
};

std::string describe(const Actor& actor);

}  // namespace tq::simulation
