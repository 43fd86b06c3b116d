#include "support/shell.h"

namespace tq::test {
namespace {

using namespace std::string_literals;

TEST_P(Anywhere, ArgumentsArriveByteForByte) {
  prints("tq push q '[1,2,3]' '[INFO] done [ok]' '[]' ++ stats - -- -007 --json; tq pop -a q",
         "[1,2,3]\n[INFO] done [ok]\n[]\n++\nstats\n-\n-007\n--json\n");
}

TEST_P(Anywhere, OtherClientsShareTheQueue) {
  out("redis lpush q 'from cli' second; tq push r $'a\\xff\\tb' c");
  prints("tq pop -a q", "from cli\nsecond\n");
  prints("redis brpop r 1; redis brpop r 1", "r\na\xff\tb\nr\nc\n");
  EXPECT_EQ(keys(), "");
}

TEST_P(Anywhere, FilesSurviveRawAndJson) {
  std::string all_bytes;
  for (int byte = 0; byte < 256; ++byte) all_bytes += static_cast<char>(byte);
  for (const std::string& content : {all_bytes, "a\r\nb"s, ""s, "é\"\\\x01\x7f"s}) {
    write_file(path("task"), content);
    prints("tq push q --file task; tq pop --raw q", content);
    prints("tq push q --file - <task; tq pop --json q | tq push --json r; tq pop --raw r", content);
  }
}

TEST_P(Anywhere, ManyLinesKeepTheirOrder) {
  prints("seq 25000 | tq push q; tq pop -a q", sequence(1, 25000));
  prints("tq push q 9001; seq 9000 | tq push --front q; tq push --front q -- -1 0; tq pop -a q",
         sequence(-1, 9001));
}

TEST_P(Anywhere, ALongPushToTheFrontKeepsItsOrderBesideAConsumer) {
  for (const auto& [options, tasks] :
       {std::pair{"", 100'000}, {"", 600'000}, {"--unique", 20'000}}) {
    const auto watch = start(cat("tq watch q --batch 5000 -n ", tasks));
    await_blocked(1);
    out(cat("seq ", tasks, " | tq push --front q ", options));
    EXPECT_TRUE(watch->wait().out == sequence(1, tasks)) << options << tasks;
  }
  EXPECT_EQ(keys(), "");
}

TEST_F(Standalone, APushThatCannotGetInReadsNothingFromAPipe) {
  out("seq 20000 | tq push q; redis set text 1; redis acl setuser guest on '>pw' '~*' +@all");
  const std::string wrong_login = "-u redis://guest:typo@" + server_.port().address();
  for (const std::string& target : {"r --unique -u /nowhere"s, "r --front " + wrong_login,
                                    "r --file - " + wrong_login, "text"s}) {
    fails("tq pop -a q | tq push " + target, 3, "nothing was pushed");
    prints("counts q", "20000 0 0 0\n");
  }
}

TEST_F(Standalone, LinesAreReadAsPeopleSaveThem) {
  prints(R"(printf '\xef\xbb\xbfa\r\n\r\n\n \t\n b \t\r\nc\rd\nlast' | tq push q; tq pop -a0 q)",
         "a\0 b \t\0c\rd\0last\0"s);
  prints(R"(printf 'a\r\n\0\0b' | tq push -0 q; tq pop -a0 q)", "a\r\n\0\0b\0"s);
}

TEST_F(Standalone, AmbiguousInputIsRefusedWithTheWayOut) {
  fails(R"(printf 'a\0b\0' | tq push q)", 4, "use -0");
  fails(R"(printf 'a\rb\r' | tq push q)", 4, "CRs and no LF");
  fails("echo a | iconv -t UTF-16 | tq push q", 4, "UTF-16");
  fails(R"(printf '\n{\r\n"a": 1\n}\n' | tq push q)", 4, "jq -c");
  fails(R"(echo '[{"task":"a"}]' | tq push --json q)", 4, "jq -c '.[]'");
  fails(R"(echo '{"task":7}' | tq push --json q)", 4, "not a string");
  fails(R"(echo '{"job":"a"}' | tq push --json q)", 4, "leave out --json");
  fails("echo a >a; tq push q --file a --file missing", 4, "cannot read 'missing'");
  fails("truncate -s 513M big; tq push q --file big", 4, "512 MiB");
  fails("tq push q <&-", 4, "cannot read the input");
  prints("redis dbsize", "0\n");
}

TEST_F(Standalone, BadInputMidwaySaysWhereToResume) {
  fails(R"({ echo; seq 2500; printf 'x\0\n'; echo after; } | tq push q)", 4,
        "2500 tasks are in; resume at line 2502");
  prints("tq pop -a q", sequence(1, 2500));
  fails(R"(printf 'a\nx\0\n' | tq push --front q)", 4, "nothing was pushed");
  prints("counts q", "0 0 0 0\n");
}

TEST_P(Anywhere, LinesArePushedAsTheyArrive) {
  const auto push = start("mkfifo in; exec 5<>in; echo first >&5; exec tq push q <in");
  comes_to_print("redis llen q", "1\n");
  out("echo second >in");
  comes_to_print("redis llen q", "2\n");
  expect(push->stop(SIGINT), 128 + SIGINT, "2 tasks are in; resume at line 3");
}

TEST_F(Standalone, StdinIsLeftAloneInALoop) {
  prints(R"(seq 3 | while read -r line; do tq push q "$line"; tq watch q -n 1 -- cat; echo; done)",
         sequence(1, 3));
}

TEST_F(Standalone, AUniqueSearchDoesNotCopyHiddenLargeTasksAllAtOnce) {
  out(R"sh(seq 40000 | tq push q
    for i in $(seq 120); do head -c 1000000 /dev/zero | tr '\0' x; echo; done | tq push q
    seq 40001 72000 | tq push q)sh");
  const std::uint64_t before = server_.info("used_memory_peak");
  fails("tq push q -v --unique $(seq 72000 72099) 1", 0, "pushed 99 ");
  EXPECT_LT(server_.info("used_memory_peak") - before, 90'000'000U);
}

TEST_F(Standalone, ProgressShowsOnlyOnATerminal) {
  const std::string slow_push = "for i in 1 2 3 4 5 6 7 8; do echo $i; sleep 0.1; done | tq push q";
  EXPECT_EQ(sh(slow_push).err, "");
  EXPECT_TRUE(contains(out("script -qec '" + slow_push + "' /dev/null"), "tasks so far"));
}

TEST_P(Anywhere, DelayedTasksComeOutInOrderAndStaySeparate) {
  out("tq push --delay 1h q late; { seq 2500; echo same; echo same; } | tq push --delay 100ms q");
  prints("tq watch -n 2502 --batch 100 q", sequence(1, 2500) + "same\nsame\n");
  prints("tq watch --drain q; counts q", "0 0 1 0\n");
  fails("tq pop q", 1, "");
}

TEST_P(Anywhere, ADelayWakesAnIdleConsumerAndIsNeverEarly) {
  const auto watch = start("tq watch q -- date +%s%3N");
  // The consumer's look every 5 s could find one of these tasks in time, but not all of them.
  for (std::size_t task = 0; task < 4; ++task) {
    await_blocked(1);
    const std::string pushed_at = out("date +%s%3N; tq push --delay 300ms q a");
    ASSERT_TRUE(eventually([&] { return lines_of(watch->out()).size() > task; }, 3s));
    EXPECT_GE(std::stoll(lines_of(watch->out()).back()) - std::stoll(pushed_at), 300);
  }
}

TEST_P(Anywhere, ReleaseOnlyServesOtherClients) {
  const auto releaser = start("exec tq watch --release-only q");
  prints("tq push --delay 50ms q a; redis brpop q 30", "q\na\n");
  EXPECT_EQ(releaser->stop(SIGTERM).out, "");
  EXPECT_EQ(keys(), "");
}

TEST_P(Anywhere, UniqueSkipsWhatIsWaitingOrDelayed) {
  out("tq push q failed; tq watch q -n 1 -- false || true; tq push q running");
  const auto watch = start("exec tq watch q -- sleep 1000");
  comes_to_print("counts q", "0 1 0 1\n");
  out("redis lpush q waiting; tq push --delay 1h q delayed");
  fails("tq push -v --unique q running waiting new delayed failed new", 0,
        "pushed 3 tasks to q, skipped 3");
  prints("tq peek q", "waiting\nnew\nfailed\n");
}

TEST_F(Standalone, UniqueKeepsTheFirstOfEqualTasksAlsoAtTheFront) {
  prints("tq push q c; tq push --unique --front q a b a c; tq peek q", "a\nb\nc\n");
}

TEST_P(Anywhere, RacingProducersRespectUniqueAndMaxLength) {
  out("for i in $(seq 8); do seq 3000 | tq push --unique q & seq 100 | tq push --max-length 250 r "
      "& done; wait");
  prints("tq pop -a q; tq pop -a r | wc -l", sequence(1, 3000) + "250\n");
  EXPECT_EQ(keys(), "");
}

TEST_F(Standalone, UniqueSeesTasksThatCircleThroughRetries) {
  out("seq 20 | tq push q");
  const auto watch = start(
      "exec tq watch q --retries 1000000 --backoff 0 --persistent -- sh -c 'while read t; do echo "
      "no >&3; done' 2>/dev/null");
  out("for i in $(seq 40); do seq 20 | tq push --unique q; done");
  watch->stop(SIGTERM);
  prints("counts q; tq pop -a q | sort -n", "20 0 0 0\n" + sequence(1, 20));
}

TEST_P(Anywhere, MaxLengthStopsOrWaits) {
  fails("seq 10 | tq push --max-length 4 q", 5, "4 tasks are in; resume at line 5");
  const auto push = start("seq 5 40 | tq push --max-length 4 --wait q");
  prints("for i in $(seq 40); do [ $(redis llen q) -le 4 ]; tq pop -w q; done", sequence(1, 40));
  expect(push->wait(), 0);
}

TEST_P(Anywhere, MaxLengthCountsTheTasksOfADeadConsumer) {
  sh("tq push q a b; tq watch q --batch 2 --lease 200ms --persistent -- sh -c 'read; kill -KILL "
     "$PPID'");
  comes_to_print("counts q", "2 0 0 0\n");
  fails("tq push q --max-length 3 c d", 5, "1 task is in");
}

}  // namespace
}  // namespace tq::test
