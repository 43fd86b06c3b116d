// The tools for a bad day: the breaker, choosing failures, and stopping running tasks.
#include "support/shell.h"

namespace tq::test {
namespace {

TEST_F(Standalone, TheBreakerSparesTheQueueDuringAnOutage) {
  const auto watch = start(R"sh(
    seq 300 | tq push q
    exec tq watch q --drain -j 4 --retries 1 --backoff 500ms --breaker 5 -- sh -c '
      [ -e up ] || { echo $1 >>failed; exit 1; }' sh {}
  )sh");
  comes_to_log(*watch, "the breaker has opened");
  comes_to_print("tq stats --field running q", "0\n");
  const std::size_t at_first = lines_of(file("failed")).size();
  EXPECT_LE(at_first, 9U);
  await("a trial", [&] { return lines_of(file("failed")).size() > at_first; });
  out("touch up");
  const Result result = watch->wait();
  expect(result, 0);
  EXPECT_EQ(occurrences(result.err, "the breaker has opened"), 1U);
  EXPECT_EQ(occurrences(result.err, "the breaker has closed"), 1U);
  // No trial took a retry, although retries were due.
  prints("sort failed | uniq -d; counts q", "0 0 0 0\n");
  EXPECT_TRUE(contains(out("tq stats --prometheus"), cat("tq_retries_total{queue=\"q\"} ",
                                                         lines_of(file("failed")).size(), "\n")));
}

TEST_F(Standalone, ATaskThatStartedBeforeTheOutageDoesNotCloseTheBreaker) {
  const auto watch = start(R"sh(
    mkfifo go; seq 100 | tq push q
    exec tq watch q -j 2 --breaker 3 -v -- sh -c '[ $1 = 1 ] && cat go' sh {}
  )sh");
  comes_to_log(*watch, "the breaker has opened");
  out(": >go");
  comes_to_log(*watch, "'5' failed");
  EXPECT_FALSE(contains(watch->err(), "closed"));
}

TEST_F(Standalone, Exit65DoesNotOpenTheBreaker) {
  const Result result = sh("seq 10 | tq push q; tq watch q --drain --breaker 2 -- sh -c 'exit 65'");
  EXPECT_FALSE(contains(result.err, "breaker"));
  prints("counts q", "0 0 0 10\n");
}

TEST_F(Standalone, MaxFailuresFinishesWhatIsInHandAndExits1) {
  const auto watch = start(
      "mkfifo go; seq 9 | tq push q; tq watch q -j 2 --grace 0 --max-failures 3 -- sh -c '[ $1 = 1 "
      "] && cat go' sh {}");
  comes_to_print("counts q", "5 1 0 3\n");
  out(": >go");
  expect(watch->wait(), 1, "--max-failures");
  prints("counts q", "5 0 0 3\n");
}

const std::string fail_with_reasons = R"sh(
  tq push q 7 17 ada@example.com bob@example.com 27
  tq watch q --drain -- sh -c '
    case $1 in 27) kill -KILL $$ ;; *@*) echo "no mailbox for $1" >&2; exit 67 ;; *) echo timeout >&2; exit 75 ;; esac
  ' sh {} || true
)sh";

TEST_P(Anywhere, FailuresAreChosenExactlyEvenOnAFullServer) {
  out(fail_with_reasons);
  fill_servers();
  const std::string peek = "tq peek q --failed -0 ";
  prints(peek + "--task 7 --task 27 | xargs -0; " + peek + "--reason timeout --match 1 | xargs -0",
         "7 27\n17\n");
  prints(peek + "--older-than 1h; " + peek + "--newer-than 1h --older-than 0 | xargs -0",
         "7 17 ada@example.com bob@example.com 27\n");
  fails("tq requeue q --task 7", 0, "requeued 1 ");
  fails("tq purge q -y --failed --reason mailbox --newer-than 1h", 0, "purged 2 ");
  fails("tq purge q -y --failed --older-than 1h", 0, "purged 0 ");
  prints("tq peek q --task 7 --task 8; " + peek + "| xargs -0", "7\n17 27\n");
}

