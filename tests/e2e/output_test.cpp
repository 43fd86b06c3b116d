// Placeholders, fields, the commands' output and the log.
#include <nlohmann/json.hpp>
#include <set>

#include "support/shell.h"

namespace tq::test {
namespace {

TEST_F(Standalone, PlaceholdersDeriveFileNames) {
  prints(R"sh(
    mkdir -p "in/it's" out; echo text >"in/it's/caf é.v1.txt"; find in -type f -print0 | tq push -0 q
    tq watch q --drain -- cp {} 'out/{/.}.bak'; ls out
    tq push q '{/}'; tq watch q --drain -- echo {} --to={} 'http://host/doc?id={}&v=2' '{print}'
  )sh",
         "caf é.v1.bak\n{/} --to={/} http://host/doc?id={/}&v=2 {print}\n");
}

TEST_F(Standalone, ATaskThatDoesNotFitFailsAtOnceWithTheReason) {
  fails("tq push q in/-rf; tq watch q --drain --retries 3 -- echo {/}", 1,
        "attempt 1 at 'in/-rf' failed: word 2 of the command starts with a dash");
  const Result result = sh(
      R"(tq push r '{"to":"ada"}' '{"id":1}' oops; tq watch r --drain --retries 3 --fields json -- echo {to})");
  EXPECT_EQ(result.out, "ada\n");
  prints("tq peek --failed r | cut -f3,4",
         "1 attempt\tthe task has no field 'to'\n1 attempt\tthe task is not valid JSON in UTF-8, "
         "at byte 1\n");
}

TEST_F(Standalone, ARefusedArgumentIsNotRepeated) {
  const Result result = sh("tq watch q -- echo -H 'Authorization: Bearer secret {}'");
  expect(result, 2, "word 3 of the command");
  EXPECT_FALSE(contains(result.err, "secret"));
}

TEST_F(Standalone, FieldsComeFromFilesAsPeopleSaveThem) {
  prints(
      R"(printf '\xef\xbb\xbfa b\t\t3\r\n\r\nc\td\t4' | tq push q; tq watch q --drain --fields tsv -- printf '[%s]' {1} {2} {3})",
      "[a b][][3][c][d][4]");
  fails(R"(printf '"5"" disk"\t1\r\n' | tq push q; tq watch q --drain --fields tsv -- echo {1})", 1,
        "looks quoted by a spreadsheet");
}

// Each command writes a line in many pieces, and waits in the middle until all have started.
const std::string long_lines = R"sh(
  seq 4 | tq push q; rm -rf started; mkdir started
  half() { for piece in $(seq 50); do head -c 20000 /dev/zero | tr '\0' $1; done; }
  work() {
    half $1; touch started/$1; until [ $(ls started | wc -l) = 4 ]; do sleep 0.01; done; half $1; echo
    echo second$1
  }
  export -f half work
)sh";

TEST_F(Standalone, LinesOfDifferentJobsNeverMix) {
  for (const std::string work : {"work $1", "work $1 >&2"}) {
    prints(cat(long_lines, "tq watch q --drain -j 4 -- bash -c '", work,
               "' sh {} 2>&1 | tee all | tr -s 1-4 | sort; wc -c <all"),
           "1\n2\n3\n4\nsecond1\nsecond2\nsecond3\nsecond4\n8000036\n");
  }
  prints(long_lines +
             "tq watch q --drain -j 4 --persistent -- bash -c 'while read t; do work $t; echo ok "
             ">&3; done' | tr -s 1-4 | sort | xargs",
         "1 2 3 4 second1 second2 second3 second4\n");
}

TEST_F(Standalone, GroupKeepsEachTasksOutputTogether) {
  prints(long_lines +
             "tq watch q --drain -j 4 --group -- bash -c 'work $1' sh {} | tr -s 1-4 | xargs -n 2 "
             "| sort",
         "1 second1\n2 second2\n3 second3\n4 second4\n");
}

TEST_F(Standalone, OnlyTagAddsBytes) {
  prints("tq push q a; tq watch q --drain -j 2 -- printf 'x\\ny'", "x\ny");
  const Result result =
      sh(R"(tq push q a $'b\nc'; tq watch q --drain --tag -- sh -c 'printf "x\n\ny"; echo z >&2')");
  EXPECT_EQ(result.out, "a\tx\na\t\na\ty\nb\\nc\tx\nb\\nc\t\nb\\nc\ty\n");
  EXPECT_EQ(result.err, "a\tz\nb\\nc\tz\n");
}

