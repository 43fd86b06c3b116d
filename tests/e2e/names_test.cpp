// Queue names and tasks as operators type them, and which queues are known.
#include "cli/slips.h"
#include "support/shell.h"

namespace tq::test {
namespace {

TEST(Slips, AreASwapADropOrADoublingInANameOfFourOrMore) {
  for (const char* typed : {"mali", "amil", "mil", "mai", "maail", "maill"}) {
    EXPECT_TRUE(cli::is_slip(typed, "mail")) << typed;
  }
  for (const char* typed : {"mail", "mails", "main", "mial2", "ma", "lmai", "xmail", ""}) {
    EXPECT_FALSE(cli::is_slip(typed, "mail")) << typed;
  }
  EXPECT_TRUE(cli::is_slip("通知ーメル", "通知メール"));
  EXPECT_FALSE(cli::is_slip("jbo", "job"));
  EXPECT_FALSE(cli::is_slip("shard21", "shard12"));
  EXPECT_FALSE(cli::is_slip("shard1", "shard12"));
  EXPECT_FALSE(cli::is_slip("shard11", "shard1"));
}

TEST_P(Anywhere, ABrakeOrAnAlertRefusesAMistypedName) {
  out("tq push mail a; tq pop mail");
  for (const char* command :
       {"pause", "resume", "stats --wait", "stats -t 1", "stats --max-failed 0",
        "stats --max-age 1h", "stats --max-waiting 1", "stats --min-consumers 1"}) {
    fails(cat("tq ", command, " mail mali"), 2,
          "did you mean 'mail'? If not, make the name known with tq push mali </dev/null");
  }
  EXPECT_EQ(keys(), "");
  out("tq stats mali; tq pause unheard-of; tq push mali </dev/null; tq stats -w mali; tq pause "
      "mali");
}

TEST_F(Standalone, WithoutScanNoNameIsTakenForASlip) {
  out("tq push mail a; redis acl setuser default -scan; tq pause mali; tq stats mial --wait");
}

TEST_F(Standalone, AQueueThatWasPushedToOrWatchedIsExportedForAWeek) {
  out(R"(tq push pushed a; tq purge -y pushed; tq watch watched --drain -- true; tq push none </dev/null
         tq push --delay 1h delayed a; tq purge -y --delayed delayed; tq purge -y never --match a
         tq push old a; tq requeue --waiting old --to moved; redis rpop moved
         redis acl setuser small on '>p' '~bare' +lpush; tq push -u "${TQ_URL/\/\////small:p@}" bare a
         redis rpop bare)");
  prints("tq stats --prometheus | grep '^tq_waiting_tasks.* 0$' | cut -d'\"' -f2 | xargs",
         "delayed moved none old pushed watched\n");
  EXPECT_NEAR(std::stod(out("redis ttl 'tq:counters:{watched}:watched'")), 7 * 24 * 3600, 600);
}

TEST_F(Standalone, NamesThatDifferByAnEscapeGetLabelsOfTheirOwn) {
  out(R"(for name in $'a\tb' 'a\tb' 'a\x5ctb' $'a\nb' 'a\nb' $'\xff' '\xff'; do tq push "$name" x; done)");
  prints("tq stats --prometheus | grep ^tq_waiting | sort -u | wc -l", "7\n");
}

TEST_F(Standalone, AQuestionMarkInAGlobMatchesACharacter) {
  prints("tq push café a; tq stats --field waiting 'caf?'; tq stats --field waiting 'ca*[é]'",
         "1\n1\n");
}

TEST_F(Standalone, AChoiceThatFindsNothingSaysWhatWouldFindTheTask) {
  out(R"(tq push q $'D:\\temp\tit\'s' other; tq watch q --drain -- false || true; tq push --delay 1h q late)");
  fails("tq requeue q --task late", 0, "a task like that is delayed; choose it with --delayed");
  fails("tq purge -y q --match oth", 0, "a task like that is failed; choose it with --failed");
  for (const char* option : {"--task", "--match"}) {
    const Result pasted =
        sh(cat("tq purge -y q ", option, R"sh( "$(tq peek q --failed -n 1 | cut -f5)" 2>&1)sh"));
    EXPECT_TRUE(pasted.out.ends_with(R"(with --failed --task $'D:\\temp\tit\'s')"
                                     "\n"))
        << pasted.out;
  }
  fails(R"(tq requeue q --failed --task $'D:\\temp\tit\'s')", 0, "requeued 1 failed task");
}

}  // namespace
}  // namespace tq::test