TEST_F(Standalone, TheSummaryCountsLikeFailuresTogether) {
  out(fail_with_reasons +
      "tq push q 8; tq watch q -n 1 -- sh -c 'echo timeout >&2; exit 75' || true");
  prints(
      "tq peek q --failed --summary",
      "3\texit status 75\\ntimeout\n2\texit status 67\\nno mailbox for {}\n1\tkilled by SIGKILL\n");
  prints("tq peek q --failed --summary --json -n 1",
         R"({"count":3,"reason":"exit status 75\ntimeout"})"
         "\n");
  prints(
      R"sh(tq peek q --failed --json --task 7 --task 27 | grep -oE '"(exit_status|signal)":.*')sh",
      "\"exit_status\":75}\n\"signal\":\"SIGKILL\"}\n");
}

TEST_F(Standalone, TheSummaryLooksPastShortTasksAndBlankLines) {
  fails(R"sh(tq push q 1 99 1000 '{' '}'
    tq watch q --drain -- sh -c 'printf "no user %s\r\n\r\n" "$1" >&2; exit 1' sh {})sh",
        1, "");
  prints("tq peek q --failed --summary", "5\texit status 1\\nno user {}\n");
}

TEST_F(Standalone, TheSummaryLeavesAShortTaskThatIsInEveryReason) {
  fails("seq 75 85 | tq push q; tq watch q --drain -- sh -c 'echo port 80 >&2; exit 1'", 1, "");
  prints("tq peek q --failed --summary", "11\texit status 1\\nport 80\n");
}

TEST_F(Standalone, TheSummaryCountsLikeAnswersOfAWorkerTogether) {
  fails(R"sh(tq push q ada@example.com bob@example.com
    tq watch q --drain --persistent -- sh -c 'sed -u "s/$/ has no mailbox/" >&3')sh",
        1, "");
  prints("tq peek q --failed --summary", "2\t{} has no mailbox\n");
}

TEST_F(Standalone, TheSummaryLooksPastNumbersAndCutsOfPaths) {
  fails(R"sh(tq push q in/ant.mov 'in/b c.avi' raw/cat.mov raw/deep/dog.mov
    tq watch q --drain -- sh -c 'echo "no track 2 in $1 after 0.$$s" >&2; exit 1' \
      sh out/{/.}.jpg)sh",
        1, "");
  prints("tq peek q --failed --summary", "4\texit status 1\\nno track 2 in out/{}.jpg after Ns\n");
  fails("tq push r x/a y/z/b; tq watch r --drain -- sh -c 'echo no $1 >&2; exit 1' sh {//}", 1, "");
  prints("tq peek r --failed --summary", "2\texit status 1\\nno {}\n");
}

TEST_F(Standalone, TheSummaryLooksPastFields) {
  fails(
      R"sh(tq push q $'ada\tx/one.txt' $'bob\ty/two.txt'; tq push r '{"to":"eve","file":"six.txt"}'
    fail='echo "$1 cannot read $2" >&2; exit 1'
    tq watch q --drain --fields tsv -- sh -c "$fail" sh {1} {2/}
    tq watch r --drain --fields json -- sh -c "$fail" sh {to} {file})sh",
      1, "");
  prints("tq peek q r --failed --summary", "3\texit status 1\\n{} cannot read {}\n");
}

TEST_F(Standalone, TheSummaryKeepsExitStatusesApart) {
  fails(R"sh(tq push q 3 3 4; tq watch q --drain -- sh -c 'exit $1' sh {}
    tq push q 5 6; tq watch q --drain --persistent -- sh -c 'sed -u "s/.*/exit &: no/" >&3')sh",
        1, "");
  prints("tq peek q --failed --summary",
         "2\texit status 3\n1\texit 5: no\n1\texit 6: no\n1\texit status 4\n");
}

