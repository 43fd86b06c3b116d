#include "faults/workload.h"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

namespace tq::test {
namespace {

// A `bad` task always fails, and a `flaky` one at its first attempt. A `slow` one outlasts a lease
// and its recovery, so that it shows when renewals stop.
constexpr std::string_view command = R"sh(
  case $TQ_TASK$TQ_ATTEMPT in
    bad* | flaky*.1) exit 1 ;;
    slow*.1) sleep 2.5 ;;
    task*.1) ;;
    task* | slow*) printf '%s\t%s\n' "$TQ_QUEUE" "$TQ_TASK" >>blamed ;;
  esac
  printf '%s\t%s\n' "$TQ_QUEUE" "$TQ_TASK" >>done
)sh";

// One run fills the pipe to the log, so that tq's next message finds no room.
constexpr std::string_view noisy_command = R"sh(
  if [ -e flood ] && rm flood 2>/dev/null; then yes '' | head -n 70000; fi
  . ./command
)sh";

constexpr std::string_view worker = R"sh(
  while read -r queue task; do
    case $task in
      bad*) echo no >&3; continue ;;
      slow*) sleep 2.5 ;;
      *) sleep 0.001 ;;
    esac
    printf '%s\t%s\n' "$queue" "$task" >>done
    echo ok >&3
  done
)sh";

// Its argument is a pause for each line, which leaves tasks for the other consumers. It ignores
// SIGHUP, which it gets if its consumer ends while it is stopped.
constexpr std::string_view reader = R"sh(
  trap '' HUP
  while read -r line; do
    [ -z "$line" ] || printf '%s\n' "$line"
    while [ -e stalled ]; do sleep 0.05; done
    [ $# = 0 ] || sleep "$1"
  done
)sh";

// The number that follows `label`, or 0.
std::size_t number_after(const std::string& text, std::string_view label) {
  const std::size_t at = text.find(label);
  return at == std::string::npos ? 0 : std::stoull(text.substr(at + label.size()));
}

// Chores move `roaming` tasks between the two queues that share a tag, so those count as one.
std::string home_of(const std::string& queue, const std::string& task) {
  return task.starts_with("roaming") && queue == "{low}twin" ? "low" : queue;
}

}  // namespace

std::size_t setting(const char* variable, std::size_t otherwise) {
  return parse_decimal(os::environment(variable)).value_or(otherwise);
}

bool Consumer::may_end_with(const Result& result, bool server_may_be_down) const {
  switch (result.status) {
    case 0:
    case 128 + SIGTERM: return terminated;  // The signal can come before tq is ready for it.
    case 128 + SIGKILL: return killed;
    // It found the server down at its start or its end.
    case 3:
      return server_may_be_down && (terminated || !contains(result.err, "the server is back"));
    default: return false;
  }
}

void Consumer::terminate() {
  if (!std::exchange(terminated, true)) process->signal(SIGTERM);
}

void Consumer::kill() {
  killed = true;
  process->signal(SIGKILL);
}

void Workload::start_consumers(const std::string& options) {
  write_file(path("done"), "");
  write_file(path("command"), command);
  write_file(path("noisy-command"), noisy_command);
  write_file(path("worker"), worker);
  write_file(path("reader"), reader);
  keeps_failures_ = !contains(options, "--at-most-once");
  const std::string watch = cat("exec tq watch high low {low}twin ", options);
  const std::string retrying = keeps_failures_ ? watch + " --retries 1 --backoff 5ms" : watch;
  Words scripts{
      retrying + " -- sh command",
      retrying + " -j 3 --weights 2,1,1 -v -- sh noisy-command > >(sh reader >&2) 2>&1",
      retrying + " --with-queue --persistent -- sh worker",
      retrying + " --with-queue --persistent -j 2 --batch 8 -- sh worker",
      watch + " --with-queue > >(flock --shared reader sh reader 0.005 >>done)",
      cat("exec tq watch ordered ", options, " --with-queue --persistent --batch 4 -- sh worker")};
  if (keeps_failures_) scripts.push_back(watch + " --with-queue --rate 200/s >>done");
  for (const std::string& script : scripts) consumers_.push_back({script, start(script)});
}

