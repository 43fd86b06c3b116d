// tq call: its input, its output, its exit statuses, and withdrawing.
#include <nlohmann/json.hpp>

#include "support/shell.h"

namespace tq::test {
namespace {

using Json = nlohmann::json;

class Call : public Standalone {
 protected:
  std::unique_ptr<Process> serve(const std::string& command, const std::string& options = "") {
    return start(cat("exec tq watch q --reply ", options, " -- ", command));
  }

  // Returns once the queue has this many tasks waiting.
  std::unique_ptr<Process> call_until(const std::string& arguments, int waiting) {
    auto call = start("exec tq call q " + arguments);
    comes_to_print("tq stats --field waiting q", cat(waiting, "\n"));
    return call;
  }
};

TEST_P(Anywhere, ACallGetsItsOutputsInOrderAndLeavesNoKey) {
  const auto watch = start(
      "exec tq watch q --reply -j 4 -- sh -c 'echo $1; [ $1 != 7 ] || { echo why >&2; exit 3; }' "
      "sh {}");
  const Result call = sh("seq 50 | tq call q");
  EXPECT_EQ(call.out, sequence(1, 50));
  expect(call, 1, "q: '7' failed on ");
  expect(call, 1, "exit status 3\ntq:   why\n");
  EXPECT_EQ(watch->stop(SIGTERM).out, "");
  prints("tq peek q --failed | cut -f5; tq purge q --failed -y", "7\n");
  EXPECT_EQ(keys(), "");
}

TEST_P(Anywhere, ACallThatRunsOutOfTimeWithdrawsOnlyItsOwnTasks) {
  fails("tq push q same before; tq call q a same b same -t 1s", 6,
        "the time is up; withdrew 4 tasks; 0 still run");
  prints("tq pop -a q | sort", "before\nsame\n");
  EXPECT_EQ(keys(), "");
}

TEST_F(Call, TakesEveryKindOfInput) {
  const auto watch = serve("sh -c 'cat; echo .'");
  prints("echo unread | tq call q 'a b' -- -x", "a b.\n-x.\n");
  prints(R"(printf '\xef\xbb\xbfa\r\n\r\nb' | tq call q)", "a.\nb.\n");
  prints(R"(printf 'a\nb\0\0c' | tq call q -0)", "a\nb.\n.\nc.\n");
  prints("seq 2 >f; echo in | tq call q --file f --file - --file f", "1\n2\n.\nin\n.\n1\n2\n.\n");
  prints("tq call q </dev/null", "");
}

TEST_F(Call, RefusesMistakesBeforeItPushes) {
  fails("tq call", 2, "name a queue");
  fails("tq call q a ''", 2, "task 2 is empty");
  fails("tq call q a -0", 2, "with tasks as arguments");
  fails("tq call q --file missing", 4, "cannot read 'missing'");
  fails("tq watch q --reply", 2, "needs a command");
  fails("tq watch q --reply --at-most-once -- true", 2, "--at-most-once");
  prints("redis dbsize", "0\n");
  fails("redis set text 1; tq call text a", 3, "not a list");
  prints("redis keys '*'", "text\n");
}

TEST_F(Call, WaitsForTheTasksBeforeBadInput) {
  const auto watch = serve("echo {}");
  const Result call = sh(R"(printf 'a\nb\0c\nd\n' | tq call q)");
  expect(call, 4, "the rest of the input is left out");
  EXPECT_EQ(call.out, "a\n");
}

TEST_F(Call, AnswersEachLineAsItArrives) {
  const auto watch = serve("echo {}");
  prints(R"sh(coproc tq call q
    for task in a b; do echo $task >&${COPROC[1]}; read -r line <&${COPROC[0]}; echo $line; done
    pid=$COPROC_PID; exec {COPROC[1]}>&-; wait $pid)sh",
         "a\nb\n");
}

TEST_F(Call, TheListHoldsRawBytesAndFrontOvertakes) {
  out("tq push q old");
  const auto back = call_until("back", 2);
  const auto front = call_until("--front < <(seq 6000)", 6002);
  prints("redis lrange q 0 -1 | tac", sequence(1, 6000) + "old\nback\n");
  prints(
      "tq watch q --reply --drain --persistent --batch 500 -- sh -c 'while read -r t; do echo "
      "ok $t; done >&3'",
      "old\n");
  EXPECT_EQ(front->wait().out, sequence(1, 6000));
  EXPECT_EQ(back->wait().out, "back\n");
}

TEST_F(Call, PrintsInTheOrderOfItsInputAsOutputsBecomeReady) {
  out("mkfifo go");
  const auto watch = serve("sh -c '[ $1 != slow ] || cat go; echo $1' sh {}", "-j 3");
  const auto call = start("exec tq call q first slow last");
  await("the first output", [&] { return !call->out().empty(); });
  comes_to_print("counts q", "0 1 0 0\n");
  EXPECT_EQ(call->out(), "first\n");
  out(": >go");
  EXPECT_EQ(call->wait().out, "first\nslow\nlast\n");
}

TEST_F(Call, CarriesAnyBytesWhateverTheConsumerDoesToItsOwnOutput) {
  const auto watch = serve("cat", "-j 2 --tag --group");
  out("head -c 3000001 /dev/urandom >a; printf '\\0\\r\\n\\377' >b; : >c; "
      "tq call q --file a --file b --file c --file a | cmp - <(cat a b c a)");
  out("tq push q plain");
  await("the plain task", [&] { return watch->out() == "plain\tplain\n"; });
}

TEST_F(Call, JsonHasARecordForEachTask) {
  const auto watch =
      serve(R"(sh -c 'printf "$1"; [ "$1" != bad ] || { echo why >&2; exit 3; }' sh {})", "-n 3");
  const Result call = sh(R"(tq call q --json good bad '\377')");
  expect(call, 1, "'bad' failed");
  const Words lines = lines_of(call.out);
  ASSERT_EQ(lines.size(), 3U);
  const Json consumer = Json::parse(lines[0]).at("consumer");
  EXPECT_EQ(Json::parse(lines[0]), (Json{{"queue", "q"},
                                         {"task", "good"},
                                         {"outcome", "done"},
                                         {"attempts", 1},
                                         {"consumer", consumer},
                                         {"output", "good"}}));
  EXPECT_EQ(Json::parse(lines[1]).at("outcome"), "failed");
  EXPECT_EQ(Json::parse(lines[1]).at("reason"), "exit status 3\nwhy");
  EXPECT_EQ(Json::parse(lines[2]).at("output_base64"), "/w==");
  watch->wait();
  EXPECT_EQ(sh("tq call q --json -t 200ms late").out,
            R"({"queue":"q","task":"late","outcome":"withdrawn"})"
            "\n");
}

TEST_F(Call, OnlyTheLastAttemptCounts) {
  const auto watch = serve("sh -c 'echo $1 $TQ_ATTEMPT; [ $TQ_ATTEMPT = $1 ]' sh {}",
                           "--retries 2 --backoff 10ms");
  const Result call = sh("tq call q 3 1 never 2");
  EXPECT_EQ(call.out, "3 3\n1 1\nnever 3\n2 2\n");
  expect(call, 1, "in attempt 3: exit status 1");
  EXPECT_EQ(lines_of(call.err).size(), 1U) << call.err;
}

TEST_F(Call, ATaskThatKillsThreeConsumersFails) {
  const auto call = call_until("poison", 1);
  for (int death = 0; death < 3; ++death) {
    fails("tq watch q --reply --lease 200ms -- sh -c 'echo part; kill -KILL $PPID'", 128 + SIGKILL,
          "");
  }
  sh("tq watch q --reply --drain -- false");
  const Result result = call->wait();
  expect(result, 1, "3 consumers died while running it");
  EXPECT_EQ(result.out, "");
  prints("counts q", "0 0 0 1\n");
}

TEST_F(Call, ATaskThatIsPutBackIsAnsweredByTheNextConsumer) {
  const auto call = call_until("a", 1);
  const auto first = serve("sh -c 'echo part; echo $$ >pid; exec sleep 99'", "--grace 0");
  pid_in("pid");
  EXPECT_EQ(first->stop(SIGTERM).out, "");
  out("tq watch q --reply -n 1 -- echo whole");
  EXPECT_EQ(call->wait().out, "whole\n");
}

TEST_F(Call, AWorkerRepliesWithOkText) {
  write_file(path("worker"), R"sh(while read -r task; do case $task in
    long) printf 'ok %0300000d\n' 1 ;;
    bare) echo ok ;;
    bad) echo okay ;;
    *) echo ok to $task ;;
  esac >&3; done)sh");
  const auto watch = serve("sh worker", "--persistent --batch 10");
  const Result call = sh("tq call q a bare long bad b");
  expect(call, 1, ": okay");
  EXPECT_TRUE(call.out == cat("to a\n", std::string(299'999, '0'), "1\nto b\n"));
  out("tq push q nobody");
  comes_to_print("counts q", "0 0 0 1\n");
  EXPECT_EQ(watch->stop(SIGTERM).out, "to nobody\n");
  prints("tq push q a bare b; tq watch q --drain --persistent -- sh worker", "to a\nto b\n");
}

TEST_F(Call, AWorkerThatDiesInTheMiddleOfItsTextSendsNoneOfIt) {
  const auto watch =
      serve("sh -c 'while read -r t; do printf \"ok $t\"; [ $t != b ] || exit 9; echo; done >&3'",
            "--persistent --batch 10");
  const Result call = sh("tq call q a b c");
  expect(call, 1, "'b' failed");
  EXPECT_EQ(call.out, "a\nc\n");
  EXPECT_EQ(watch->stop(SIGTERM).out, "");
}

TEST_F(Call, WithoutReplyTheOutputStaysWithTheConsumer) {
  const auto watch = start("exec tq watch q -- echo {}");
  const Result call = sh("tq call q a b");
  expect(call, 0, "sends only outcomes");
  EXPECT_EQ(call.out, "");
  EXPECT_EQ(lines_of(call.err).size(), 1U) << call.err;
  EXPECT_EQ(sh("tq call q c >/dev/null").err, "");
  EXPECT_EQ(Json::parse(out("tq call q d --json")).at("no_output"), "kept");
  EXPECT_EQ(watch->stop(SIGTERM).out, "a\nb\nc\nd\n");
}

TEST_F(Call, APrintedTaskIsDone) {
  const auto call = call_until("< <(seq 1000)", 1000);
  prints("tq pop q; tq pop q | cat; tq watch q -n 8 | cat; tq pop -a q", sequence(1, 1000));
  expect(call->wait(), 0);
}

TEST_F(Call, OthersFailuresAndIdenticalTasksAreNotItsOwn) {
  const auto watch = serve("sh -c '[ $1 = same ] && echo $1' sh {}", "-j 4");
  prints(R"sh(tq push q bad same
    for i in $(seq 20); do tq call q same same same >got.$i & pids+=" $!"; done
    for pid in $pids; do wait $pid; done; wc -l got.* | grep -c ' 3 got')sh",
         "20\n");
  comes_to_print("counts q", "0 0 0 1\n");
  EXPECT_EQ(watch->stop(SIGTERM).out, "same\n");
}

TEST_F(Call, ASignalWithdrawsWhatHasNotStartedAndEndsIt) {
  for (const int signal : {SIGINT, SIGTERM}) {
    out("rm -f go pid; mkfifo go");
    const auto watch = serve("sh -c 'echo $$ >pid; cat go; echo $1' sh {}", "-n 1");
    const auto call = start("exec tq call q first same mine same");
    pid_in("pid");
    const auto other = call_until("same theirs", 5);
    out("tq push q same plain");
    expect(call->stop(signal), 128 + signal, "interrupted; withdrew 3 tasks; 1 still runs");
    out(": >go");
    EXPECT_EQ(watch->wait().out, "first\n");
    prints("tq watch q --reply --drain -- echo {} | sort", "plain\nsame\n");
    EXPECT_EQ(other->wait().out, "same\ntheirs\n");
    prints("redis keys 'tq:a[nc]*'; redis exists 'tq:tickets:{q}:q' 'tq:callers:{q}:q'", "\n0\n");
  }
}

TEST_F(Call, ManyTasksAreWithdrawnFromAmongOthers) {
  out("seq -f old%.0f 20000 | tq push q");
  const auto call = call_until("< <(seq 12000)", 32'000);
  out("seq -f new%.0f 3 | tq push q");
  expect(call->stop(SIGTERM), 128 + SIGTERM, "withdrew 12000 tasks");
  out("tq pop -a q | cmp - <(seq -f old%.0f 20000; seq -f new%.0f 3)");
}

TEST_F(Call, ATaskThatAwaitsARetryIsNotWithdrawn) {
  const auto watch = serve("false", "--retries 1 --backoff 1h");
  const auto call = start("exec tq call q a");
  comes_to_print("counts q", "0 0 1 0\n");
  expect(call->stop(SIGTERM), 128 + SIGTERM, "withdrew 0 tasks; 1 still runs");
  prints("counts q", "0 0 1 0\n");
}

TEST_F(Call, ATimeoutEndsInputThatNeverEnds) {
  fails("mkfifo in; exec 5<>in; echo a >in; tq call q -t 1s <in", 6,
        "the time is up before the end of the input; withdrew 1 task");
}

TEST_F(Call, NoticesTasksThatArePurgedOrTakenWithNoAnswer) {
  const auto call = call_until("popped purged plain bad good", 5);
  out("redis rpop q; tq purge q -y --task purged; tq pop q --at-most-once");
  sh("tq watch q --reply --drain -- sh -c 'echo $1; [ $1 = good ]' sh {}");
  const Result result = call->wait(15s);
  for (const char* task : {"popped", "purged", "plain"}) {
    expect(result, 6, cat("'", task, "' has no outcome"));
  }
  expect(result, 6, "'bad' failed");
  EXPECT_EQ(result.out, "bad\ngood\n");
}

TEST_F(Call, ATaskThatIsRemovedLeavesNoTicketForALaterTwin) {
  for (const char* removal : {"purge q -y", "purge q -y --match x", "requeue q --waiting --to r",
                              "requeue q --waiting --to r --front"}) {
    const auto call = call_until("x", 1);
    out(cat("tq ", removal, "; tq push q x"));
    call->signal(SIGTERM);
    comes_to_log(*call, "withdrew 0 tasks");
    prints("tq pop q", "x\n");
  }
}

TEST_F(Call, TellsATaskThatIsGoneFromAThousandOthersRetries) {
  out("seq 1500 | tq push q; tq watch q -t 100ms --persistent --batch 500 -- "
      "sh -c 'while read -r _; do echo exit 75 retry after 1h >&3; done'");
  const auto call = call_until("x", 1);
  prints("redis rpop q", "x\n");
  call->signal(SIGTERM);
  comes_to_log(*call, "0 still run; 1 is gone");
}

TEST_F(Call, AtTheFrontIsAnsweredBeforeAnEarlierCallerOfTheSameTask) {
  const auto earlier = call_until("x", 1);
  const auto urgent = call_until("x --front", 2);
  prints("tq pop q", "x\n");
  expect(urgent->wait(), 0);
}

TEST_F(Call, WithdrawsScatteredTasksFromALongQueueInFewSteps) {
  const auto call = call_until("$(seq 300)", 300);
  out(R"(redis eval "for i = 1, 300 do redis.call('LINSERT', 'q', 'AFTER', i, 'other') end" 0;)"
      "seq -f n%g 500000 | tq push q; redis config resetstat");
  call->signal(SIGTERM);
  comes_to_log(*call, "withdrew 300 tasks");
  prints("redis info commandstats | grep -o 'lpos:calls=[0-9]*'; redis llen q",
         "lpos:calls=2\n500300\n");
}

TEST_F(Call, ARunningTaskCanBeRequeuedOrPurged) {
  const auto watch = serve("sh -c 'echo $$ >>pids; exec sleep 99'");
  const auto call = start("exec tq call q a");
  pid_in("pids");
  out("tq requeue q --running");
  comes_to_print("wc -l <pids", "2\n");
  EXPECT_TRUE(call->is_running());
  out("tq purge q --running -y");
  expect(call->wait(), 6, "'a' has no outcome");
}

TEST_F(Call, AReaderThatLeavesWithdrawsTheRest) {
  out("mkfifo go");
  const auto watch = serve("sh -c 'cat go; echo $1' sh {}");
  const auto call = start("tq call q a b c d e | { head -n 1; exec <&-; touch left; }");
  out(": >go");
  await("the reader", [&] { return std::filesystem::exists(path("left")); });
  out(": >go");
  const Result result = call->wait();
  expect(result, 6, "the reader has gone; withdrew ");
  EXPECT_EQ(result.out, "a\n");
  prints("tq stats --field waiting q", "0\n");
  out("exec 5<>go");
}

TEST_F(Call, AReaderThatStallsHoldsUpNeitherTheTasksNorASignal) {
  const auto watch = serve("head -c 1M /dev/zero");
  const auto call = start("mkfifo stalled; exec 5<>stalled; exec tq call q $(seq 20) >stalled");
  comes_to_print("redis hget 'tq:counters:{q}:q' done; redis keys 'tq:a[nc]*'", "20\n\n");
  EXPECT_EQ(call->stop(SIGTERM).status, 128 + SIGTERM);
}

TEST_F(Call, OutputThatCannotBeWrittenIsAnError) {
  const auto watch = serve("head -c {} /dev/zero");
  fails("tq call q 1 >/dev/full", 4, "No space left");
  fails("TMPDIR=/nowhere tq call q 5M >got", 4, "$TMPDIR");
}

}  // namespace
}  // namespace tq::test