TEST_F(Standalone, ACommandKeepsTheRealStdoutUnlessItsOutputIsHandled) {
  const std::string show = " -- sh -c 'readlink /proc/$$/fd/1 | cut -d: -f1 >&2'";
  EXPECT_EQ(sh("tq push q a; tq watch q --drain --log log >file" + show).err,
            path("file").string() + "\n");
  EXPECT_EQ(sh("tq push q a; tq watch q --drain -j 2 --group >/dev/null" + show).err,
            "/dev/null\n");
  EXPECT_EQ(sh("tq push q a; tq watch q --drain -j 2 >file" + show).err, "pipe\n");
}

TEST_F(Standalone, LargeOutputGoesToAFileAndNotToMemory) {
  const auto watch = start(
      "mkdir tmp; tq push q a; mkfifo go; TMPDIR=tmp exec tq watch q --group -n 1 >all -- sh -c "
      "'head -c 200M /dev/zero; touch written; cat go'");
  await("the output", [&] { return std::filesystem::exists(path("written")); });
  EXPECT_LT(std::stoi(out(cat("awk '/VmHWM/ { print $2 }' /proc/", watch->pid(), "/status"))),
            100'000);
  prints("ls tmp; : >go", "");
  expect(watch->wait(), 0);
  prints("wc -c <all", "209715200\n");
}

TEST_F(Standalone, ATaskIsDoneOnlyWhenItsOutputIsWritten) {
  fails("seq 5 | tq push q; tq watch q --drain -j 2 -- echo {} >/dev/full", 4, "No space left");
  fails("TMPDIR=/nowhere tq watch q --drain --group -- head -c 1M /dev/zero", 4, "$TMPDIR");
  prints("tq pop -a q | sort", sequence(1, 5));
}

TEST_F(Standalone, ACommandIsStoppedOnceItsOutputHasNoReader) {
  prints("tq push q a; tq watch q -j 2 --grace 1h -- yes | head -n 1; counts q", "y\n1 0 0 0\n");
}

TEST_F(Standalone, ABackgroundChildKeepsItsTagAndHoldsUpNothing) {
  const auto watch = start(
      "mkfifo go; tq push q a b; exec tq watch q --tag -- sh -c '[ $1 = b ] || cat go & echo now' "
      "sh {}");
  await("both tasks", [&] { return watch->out() == "a\tnow\nb\tnow\n"; });
  comes_to_print("counts q", "0 0 0 0\n");
  out("echo later >go");
  await("the late line", [&] { return watch->out() == "a\tnow\nb\tnow\na\tlater\n"; });
}

// The child writes only once the task is done, when tq has nothing else to wait for. The other
// child keeps the output open until the test ends.
TEST_F(Standalone, OutputThatAChildWritesAfterTheLastTaskStillArrives) {
  write_file(path("late"), R"sh(
    { until [ -e go ]; do echo .; sleep 0.01; done; echo late; } &
    while [ -e late ]; do sleep 0.1; done &)sh");
  for (const std::string options : {"-j 2", "--group", "--tag"}) {
    out("rm -f go; tq push q a");
    const auto watch = start("exec tq watch q --drain --grace 1h " + options + " -- sh late");
    comes_to_print("counts q", "0 0 0 0\n");
    out("touch go");
    const Result result = watch->wait();
    expect(result, 0);
    EXPECT_TRUE(result.out.ends_with("late\n")) << options;
  }
}

// The reader's pause stands for a slow one, and is longer than the silence that tq waits through.
TEST_F(Standalone, AFiltersOutputWaitsForASlowReader) {
  prints(R"sh(tq push q a
    tq watch q --drain -j 2 --grace 1m -- sh -c 'seq 200000 &' | { sleep 2; wc -l; })sh",
         "200000\n");
  fails(
      "tq push q a; tq watch q --drain -j 2 --grace 1s -- sh -c 'echo y; yes &' | { sleep 2; wc "
      "-l; }",
      0, "dropping the further output");
  EXPECT_EQ(sh("tq push q a; tq watch q --drain -j 2 --grace 0 -- echo {}").err, "");
}

TEST_F(Standalone, JsonEscapesWhateverCouldSteerATerminal) {
  prints(R"sh(printf 'a\302\233\177\342\200\256é\n' >in; tq push q <in; tq pop q --json | tee record
    tq push q --json <record; tq pop q | cmp - in)sh",
         R"({"queue":"q","task":"a\u009b\u007f\u202eé"})"
         "\n");
}

TEST_F(Standalone, TheLogMayShareAFileWithTheOutput) {
  prints(
      "tq push q a b; tq watch q --drain --log /dev/stdout -- echo {} >all; cut -c 1-8 all | sort",
      "a\nb\n{\"queue\"\n{\"queue\"\n");
}