void Workload::check_exit(Consumer& consumer) const {
  const Result result = consumer.process->wait();
  EXPECT_TRUE(consumer.may_end_with(result, server_may_be_down_))
      << consumer.script << "\nended with " << result.status << ":\n"
      << result.err.substr(result.err.size() - std::min<std::size_t>(result.err.size(), 2000));
}

void Workload::restart_those_that_ended() {
  for (Consumer& consumer : consumers_) {
    if (consumer.process->is_running()) continue;
    check_exit(consumer);
    consumer = {consumer.script, start(consumer.script)};
  }
}

void Workload::stall_output() {
  write_file(path("stalled"), "");
  write_file(path("flood"), "");
}

void Workload::resume_output() {
  std::filesystem::remove(path("flood"));
  std::filesystem::remove(path("stalled"));
}

std::string Workload::make_task(const std::string& queue, bool may_be_identical) {
  const auto named = [&](std::string_view kind) { return cat(kind, ++serial_, "."); };
  const std::size_t draw = below(500);
  if (draw < 20) return named("chaff");
  if (queue == "ordered") return named("task");
  if (draw < 40 && queue != "high") return named("roaming");
  if (draw >= 450 && may_be_identical) return cat("same", draw % 5);
  // --at-most-once drops a failure by design, and that is not the loss to look for.
  if (!keeps_failures_ || draw < 40 || draw > 70) return named("task");
  if (draw == 70) return named("slow");
  return named(draw < 50 ? "bad" : "flaky");
}

void Workload::produce(std::size_t tasks, const std::string& options) {
  const Words placements{
      "", "", "", "", "", "--unique", "--delay 50ms", "--delay 1h", "--max-length 9999999"};
  Client push{open_queues_[below(open_queues_.size())]};
  std::string placement = placements[below(placements.size())];
  if (push.queue == "ordered") {
    placement.clear();
    while (std::ranges::count(clients_, push.queue, &Client::queue) > 0) finish_oldest_client();
  }
  std::string lines;
  for (std::size_t i = 0; i < tasks; ++i) {
    lines += push.tasks.emplace_back(make_task(push.queue, placement != "--unique")) + "\n";
  }
  const std::string input = cat("input", ++serial_);
  write_file(path(input), lines);
  const std::string script = cat("tq push ", push.queue, " ", placement, " ", options, " <", input);
  start_client(std::move(push), script);
}

void Workload::start_chore(const std::string& options) {
  // This task is delayed throughout, so no later push --unique may add a copy.
  const std::string pin = "tq push low --unique --delay 1d pinned";
  if (chores_ == 0) {
    out(pin);
    ledger_.confirm("low", "pinned");
  }
  const std::string queue = open_queues_[below(open_queues_.size())];
  const Words chores{pin,
                     cat("tq purge ", queue, " --yes --match chaff"),
                     cat("tq requeue ", queue, " --failed --match bad"),
                     cat("tq requeue ", queue, " --delayed --match task -n 20"),
                     "tq requeue low --waiting --match roaming --to {low}twin",
                     "tq purge ordered --yes --match chaff",
                     "tq requeue {low}twin --waiting --match roaming --to low --front"};
  const std::string& chore = chores[chores_++ % chores.size()];
  if (contains(chore, "ordered") && std::ranges::count(open_queues_, "ordered") == 0) return;
  start_client({}, cat(chore, " ", options));
}

void Workload::start_client(Client client, const std::string& script) {
  if (clients_.size() == 3) finish_oldest_client();
  client.process = start("exec " + script);
  clients_.push_back(std::move(client));
}

