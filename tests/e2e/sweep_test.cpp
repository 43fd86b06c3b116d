// Batches and sweeps: --output, --dry-run, {%} and cuts of named fields.
#include <set>

#include "support/shell.h"
#include "unit/random.h"

namespace tq::test {
namespace {

namespace fs = std::filesystem;

class Sweep : public Standalone {
 protected:
  void push(Words tasks) {
    tasks.insert(tasks.begin(), {"LPUSH", "q"});
    server_.call(tasks);
  }

  void expect_to_fail(const std::string& task, const std::string& pattern,
                      std::string_view reason) {
    SCOPED_TRACE(quote(task));
    push({task});
    fails(cat("tq watch q --dry-run --output '", pattern, "' -- touch ran"), 1, reason);
    fails(cat("tq watch q --drain --retries 3 --output '", pattern, "' -- touch ran"), 1, reason);
    prints("counts q; tq purge q --failed -y; test ! -e ran", "0 0 0 1\n");
  }
};

TEST_F(Sweep, OutputIsAppendedToAFileForEachTask) {
  push(
      {R"({"model":"a/b.pt","seed":1})", R"({"model":"c","seed":2})", R"({"model":"c","seed":2})"});
  const Result result = sh(R"sh(
    tq watch q --drain -j 2 --fields json --output 'logs/new/{model/.}-{seed}.log' -- \
      sh -c 'echo out $1; echo err $1 >&2' sh {seed})sh");
  expect(result, 0);
  EXPECT_EQ(result.out + result.err, "");
  prints("cd logs/new; ls; sort b-1.log; sort c-2.log",
         "b-1.log\nc-2.log\nerr 1\nout 1\nerr 2\nerr 2\nout 2\nout 2\n");
}

TEST_F(Sweep, PlaceholdersOfTheOutputLeaveTheTaskOnStdin) {
  prints("tq push q in/a.txt; tq watch q --drain --output '{%}/{/.}' -- cat; cat 1/a", "in/a.txt");
}

TEST_F(Sweep, OutputShowsWhileTheCommandRunsWithoutANewline) {
  const auto watch = start(R"sh(
    mkfifo go; tq push q a
    exec tq watch q -n 1 -j 2 --output {}.log -- sh -c '
      printf "1%%\r"; read x <go; printf "2%%\r" >&2; read x <go2')sh");
  out("mkfifo go2");
  comes_to_print("cat a.log", "1%\r");
  out("echo >go");
  comes_to_print("cat a.log", "1%\r2%\r");
  prints("counts q; echo >go2", "0 1 0 0\n");
  expect(watch->wait(), 0);
}

TEST_F(Sweep, AFailureKeepsItsReasonAndEveryAttemptsOutput) {
  fails(R"sh(tq push q a
    tq watch q --drain --retries 1 --backoff 1ms --output {} -- sh -c '
      echo why $TQ_ATTEMPT >&2; exit 3')sh",
        1, "exit status 3");
  prints("cat a; tq peek q --failed | cut -f4", "why 1\nwhy 2\nexit status 3\\nwhy 2\n");
}

TEST_F(Sweep, ATaskIsDoneOnlyWhenItsOutputIsInTheFile) {
  const auto watch = start(R"sh(
    mkfifo pipe; exec 5<>pipe; tq push q a
    exec tq watch q -n 1 --group --output pipe -- sh -c 'seq 100000; echo $$ >pid')sh");
  const pid_t command = pid_in("pid");
  await("the command's end", [&] { return !exists(command, false); });
  prints("counts q", "0 1 0 0\n");
  prints("head -n 100000 pipe", sequence(1, 100000));
  expect(watch->wait(), 0);
  prints("counts q", "0 0 0 0\n");
}

TEST_F(Sweep, TagAndGroupApplyToTheFile) {
  prints("tq push q a; tq watch q --drain --tag --output tagged -- seq 2; cat tagged",
         "a\t1\na\t2\n");
  // Each command writes a line, and waits for the other to have done so before it writes again.
  out(R"sh(mkfifo meet; tq push q a b
    tq watch q --drain -j 2 --group --output both -- sh -c '
      echo $1; if [ $1 = a ]; then echo >meet; else read x <meet; fi; echo $1' sh {})sh");
  EXPECT_TRUE(file("both") == "a\na\nb\nb\n" || file("both") == "b\nb\na\na\n") << file("both");
}

TEST_F(Sweep, ACallerGetsStdoutAndTheFileGetsTheRest) {
  const auto watch = start(R"sh(tq push q pushed
    exec tq watch q -n 2 --reply --output 'logs/{}' -- sh -c 'echo out; echo err >&2')sh");
  comes_to_print("sort logs/pushed", "err\nout\n");
  prints("tq call q called; cat logs/called", "out\nerr\n");
  EXPECT_EQ(watch->wait().out, "");
}

TEST_F(Sweep, ANameThatWillNotDoFailsItsTaskWithTheReason) {
  out("mkdir -p logs/folder; touch logs/file; mkfifo logs/pipe; ln -s .. logs/up");
  expect_to_fail("../x", "logs/{}", "leads outside 'logs/'");
  expect_to_fail(path("x"), "{}.log", "leads outside '.'");
  expect_to_fail("up/x", "logs/{}", "through the link 'logs/up'");
  expect_to_fail("folder", "logs/{}", "is a folder");
  expect_to_fail("new/", "logs/{}", "is a folder");
  expect_to_fail("file/x", "logs/{}", "needs a folder in place of the file");
  expect_to_fail("pipe", "logs/{}", "is no ordinary file");
  expect_to_fail(std::string("a\0b", 3), "logs/{}", "contains a NUL");
}

TEST_F(Sweep, ANameThatIsTooLongFailsItsTask) {
  expect_to_fail(std::string(252, 'x'), "logs/{}.log", "is too long");
  for (const int depth : {1500, 2500}) {
    std::string folders;
    for (int i = 0; i < depth; ++i) folders += "a/";
    expect_to_fail(folders + "x", "logs/{}", "is too long");
  }
}

TEST_F(Sweep, LinksMayLeadToTheFolderAndWithinIt) {
  prints(R"sh(mkdir -p real/in; ln -s real logs; ln -s in real/link; tq push q link/a /b
    tq watch q --drain --output 'logs/{}' -- cat; cat real/in/a real/b)sh",
         "link/a/b");
}

TEST_F(Sweep, OutputThatCannotBeWrittenPutsTheTasksBack) {
  out("tq push q a b; touch file");
  for (const char* command : {"echo a", "sh -c 'echo a >&2; exit 1'", "yes"}) {
    fails(cat("tq watch q --drain -j 2 --output /dev/full -- ", command), 4, "No space left");
  }
  fails("tq watch q --drain --output 'file/{}' -- true", 4, "Not a directory");
  prints("counts q; tq pop q --all | sort", "2 0 0 0\na\nb\n");
}

TEST_F(Sweep, AFullDiskPutsTheTasksBack) {
  const std::string isolated = "unshare --user --map-root-user --mount ";
  if (sh("mkdir disk; " + isolated + "mount -t tmpfs none disk").status != 0) {
    GTEST_SKIP() << "this user may not mount a file system";
  }
  write_file(path("run"), R"(mount -t tmpfs -o "$1" none disk && shift && exec "$@")");
  out("tq push q a b c");
  for (const char* limit : {"size=64k", "nr_inodes=1"}) {
    fails(cat(isolated, "sh run ", limit,
              " tq watch q --drain -j 2 --output 'disk/logs/{}' -- head -c 1M /dev/zero"),
          4, "No space left");
    prints("counts q", "3 0 0 0\n");
  }
}

TEST_F(Sweep, MistakesAreRefusedBeforeATaskIsTaken) {
  out("tq push q a");
  fails("tq watch q --output logs/ -- true", 2, "needs a file's name");
  fails("tq watch q --output '{name}' -- true", 2, "needs --fields json");
  for (const char* option : {"--output x", "--dry-run"}) {
    fails(cat("tq watch q ", option), 2, "needs a command");
    fails(cat("tq watch q --persistent ", option, " -- cat"), 2, "not --persistent");
  }
  prints("counts q", "1 0 0 0\n");
}

TEST_F(Sweep, ADryRunPrintsByPriorityAndChangesNothing) {
  out("tq push low c; tq push high a 'b b'; tq push high later --delay 1h");
  const std::uint64_t changes = server_.info("rdb_changes_since_last_save");
  prints("tq watch high low --dry-run -- echo {}", "echo a\necho 'b b'\necho c\n");
  prints("tq watch low high --dry-run -n 2 -- wc", "printf %s c | wc\nprintf %s a | wc\n");
  prints("tq watch low --dry-run --log log --output 'logs/{}' -- touch {}; ls",
         "touch c  # >> logs/c\n");
  EXPECT_EQ(server_.info("rdb_changes_since_last_save"), changes);
}

TEST_F(Sweep, ADryRunSaysWhichTasksLackAField) {
  push({R"({"a":1})", R"({"b":2})", R"({"a":3})"});
  const Result result = sh("tq watch q --dry-run --fields json -- echo {a}");
  expect(result, 1, R"(q: '{"b":2}' would fail: the task has no field 'a')");
  EXPECT_EQ(result.out, "echo 1\necho 3\n");
  prints("counts q", "3 0 0 0\n");
}

TEST_F(Sweep, ADryRunLetsNoTaskSteerATerminal) {
  push({"a\x1b[2Jb"});
  const std::string shown = out("script -qec 'tq watch q --dry-run -- echo {}' /dev/null");
  EXPECT_TRUE(shown.starts_with("echo $'a\\") && !contains(shown, "\x1b")) << shown;
}

TEST_F(Sweep, TheJobsNumberIsNotTheTask) {
  out(R"sh(mkfifo meet; tq push q a b
    tq watch q --drain -j 2 -- sh -c '
      echo $TQ_SLOT $(cat) >slot{%}; if [ {%} = 1 ]; then echo >meet; else read x <meet; fi')sh");
  prints("cut -c1 slot1 slot2; cut -c3 slot1 slot2 | sort", "1\n2\na\nb\n");
  prints("tq push q a b c; tq watch q --dry-run -j 2 -- echo {%} {}",
         "echo 1 a\necho 2 b\necho 1 c\n");
  prints("tq watch q -n 1 --no-replace -- echo {%}", "{%}\n");
}

TEST_F(Sweep, APersistentCommandGetsItsJobsNumber) {
  out(R"sh(mkfifo meet; tq push q a b
    tq watch q --drain -j 2 --persistent -- sh -c '
      while read task; do
        echo $TQ_SLOT >slot{%}; if [ {%} = 1 ]; then echo >meet; else read x <meet; fi; echo ok >&3
      done')sh");
  prints("cat slot1 slot2", "1\n2\n");
}

TEST_F(Sweep, NamedFieldsAreCutAsPathsUnlessAMemberHasTheWholeName) {
  push({R"({"f":"in/a.b.c","No.":"1.5","No":"2.5"})", R"({"f":"x","No.":"3.5"})",
        R"({"f":"x","No":"4.5"})"});
  prints(
      "tq watch q --drain --fields json --output 'logs/{No.}' -- echo {f.} {f/} {f//} {f/.};"
      "cd logs; grep . *",
      "1.5:in/a.b a.b.c in a.b\n3.5:x x . x\n4:x x . x\n");
}

// Tasks made of what shells and paths treat specially.
Words awkward_tasks(std::uint64_t seed, std::size_t count) {
  Words pieces{"'",  "\"",  "\\",    "\n",  "\r",       "\t",   " ",    "-",    "--",   "..",
               ".",  "/",   "../",   "/..", "a",        "b.c",  "=",    "#",    "~",    "*",
               "$x", "`",   "$(ls)", ";",   "{}",       "{%}",  "%s",   "\\0",  "!",    "&",
               "up", "up/", "gone",  "in/", "\xc3\xa9", "\xff", "\x81", "\x1b", "\x01", "secret"};
  pieces.emplace_back(200, 'x');
  pieces.emplace_back(1, '\0');
  Random random(seed);
  Words tasks;
  while (tasks.size() < count) {
    if (std::string task = random.joined(pieces, 5); !task.empty()) tasks.push_back(task);
  }
  return tasks;
}

TEST_F(Sweep, ADryRunsLinesGiveAShellTheSameArgumentsAndInput) {
  write_file(path("show"), R"(printf '%s\0' $# "$@")");
  std::uint64_t seed = 0;
  for (const char* command : {"sh show {} x={} -o{/.} {%} '' {/} {//} {.}", "sh -c 'cat; echo'"}) {
    SCOPED_TRACE(cat(command, " with seed ", ++seed));
    push(awkward_tasks(seed, 80));
    const Result dry = sh(cat("tq watch q --dry-run -- ", command, " >lines"));
    const Result real = sh(cat("tq watch q --drain -- ", command));
    EXPECT_EQ(dry.status, real.status);
    EXPECT_LT(lines_of(dry.err).size(), 40U);
    prints("tq stats q --field failed; tq purge q --failed -y",
           cat(lines_of(dry.err).size(), "\n"));
    prints("sh lines", real.out);
    prints("bash lines", real.out);
  }
}

TEST_F(Sweep, NoTaskWritesOutsideTheFolder) {
  // The folder is so deep that a task that did climb out would stay among the test's files.
  const Path top = path("top");
  const Path logs = top / "1/2/3/4/5/6/logs";
  fs::create_directories(logs / "in");
  set("LOGS", logs);
  out("cd $LOGS; touch ../secret; ln -s .. up; ln -s ../secret; ln -s ../none gone; ln -s ../.. "
      "in/up");
  const auto outside = [&] {
    std::set<std::string> entries;
    for (const auto& entry : fs::recursive_directory_iterator(top)) {
      if (entry.path().native().starts_with(logs.native() + "/")) continue;
      entries.insert(cat(entry.path().native(), " ", entry.is_directory() ? 0 : entry.file_size()));
    }
    return entries;
  };
  const std::set<std::string> before = outside();
  std::uint64_t seed = 10;
  for (const char* pattern : {"$LOGS/{}", "$LOGS/{//}/{/}.log", "$LOGS/.{.}", "$LOGS/{%}/{}"}) {
    SCOPED_TRACE(cat(pattern, " with seed ", ++seed));
    push(awkward_tasks(seed, 60));
    push({"../secret", "./secret", "secret", "gone", "up/x", "in/up/x", "../../x", "../up/x"});
    fails(cat("tq watch q --drain -j 3 --output \"", pattern, "\" -- echo written"), 1, "outside");
    const int failed = std::stoi(out("tq stats q --field failed; tq purge q --failed -y"));
    EXPECT_LT(failed, 34);
    prints("find $LOGS -type f -exec cat {} + | wc -l; find $LOGS -type f -delete",
           cat(68 - failed, "\n"));
    EXPECT_EQ(outside(), before);
  }
}

}  // namespace
}  // namespace tq::test
