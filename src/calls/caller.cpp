#include "calls/caller.h"

#include <algorithm>
#include <set>

#include "queue/packed_tasks.h"
#include "queue/scripts.h"

namespace tq::calls {
namespace {

using redis::Command;
namespace scripts = queue::scripts;

// No more tasks are read or pushed while this many wait for their results to be taken.
constexpr std::uint64_t most_open_tasks = 100'000;

// A request of this size holds up the server for about 20 ms.
constexpr std::size_t most_pushed_at_once = 5000;
constexpr std::size_t most_withdrawn_at_once = 1000;
constexpr std::size_t most_bytes_at_once = std::size_t{1} << 20U;

// A check shows that the caller is alive, and finds out which of its tasks are gone.
constexpr Duration between_checks = 5s;

// While many answers are still to come, collecting each by itself would only cost the server time.
constexpr std::uint64_t fewest_to_gather = 10;
constexpr Duration time_to_gather = 5ms;

constexpr Duration longest_parking = 30s;
constexpr Duration between_looks_at_lock = 50ms;
constexpr Duration longest_pause_in_outage = 500ms;

}  // namespace

Caller::Caller(redis::Client& client, const queue::Queue& queue, queue::End end)
    : client_(client), queues_{queue}, end_(end) {}

std::uint64_t Caller::push_order_of(std::uint64_t number) const {
  return end_ == queue::End::back ? number : roster_.end() - 1 - number;
}

bool Caller::wants_tasks() const {
  if (stage_ != Stage::calling || has_all_tasks_) return false;
  return end_ == queue::End::front || (roster_.end() - roster_.first() < most_open_tasks &&
                                       roster_.end() - pushed_ < 2 * most_pushed_at_once);
}

bool Caller::may_push() const {
  if (pushed_ == roster_.end()) return false;
  if (end_ == queue::End::front) return has_all_tasks_;
  // One read of the input can bring thousands more than were wanted.
  return std::min<std::uint64_t>(roster_.end(), pushed_ + most_pushed_at_once) <=
         roster_.first() + most_open_tasks;
}

void Caller::stop() {
  if (stage_ == Stage::calling) enter(Stage::withdrawing);
}

void Caller::enter(Stage stage) {
  stage_ = stage;
  health_.try_all_now();
  withdrawn_from_ = roster_.end();
  patient_until_ =
      now() + (stage == Stage::withdrawing ? client_.timeout() : 1s + 5 * client_.round_trip());
  if (stage != Stage::over) return;
  const std::uint64_t offered = std::max(doubted_, pushed_ + (request_ ? pushing_ : 0));
  for (std::uint64_t number = roster_.first(); number < roster_.end(); ++number) {
    if (push_order_of(number) >= offered) roster_.presume(number, Outcome::withdrawn);
    roster_.close(number);
  }
  request_.reset();
}

void Caller::enter_next_stage() {
  if (stage_ == Stage::calling) {
    enter(Stage::withdrawing);
  } else {
    enter(stage_ == Stage::withdrawing ? Stage::leaving : Stage::over);
  }
}

std::vector<std::string> Caller::receive() {
  if (request_ && request_->is_done) read_reply(*std::exchange(request_, nullptr));
  for (const claims::Parking::WakeUp& wake_up : parking_.collect()) {
    if (wake_up.refusal && stage_ == Stage::calling) give_up(*wake_up.refusal);
    has_news_ = has_news_ || !wake_up.reply || !wake_up.reply->is_nil();
  }
  if (stage_ != Stage::over && now() >= patient_until_) enter_next_stage();
  return std::exchange(events_.messages, {});
}

void Caller::read_reply(redis::Request& request) {
  if (request.error) {
    note_failure(*request.error);
    return;
  }
  health_.note_claim_answer(0);
  try {
    if (kind_ == Kind::collect) read_answers(request.reply);
    if (kind_ == Kind::withdraw) read_withdrawal(request.reply);
  } catch (const Error& error) {
    give_up(error);
  }
  if (kind_ != Kind::push) return;
  pushed_ += std::exchange(pushing_, 0);
  next_check_ = std::min(next_check_, now() + between_checks);
}

void Caller::note_failure(const Error& error) {
  if (kind_ == Kind::push && error.fault() == Fault::reply_lost) doubted_ = pushed_ + pushing_;
  health_.note_failure(0, error);
  // The caller may have been silent for long, and must show at once that it is alive.
  if (next_check_ != never) next_check_ = now();
  if (health_.is_given_up(0)) give_up(error);
}

void Caller::give_up(const Error& error) {
  if (!error_ && roster_.open_tasks() > 0) error_ = error;
  enter_next_stage();
}

void Caller::read_answers(const redis::Value& reply) {
  entries_read_ = 0;
  for (const redis::Value& entry : reply[0].items) {
    std::string_view frames = entry.text;
    const std::string_view id = take_until(frames, '\n');
    while (!frames.empty()) roster_.apply(queue::take_frame(frames));
    last_entry_ = id;
    ++entries_read_;
  }
  // The entries that have been read must be dropped, or they would end each wait at once.
  has_news_ = has_news_ || entries_read_ > 0;
  // While entries still come, leaving starts anew, so that its time does not run out.
  if (has_asked_to_leave_) enter(entries_read_ == 0 ? Stage::over : Stage::leaving);
  if (reply.items.size() < 2) return;
  std::set<std::uint64_t> living;
  for (const redis::Value& number : reply[1].items) living.insert(number.count());
  for (std::uint64_t number = roster_.first(); number < roster_.end(); ++number) {
    if (push_order_of(number) >= pushed_ || living.contains(number)) continue;
    roster_.presume(number, Outcome::gone);
    roster_.close(number);
  }
}

void Caller::read_withdrawal(const redis::Value& reply) {
  const std::string_view letters = reply[1].text.substr(0, withdrawing_.size());
  if (letters.empty()) next_withdrawal_ = now() + between_looks_at_lock;
  const std::uint64_t pushed = std::max<std::uint64_t>(pushed_, reply[0].count());
  for (std::size_t i = 0; i < letters.size(); ++i) {
    withdrawn_from_ = withdrawing_[i];
    Outcome outcome = letters[i] == 's' ? Outcome::running : Outcome::gone;
    if (letters[i] == 'w' || push_order_of(withdrawn_from_) >= pushed) outcome = Outcome::withdrawn;
    roster_.presume(withdrawn_from_, outcome);
  }
  if (!letters.empty()) patient_until_ = now() + client_.timeout();
}

void Caller::send(os::Wait& wait) {
  if (stage_ == Stage::calling && has_all_tasks_ && roster_.open_tasks() == 0) {
    enter(Stage::leaving);
  }
  health_.begin_exchange();
  if (!request_ && health_.may_try(0)) send_next();
  health_.end_exchange(wait, longest_pause_in_outage);
  if (stage_ == Stage::over) {
    wait.skip();
    return;
  }
  const bool awaits_answers = stage_ == Stage::calling && pushed_ + pushing_ > 0;
  if (awaits_answers && !has_news_ && !parking_.is_parked(0) && health_.is_well(0) &&
      (!request_ || kind_ == Kind::push)) {
    // This changes nothing, so no answer is lost with its connection.
    const std::string answers = queues_[0].answers_key(id_);
    parking_.park(0, Command("BLMOVE").key(answers).key(answers).add("RIGHT", "RIGHT"),
                  longest_parking);
  }
  parking_.wait_on(wait);
  wait.until(patient_until_);
  if (!request_ && health_.is_well(0)) {
    wait.until(stage_ == Stage::calling ? next_collection() : next_withdrawal_);
  }
}

Time Caller::next_collection() const {
  if (!has_news_) return next_check_;
  return roster_.open_tasks() < fewest_to_gather ? Time{} : collected_at_ + time_to_gather;
}

void Caller::send_next() {
  if (stage_ != Stage::calling && pushed_ + doubted_ == 0) enter(Stage::over);
  if (stage_ == Stage::calling) {
    // Pushing and collecting take turns, so that neither starves the other.
    const bool may_collect = now() >= next_collection();
    if (may_push() && (!may_collect || kind_ != Kind::push)) {
      push();
    } else if (may_collect) {
      collect();
    }
  }
  if (stage_ == Stage::withdrawing && now() >= next_withdrawal_) withdraw();
  if (stage_ == Stage::leaving) collect();
}

Command Caller::script(const queue::Script& script) const {
  Command call(script.lua, script.parts.size() + queue::Queue::keys_of_caller);
  queues_[0].declare(script, call);
  queues_[0].declare_caller(id_, call);
  call.add(id_);
  return call;
}

void Caller::send_request(Kind kind, Command& command) {
  kind_ = kind;
  request_ = client_.send(std::move(command.repeatable()));
}

// A push that is not confirmed is sent again with the same tasks.
void Caller::push() {
  const auto task_at = [&](std::size_t i) { return roster_.task(push_order_of(pushed_ + i)); };
  for (std::size_t count = 0, bytes = 0; pushing_ == 0;) {
    bytes += task_at(count++).size;
    const bool is_full = count == most_pushed_at_once || bytes >= most_bytes_at_once;
    if (is_full || pushed_ + count == roster_.end()) pushing_ = count;
  }
  // An answer has shown that the push whose reply was lost has run.
  if (std::min(push_order_of(pushed_), push_order_of(pushed_ + pushing_ - 1)) < roster_.first()) {
    pushed_ += std::exchange(pushing_, 0);
    has_news_ = true;
    collect();
    return;
  }
  Command call = script(scripts::call);
  call.add(pushed_, end_ == queue::End::back ? "back" : "front", push_order_of(pushed_));
  queue::add_packed_tasks(call, pushing_, [&](std::size_t i) { return task_at(i).read(); });
  send_request(Kind::push, call);
}

void Caller::collect() {
  std::string_view mode = now() >= next_check_ ? "check" : "read";
  if (now() >= next_check_ || next_check_ == never) next_check_ = now() + between_checks;
  has_asked_to_leave_ = stage_ == Stage::leaving;
  if (has_asked_to_leave_) mode = doubted_ > 0 ? "leave_account" : "leave";
  has_news_ = false;
  collected_at_ = now();
  send_request(Kind::collect, script(scripts::collect).add(entries_read_, last_entry_, mode));
}

void Caller::withdraw() {
  withdrawing_.clear();
  std::string numbers;
  std::size_t bytes = 0;
  for (std::uint64_t number = withdrawn_from_; number-- > roster_.first();) {
    if (!roster_.is_open(number) || push_order_of(number) >= std::max(pushed_, doubted_)) continue;
    withdrawing_.push_back(number);
    numbers += cat(number, " ");
    bytes += roster_.task(number).size;
    if (withdrawing_.size() == most_withdrawn_at_once || bytes >= most_bytes_at_once) break;
  }
  if (withdrawing_.empty()) {
    enter(Stage::leaving);
    return;
  }
  Command call = script(scripts::withdraw);
  queue::add_packed_tasks(call.add(numbers), withdrawing_.size(),
                          [&](std::size_t i) { return roster_.task(withdrawing_[i]).read(); });
  send_request(Kind::withdraw, call);
}

}  // namespace tq::calls