TEST_F(Standalone, TheLogFollowsItsName) {
  prints(R"sh(tq push q : 'mv log renamed' 'cp log second; rm log' 'cp log third; truncate -s 0 log'
    tq watch q --drain --log log -- sh
    for file in renamed second third log; do cut -d '"' -f 8 $file; done; head -c 1 log)sh",
         ":\nmv log renamed\ncp log second; rm log\ncp log third; truncate -s 0 log\n{");
}

TEST_F(Standalone, ALogThatCannotBeCreatedAgainIsAnErrorOnlyIfTheOldFileIsGone) {
  prints("mkdir a; tq push q x; tq watch q --drain --log a/log -- mv a b; wc -l <b/log", "1\n");
  fails("tq push q x; tq watch q --drain --log b/log -- rm -r b", 4, "cannot write the log");
}

TEST_F(Standalone, WaitingForAReaderIsCheapEvenIfAPipeWithUnreadBytesIsWritable) {
  const auto reader = start("mkfifo pipe go; { cat go; cat; } <pipe");
  comes_to_print("ls go", "go\n");
  const auto watch = start(
      "tq push q a; ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 "
      "LD_PRELOAD='" TQ_ROOMY_PIPE_LIBRARY "' exec tq watch q -n 1 >pipe");
  comes_to_print("counts q", "0 1 0 0\n");
  // A process that spins never goes to sleep, however long it is given.
  const std::string sleeps =
      cat("awk '/^voluntary_ctxt/ { print $2 }' /proc/", watch->pid(), "/status");
  const int before = std::stoi(out(sleeps));
  EXPECT_TRUE(eventually([&] { return std::stoi(out(sleeps)) > before + 100; }, 10s));
  out(": >go");
  expect(watch->wait(), 0);
  EXPECT_EQ(reader->wait().out, "a\n");
}

TEST_F(Standalone, TheLogHasALineForEachAttempt) {
  out(R"sh(echo 'case $1 in bad) echo why >&2; exit 3 ;; killed) kill -KILL $$ ;; slow) exec sleep 1000 ;; esac' >work)sh");
  fails(
      "tq push q good bad killed; tq watch q --drain --retries 1 --backoff 200ms --log log -- sh "
      "work {}",
      1, "");
  const auto watch = start("tq push q slow; exec tq watch q --grace 0 --log log -- sh work {}");
  comes_to_print("tq stats --field running q", "1\n");
  watch->stop(SIGTERM);
  fails(
      "tq push q ok 'exit 9'; tq watch q --drain --log log --persistent --batch 2 -- sh -c 'cat "
      ">&3'",
      1, "");
  std::multiset<std::string> lines;
  for (const std::string& line : lines_of(file("log"))) {
    nlohmann::json entry = nlohmann::json::parse(line);
    EXPECT_GE(entry.at("seconds").get<double>(), 0);
    EXPECT_TRUE(entry.at("started_at").get<std::string>().ends_with('Z'));
    EXPECT_EQ(entry.at("queue"), "q");
    EXPECT_EQ(entry.at("slot"), 1);
    for (const char* key : {"seconds", "started_at", "queue", "consumer", "slot"}) entry.erase(key);
    lines.insert(entry.dump());
  }
  const std::multiset<std::string> expected{
      R"({"attempt":1,"exit_status":0,"outcome":"done","task":"good"})",
      R"({"attempt":1,"exit_status":3,"outcome":"retry","reason":"exit status 3\nwhy","task":"bad"})",
      R"({"attempt":2,"exit_status":3,"outcome":"failed","reason":"exit status 3\nwhy","task":"bad"})",
      R"({"attempt":1,"outcome":"retry","reason":"killed by SIGKILL","signal":"SIGKILL","task":"killed"})",
      R"({"attempt":2,"outcome":"failed","reason":"killed by SIGKILL","signal":"SIGKILL","task":"killed"})",
      R"({"attempt":1,"outcome":"put_back","signal":"SIGTERM","task":"slow"})",
      R"({"attempt":1,"outcome":"failed","reason":"slow","task":"slow"})",
      R"({"attempt":1,"exit_status":0,"outcome":"done","task":"ok"})",
      R"({"attempt":1,"exit_status":9,"outcome":"failed","reason":"exit 9","task":"exit 9"})"};
  EXPECT_EQ(lines, expected);
  fails("tq push q a; tq watch q --drain --log /dev/full -- true", 4, "cannot write the log");
}

}  // namespace
}  // namespace tq::test