void Workload::finish_oldest_client() {
  const Client client = std::move(clients_.front());
  clients_.pop_front();
  const Result result = client.process->wait();
  EXPECT_TRUE(result.status == 0 || (result.status == 3 && server_may_be_down_))
      << result.status << " " << result.err;
  const std::size_t resume_at =
      std::max<std::size_t>(1, number_after(result.err, "resume at line "));
  const std::size_t in = result.status == 0 ? client.tasks.size() : resume_at - 1;
  const std::size_t sent = std::max(in, number_after(result.err, "as far as line "));
  for (std::size_t i = 0; i < sent; ++i) {
    const std::string& task = client.tasks.at(i);
    if (i < in && !task.starts_with("chaff")) {
      ledger_.confirm(home_of(client.queue, task), task);
      ++confirmed_;
    } else {
      ledger_.note_uncertain(home_of(client.queue, task), task);
    }
  }
}

void Workload::finish_clients() {
  while (!clients_.empty()) finish_oldest_client();
}

std::vector<pid_t> Workload::process_groups() {
  std::vector<pid_t> groups;
  for (const Consumer& consumer : consumers_) {
    if (!consumer.stopped && consumer.process->is_running()) {
      groups.push_back(consumer.process->pid());
    }
  }
  for (const Client& client : clients_) {
    if (client.process->is_running()) groups.push_back(client.process->pid());
  }
  return groups;
}

void Workload::let_work() {
  const std::uintmax_t target = file_size(path("done")) + 1 + below(1500);
  eventually([&] { return file_size(path("done")) >= target; }, 150ms);
}

void Workload::record_failed() {
  for (const std::string& line : lines_of(out("tq peek --all --json --failed $QUEUES"))) {
    const auto record = nlohmann::json::parse(line);
    const std::string task = record["task"];
    const std::string queue = home_of(record["queue"], task);
    ledger_.find(queue, task);
    if (!task.starts_with("bad")) ledger_.blame(queue, task);
  }
  for (const std::string& line : lines_of(file("blamed"))) {
    std::string_view task = line;
    const std::string queue(take_until(task, '\t'));
    ledger_.blame(queue, std::string(task));
  }
}

void Workload::record_found(const std::string& lines) {
  for (const std::string& line : lines_of(lines)) {
    std::string_view rest = line;
    const std::string queue(take_until(rest, '\t'));
    const std::string task(rest);
    ledger_.find(home_of(queue, task), task);
  }
}

Audit Workload::audit() {
  finish_clients();
  for (Consumer& consumer : consumers_) consumer.terminate();
  for (Consumer& consumer : consumers_) check_exit(consumer);
  set("QUEUES", "high low {low}twin ordered");
  // The lock is free once every reader has recorded what it read.
  out("flock reader true");
  record_found(file("done"));
  // Every task that is not failed goes into its list, and plain RPOP then takes it. So a task that
  // is left in one of tq's own keys counts as lost. One call counts all the states, because a task
  // whose lease ran out between two calls would be counted by neither.
  comes_to_print(R"sh(
    for queue in $QUEUES; do tq requeue $queue --delayed; done
    tq watch $QUEUES --release-only --drain
    tq pop $QUEUES --all --at-most-once --with-queue >>left || [ $? = 1 ]
    tq stats $QUEUES | awk 'NR > 1 { left += $2 + $3 + $4 } END { print left }'
  )sh",
                 "0\n");
  record_found(file("left"));
  record_failed();
  Audit audit = ledger_.audit();
  std::cout << audit.confirmed << " tasks confirmed, " << occurrences(file("done"), "\n")
            << " runs, " << audit.lost << " lost, " << audit.moved << " moved, " << audit.repeated
            << " repeated, " << audit.blamed << " blamed\n";
  EXPECT_EQ(audit.moved, 0U) << audit.examples;
  return audit;
}

}  // namespace tq::test
