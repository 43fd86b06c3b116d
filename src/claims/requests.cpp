#include "claims/requests.h"

#include <algorithm>

#include "queue/scripts.h"
#include "redis/refusal.h"

namespace tq::claims {
namespace {

using redis::Command;
namespace scripts = queue::scripts;

constexpr Duration no_retry{-1};
constexpr int expired_score = 1;

// The frames for each caller whose task in this hold is done, or has failed for good.
std::map<std::string_view, std::string> answers_for(const Hold& hold, std::string_view consumer) {
  std::map<std::string_view, std::string> answers;
  if (!hold.batch) return answers;
  const std::uint64_t run = queue::run_of(hold.key);
  for (std::size_t i = 0; i < hold.batch->tickets.size(); ++i) {
    const queue::Ticket& ticket = hold.batch->tickets[i];
    const auto failure = std::ranges::lower_bound(hold.failures, ticket.index, {}, &Failure::index);
    const bool has_failed = failure != hold.failures.end() && failure->index == ticket.index;
    if (ticket.index >= hold.handled || (has_failed && failure->retry_in)) continue;
    append_frame(answers[ticket.caller],
                 queue::Answer{ticket.number, run, has_failed,
                               i < hold.receipts.size() ? hold.receipts[i] : queue::Receipt{},
                               hold.batch->history(ticket.index).attempts() + 1, consumer,
                               has_failed ? failure->reason : std::string_view()});
  }
  return answers;
}

struct Sender {
  redis::Client& client;
  const State& state;
  std::vector<redis::RequestPtr> sent{};

  void send(Command& command) { sent.push_back(client.send(std::move(command.repeatable()))); }

  [[nodiscard]] Command for_group(const queue::Script& script, const Group& queues) const {
    Command call(script.lua, queues.size() * script.parts.size());
    for (const QueueId id : queues) state.queues[id].declare(script, call);
    call.add(state.terms.interval);
    return call;
  }

  void operator()(const ClaimPtr& claim) {
    Command call = queue::claim_command(claim->parts, claim->rules);
    send(call);
    // Many tasks are several times cheaper to read outside Lua.
    for (const queue::ClaimPart& part : claim->parts) {
      if (claim->rules.batch < queue::least_bulk || part.holds.empty()) continue;
      send(Command("LRANGE").key(part.holds[0]).add("0", "-1"));
    }
  }

  void operator()(const Finish& finish) {
    Command call(scripts::finish.lua, scripts::finish.parts.size() + finish.done.keys.size());
    state.queues[finish.queue].declare(scripts::finish, call);
    for (const std::string& hold : finish.done.keys) call.key(hold);
    send(call.add(finish.done.has_batches ? 1 : 0, finish.done.took.count()));
  }

  void operator()(const Settle& settle) {
    const Hold& hold = *settle.hold;
    std::string failures;
    for (const Failure& failure : hold.failures) {
      failures +=
          cat(failure.index, " ", failure.retry_in.value_or(no_retry).count(),
              failure.is_postponed ? " 0 " : " 1 ", failure.reason.size(), " ", failure.reason);
    }
    const Queue& queue = state.queues[hold.queue];
    const auto answers = answers_for(hold, state.identity.name());
    Command call(scripts::settle.lua,
                 scripts::settle.parts.size() + 1 + Queue::keys_of_caller * answers.size());
    queue.declare(scripts::settle, call);
    call.key(hold.key);
    for (const auto& [caller, frames] : answers) queue.declare_caller(caller, call);
    call.add(hold.handled, hold.took.count(), failures);
    for (const auto& [caller, frames] : answers) call.add(caller, frames);
    send(call);
  }

  // The server has lost its data, so this consumer has the only copy of the hold's tasks.
  void operator()(const Restore& restore) {
    const Batch& batch = *restore.hold->batch;
    Command command("DEL");
    command.key(batch.hold);
    for (std::size_t i = 0; i < batch.tasks.size(); ++i) {
      if (i % redis::most_listed == 0) command.then("RPUSH").key(batch.hold);
      command.add(batch.tasks[i]);
    }
    if (!batch.histories.empty()) {
      command.then("HSET").key(batch.queue->key("notes"));
      command.add(batch.hold, queue::format_histories(batch.histories));
    }
    // Only a script knows the server's time, so the lease starts expired and is renewed at once.
    send(command.then("ZADD").key(batch.queue->key("leases")).add(expired_score, batch.hold));
  }

  void operator()(const Renew& renew) {
    Command call = state.queues[renew.queue].run(scripts::renew);
    call.add(state.terms.lease, renew.listing);
    for (const std::string& hold : renew.holds) call.add(hold);
    send(call);
  }

  void operator()(const Leave& leave) {
    send(state.queues[leave.queue].run(scripts::leave).add(leave.listing));
  }

  void operator()(const Recover& recover) {
    send(state.queues[recover.queue].run(scripts::recover, recover.hold).add(recover.lease));
  }

  void operator()(const Reserve& reserve) {
    for (const Group& group : reserve.asked()) {
      send(for_group(scripts::reserve, group)
               .add(reserve.starts, reserve.not_before, reserve.not_before + reserve.lead));
    }
  }

  void operator()(const Unreserve& held) {
    send(for_group(scripts::unreserve, held.queues)
             .add(held.receipt, held.starts - held.kept, held.kept));
  }
};

std::vector<std::string_view> texts_of(const redis::Value& array) {
  std::vector<std::string_view> texts;
  for (const redis::Value& item : array.items) texts.push_back(item.text);
  return texts;
}

struct Receiver {
  SentRequest& call;
  State& state;
  Health& health;
  Time time = now();