TEST_F(Standalone, AProgressBarDoesNotPushTheErrorOutOfTheReason) {
  fails(R"sh(tq push q a
    tq watch q --drain -- sh -c 'exec >&2; echo no sound; printf "\r%d done" $(seq 500); exit 1')sh",
        1, "\r499 done\r500 done");
  prints("tq peek q --failed | cut -f4", "exit status 1\\nno sound\\n500 done\n");
}

TEST_P(Anywhere, ARunningTaskCanBeCancelledOrStartedAgain) {
  const auto watch = start(
      "tq push q a b; exec tq watch q -j 2 --retries 5 -- sh -c 'echo $TQ_TASK $TQ_ATTEMPT; echo "
      "$$ >$TQ_TASK; exec sleep 1000'");
  const pid_t first = pid_in("a");
  const pid_t other = pid_in("b");
  fill_servers();
  EXPECT_TRUE(contains(out("tq peek --running --json --task a q"), "\"seconds\":"));
  fails("tq purge -y --running --older-than 1h q", 0, "purged 0 ");
  fails("rm a; tq requeue --running --task a q", 0, "requeued 1 running task");
  const pid_t second = pid_in("a");
  EXPECT_FALSE(exists(first));
  fails("tq purge -y --running --task a q", 0, "purged 1 running task");
  comes_to_print("counts q", "0 1 0 0\n");
  EXPECT_FALSE(exists(second));
  EXPECT_TRUE(exists(other));
  on_every_node({"CONFIG", "SET", "maxmemory", "0"});
  out("tq pause q; tq requeue q --running --front");
  comes_to_print("counts q", "1 0 0 0\n");
  prints("tq requeue q --waiting --to r; tq resume q; tq pop r; counts q", "b\n0 0 0 0\n");
  EXPECT_FALSE(exists(other));
  EXPECT_EQ(occurrences(watch->stop(SIGTERM).out, "a 1\n"), 2U);
  EXPECT_EQ(keys(), "");
}

TEST_F(Standalone, TheLogSaysThatATaskWasCancelled) {
  const auto watch = start("tq push q a; exec tq watch q --drain --log log -- sleep 1000");
  comes_to_print("counts q", "0 1 0 0\n");
  out("tq purge -y --running q");
  watch->wait();
  EXPECT_TRUE(contains(file("log"), R"("outcome":"cancelled")")) << file("log");
}

TEST_P(Anywhere, EveryRequeueWorksOnAFullServer) {
  fails("seq 5000 | tq push q; tq watch q --drain --persistent --batch 500 -- sh -c 'cat >&3'", 1,
        "");
  out("tq push r last; tq push w a1 b1 a2 b2");
  fill_servers();
  prints("tq requeue q --to r --front; counts q; tq pop -a r",
         "0 0 0 0\n" + sequence(1, 5000) + "last\n");
  prints("tq requeue w --waiting --match a; tq pop -a w", "b1\nb2\na1\na2\n");
}

TEST_F(Standalone, ACancelledTaskOfADeadConsumerDoesNotComeBack) {
  const auto watch = start("tq push q a; exec tq watch q --lease 2s -- sleep 1000");
  comes_to_print("counts q", "0 1 0 0\n");
  watch->stop(SIGKILL);
  fails("tq purge -y --running q", 0, "purged 1 ");
  prints("tq watch q --drain; counts q", "0 0 0 0\n");
}

TEST_F(Standalone, ATaskInABatchCannotBeCancelled) {
  const auto watch = start("tq push q a b c; exec tq watch q --persistent --batch 3 -- sleep 1000");
  comes_to_print("counts q", "0 3 0 0\n");
  fails("tq purge -y --running --task b q", 2, "in a batch of 3");
  prints("counts q", "0 3 0 0\n");
}

}  // namespace
}  // namespace tq::test
