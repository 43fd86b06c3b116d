#include "claims/pace.h"

#include <algorithm>

#include "claims/events.h"

namespace tq::claims {
namespace {

// Another consumer may give a start back, which nothing announces.
constexpr Duration longest_between_asks = 1s;

// The next reservation must be answered before the starts of this one run out.
Duration lead_for(Duration round_trip) { return 2 * round_trip + 5ms; }

// Gives back the rest of a group's starts.
void keep_only(std::size_t kept, Unreserve& held, Duration interval,
               std::vector<Request>& requests) {
  if (kept >= held.starts) return;
  held.kept = kept;
  requests.emplace_back(held);
  held.receipt -= static_cast<Duration::rep>(held.starts - kept) * interval.count();
  held.starts = kept;
}

}  // namespace

std::size_t starts_due(const Planning& p) {
  if (p.state.terms.interval == 0s) return SIZE_MAX;
  const std::deque<Time>& starts = p.state.pace.starts;
  return static_cast<std::size_t>(std::ranges::upper_bound(starts, p.now) - starts.begin());
}

void keep_pace(Planning& p, const Sharing& sharing) {
  State& state = p.state;
  Pace& pace = state.pace;
  if (state.terms.interval == 0s) return;
  // The shorter of the two is used, so that one late reply changes nothing.
  const Duration lead = lead_for(std::max(state.round_trip, std::ranges::min(pace.round_trips)));
  const std::size_t covered = std::min(sharing.unstarted, pace.starts.size());
  // A start that found no task or no job must not be used later, among other consumers' starts.
  if (covered < pace.starts.size() && (state.is_closed || p.is_due(pace.starts[covered] + lead))) {
    for (Unreserve& held : pace.latest) {
      const std::size_t unused = std::min(pace.starts.size() - covered, held.starts);
      keep_only(held.starts - unused, held, state.terms.interval, p.plan.requests);
    }
    pace.starts.resize(covered);
    pace.next_ask = Time{};
  }
  if (starts_due(p) < pace.starts.size()) p.is_due(pace.starts[starts_due(p)]);

  Group servable;
  for (QueueId id = 0; id < state.of.size(); ++id) {
    if (p.topology.queues[id].is_servable) servable.push_back(id);
  }
  std::ranges::stable_sort(servable, {}, [&](QueueId id) { return state.queues[id].slot(); });
  std::vector<Group> groups = split_into_groups(state.queues, servable, p.topology.has_slots);
  // A node that has gone silent must not stop the starts from the others.
  if (pace.asking && pace.asking->groups != groups) pace.asking.reset();
  // A job whose task will be over at once can have its next start reserved beforehand.
  const std::size_t wanted =
      sharing.unclaimed + (pace.are_tasks_quick && sharing.has_tasks_left ? sharing.unstarted : 0);
  const std::size_t ahead = pace.starts.size() - covered;
  if (pace.asking || groups.empty() || wanted <= ahead || !p.is_due(pace.next_ask)) return;
  pace.asking = Reserve{state.round, std::move(groups), wanted - ahead, lead};
  pace.asked_at = p.now;
  p.plan.requests.emplace_back(*pace.asking);
}

// A start counts only if every group has reserved it.
void apply(State& state, const Reserved& event, Time now) {
  Pace& pace = state.pace;
  const bool is_awaited = pace.asking && pace.asking->round == event.request.round;
  std::size_t starts = is_awaited ? event.request.starts : 0;
  Duration first_in{};
  for (const auto& grant : event.grants) {
    starts = std::min(starts, grant ? grant->starts : 0);
    if (grant) first_in = std::max(first_in, grant->first_in);
  }
  const Duration interval = state.terms.interval;
  std::vector<Unreserve> held;
  if (event.request.granted) held.push_back(*event.request.granted);
  for (std::size_t i = 0; i < event.grants.size(); ++i) {
    const auto& grant = event.grants[i];
    if (grant) held.push_back({event.request.asked()[i], grant->receipt, grant->starts});
  }
  for (Unreserve& group : held) keep_only(starts, group, interval, state.to_send);
  if (!is_awaited) return;
  if (starts > 0 && held.size() < event.request.groups.size()) {
    pace.asking->starts = starts;
    pace.asking->granted = held.front();
    pace.asking->not_before = first_in;
    state.to_send.emplace_back(*pace.asking);
    return;
  }
  pace.round_trips = {now - pace.asked_at, pace.round_trips[0]};
  pace.asking.reset();
  const Duration lead = event.request.lead;
  if (starts > 0) {
    pace.latest = std::move(held);
    Time start = std::max(now + first_in, pace.starts.empty() ? Time{} : pace.starts.back());
    for (; starts > 0; --starts, start += interval) pace.starts.push_back(start);
    pace.next_ask = start - lead;
    return;
  }
  // A consumer gives its start back if a later group refuses it. So a start that has only just been
  // taken is worth asking for again, at a random time.
  const bool may_come_back = first_in > interval - lead && event.request.groups.size() > 1;
  const Duration soon = lead / 2 + lead * static_cast<Duration::rep>(state.random() % 1000) / 1000;
  std::uint64_t consumers = 1;
  for (const QueueState& queue : state.of) consumers = std::max(consumers, queue.consumers);
  pace.next_ask = now + std::min(first_in - lead, may_come_back ? soon : longest_between_asks) +
                  state.stagger(consumers / 4);
}

}  // namespace tq::claims