  [[nodiscard]] const redis::Reply& reply() const { return call.commands[0]->reply; }

  // Returns true if the command has failed. After a first CROSSSLOT, the next plan asks about each
  // slot by itself, so that is no queue's fault.
  bool note_error(const redis::Request& command, const Group& queues) {
    if (!command.error) return false;
    const bool is_splittable = command.error->code() == Code::cross_slot &&
                               split_into_groups(state.queues, queues, true).size() > 1;
    for (const QueueId id : is_splittable ? Group{} : queues) {
      health.note_failure(id, *command.error);
    }
    return true;
  }

  // Returns true if the call has succeeded, and otherwise applies its failure.
  bool has_succeeded(const Group& queues) {
    const redis::Request& command = *call.commands[0];
    if (note_error(command, queues)) {
      // A settlement that meets a damaged key may have ended its hold before that.
      const bool may_have_run =
          command.error->fault() == Fault::reply_lost ||
          (!command.error->is_outage() && std::holds_alternative<Settle>(call.request));
      apply(state, Failed{call.request, may_have_run}, time);
      return false;
    }
    // Only its own report says whether a claim has succeeded for a queue.
    if (!std::holds_alternative<ClaimPtr>(call.request)) health.note_answer(queues.front());
    return true;
  }

  // A read that ran before a claim that had to be sent again has found nothing.
  void read_bulk(Claimed& event, std::size_t index, redis::Request& read) {
    std::vector<queue::FilledHold>& filled = event.parts[index].filled;
    if (filled.empty() || note_error(read, {event.claim->shares[index].queue})) return;
    if (read.reply.items.size() != filled[0].size) return;
    event.storage = std::make_shared<redis::Reply>(read.take());
    filled[0].tasks.reserve(filled[0].size);
    for (const redis::Value& task : event.storage->items) filled[0].tasks.push_back(task.text);
  }

  void operator()(const ClaimPtr& claim) {
    Group queues;
    for (const Claim::Share& share : claim->shares) queues.push_back(share.queue);
    if (!has_succeeded(queues)) return;
    const auto reports = std::make_shared<redis::Reply>(call.commands[0]->take());
    Claimed event{claim, {}, reports};
    if (state.terms.max_running) event.free_places = (*reports)[queues.size()].count();
    std::size_t next_read = 1;
    for (std::size_t i = 0; i < queues.size(); ++i) {
      const queue::PartReply& part = event.parts.emplace_back(queue::parse_part((*reports)[i]));
      if (part.report) health.note_claim_answer(queues[i]);
      if (part.error) {
        health.note_failure(queues[i], redis::refusal(*part.error, state.queues[queues[i]].name()));
      }
      if (call.commands.size() > 1 && !claim->parts[i].holds.empty()) {
        read_bulk(event, i, *call.commands[next_read++]);
      }
    }
    apply(state, std::move(event), time);
  }

  void operator()(const Finish& finish) {
    if (has_succeeded({finish.queue})) apply(state, Finished{}, time);
  }

  void operator()(const Settle& settle) {
    if (!has_succeeded({settle.hold->queue})) return;
    Settled event{settle.hold,
                  reply()[0].text == "more" ? Settled::Result::more : Settled::Result::over};
    if (reply()[0].text == "missing") {
      event = {settle.hold, Settled::Result::missing, reply()[1].count(), reply()[2].number() == 1};
    }
    apply(state, event, time);
  }

  void operator()(const Restore& restore) {
    if (has_succeeded({restore.hold->queue})) apply(state, Restored{restore.hold}, time);
  }

  void operator()(const Renew& renew) {
    if (!has_succeeded({renew.queue})) return;
    apply(state,
          Renewed{renew.queue, reply()[0].count(), reply()[1].count(), texts_of(reply()[2]),
                  texts_of(reply()[3]), reply()[4].count(), reply()[5].number() > 0},
          time);
  }

  // The listing expires anyway, so a failure does not matter.
  void operator()(const Leave& /*leave*/) { apply(state, Left{}, time); }

  void operator()(Recover& recover) {
    if (!has_succeeded({recover.queue})) return;
    recover.tasks += reply()[0].count();
    recover.failed += reply()[1].count();
    recover.lease = reply()[2].text;
    apply(state, Recovered{recover}, time);
  }

  void operator()(const Reserve& reserve) {
    Reserved event{reserve, {}};
    for (std::size_t i = 0; i < reserve.asked().size(); ++i) {
      auto& grant = event.grants.emplace_back();
      if (note_error(*call.commands[i], reserve.asked()[i])) continue;
      const redis::Reply& answer = call.commands[i]->reply;
      grant = {answer[0].count(), Duration(answer[1].number()), answer[2].number()};
    }
    apply(state, event, time);
  }

  // If this fails, a start goes unused.
  void operator()(const Unreserve& /*held*/) {}
};

}  // namespace

SentRequest send_request(redis::Client& client, const State& state, Request request) {
  Sender sender{client, state};
  std::visit(sender, request);
  return {std::move(request), std::move(sender.sent)};
}

void receive_reply(SentRequest call, State& state, Health& health) {
  std::visit(Receiver{call, state, health}, call.request);
}

}  // namespace tq::claims
