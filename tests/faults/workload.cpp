#include "faults/workload.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace tq::test {
namespace {

// The number that follows `label`, or 0.
std::size_t number_after(const std::string& text, std::string_view label) {
  const std::size_t at = text.find(label);
  return at == std::string::npos ? 0 : std::stoull(text.substr(at + label.size()));
}

}  // namespace

std::size_t setting(const char* variable, std::size_t otherwise) {
  return parse_decimal(os::environment(variable)).value_or(otherwise);
}

void Workload::start_consumers(const std::string& options) {
  write_file(path("done"), "");
  // A `bad` task always fails, and a `flaky` one at its first attempt.
  write_file(path("command"),
             "case $TQ_TASK$TQ_ATTEMPT in bad* | flaky*.1) exit 1 ;; esac; echo $TQ_TASK >>done");
  write_file(path("worker"),
             "while read t; do case $t in bad*) echo no ;; *) sleep 0.001; echo $t >>done; echo ok "
             ";; esac >&3; done");
  const std::string watch = cat("exec tq watch high low ", options);
  keeps_failures_ = !contains(options, "--at-most-once");
  const std::string retrying = keeps_failures_ ? watch + " --retries 1 --backoff 5ms" : watch;
  for (const std::string& script :
       {retrying + " -- sh command", retrying + " -j 3 --weights 2,1 -- sh command",
        retrying + " --persistent -- sh worker",
        retrying + " --persistent -j 2 --batch 8 -- sh worker", watch + " --rate 200/s >>done"}) {
    if (!keeps_failures_ && contains(script, "--rate")) continue;
    restart(consumers_.emplace_back(Consumer{script}));
  }
}

// Only once, as a second signal would cut the grace short.
void Workload::terminate(Consumer& consumer) {
  if (!std::exchange(consumer.terminated, true)) consumer.process->signal(SIGTERM);
}

void Workload::produce(std::size_t tasks, const std::string& options) {
  if (producers_.size() == 3) collect_oldest_producer();
  Producer producer;
  std::string lines;
  for (std::size_t i = 0; i < tasks; ++i) {
    // --at-most-once drops a failure by design, and that is not the loss to look for.
    const std::size_t kind = keeps_failures_ ? below(50) : 3 + below(47);
    const std::string_view name = kind == 0 ? "bad" : "flaky";
    producer.tasks.push_back(kind >= 45 ? cat("same", kind)
                                        : cat(kind < 3 ? name : "task", ++serial_, "."));
    lines += producer.tasks.back() + "\n";
  }
  const std::string input = cat("input", serial_, "-", below(1'000'000));
  write_file(path(input), lines);
  const Words placements{
      "", "", "", "", "", "", "", "--delay 50ms", "--delay 1h", "--max-length 9999999"};
  producer.process = start(cat("tq push ", below(2) == 0 ? "high " : "low ",
                               placements[below(placements.size())], " ", options, " <", input));
  producers_.push_back(std::move(producer));
}

void Workload::collect_oldest_producer() {
  const Producer producer = std::move(producers_.front());
  producers_.pop_front();
  const Result result = producer.process->wait();
  EXPECT_TRUE(result.status == 0 || result.status == 3) << result.err;
  const std::size_t resume_at =
      std::max<std::size_t>(1, number_after(result.err, "resume at line "));
  const std::size_t in = result.status == 0 ? producer.tasks.size() : resume_at - 1;
  for (std::size_t i = 0; i < in; ++i) ledger_.confirm(producer.tasks[i]);
  for (std::size_t i = in; i < number_after(result.err, "as far as line "); ++i) {
    ledger_.doubt(producer.tasks[i]);
  }
  confirmed_ += in;
}

void Workload::let_work() {
  const std::uintmax_t target = file_size(path("done")) + 1 + below(1000);
  eventually([&] { return file_size(path("done")) >= target; }, 150ms);
}

Audit Workload::audit() {
  while (!producers_.empty()) collect_oldest_producer();
  for (Consumer& consumer : consumers_) terminate(consumer);
  for (Consumer& consumer : consumers_) consumer.process->wait();
  comes_to_print("tq watch --release-only --drain high low; tq stats --field running high low",
                 "0\n");
  const std::string rest =
      out("for state in --delayed --failed; do tq peek -a --json $state high low; done");
  for (const std::string& line : lines_of(rest)) ledger_.find(nlohmann::json::parse(line)["task"]);
  // Plain RPOP, so that a task left in one of tq's own lists counts as lost.
  for (const std::string& task :
       lines_of(file("done") + sh("tq pop -a --at-most-once high low").out)) {
    ledger_.find(task);
  }
  const Audit audit = ledger_.audit();
  std::cout << audit.confirmed << " tasks confirmed, " << occurrences(file("done"), "\n")
            << " runs, " << audit.lost << " lost, " << audit.repeated << " repeated\n";
  return audit;
}

}  // namespace tq::test
