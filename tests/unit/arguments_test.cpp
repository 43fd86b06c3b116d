// Placeholders and fields.
#include "jobs/arguments.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "support/process.h"
#include "unit/random.h"

namespace tq::test {
namespace {

using jobs::Arguments;
using jobs::Braces;

Words expand(const Words& words, std::string_view task, FieldFormat fields = FieldFormat::none) {
  return Arguments(words, Braces::replaced, fields).expand(task, 1);
}

TEST(Placeholders, CutPathsAsDocumented) {
  // Each row is a task, and then its {.}, {/}, {//} and {/.}.
  const std::vector<Words> rows{{"in/a.tar.gz", "in/a.tar", "a.tar.gz", "in", "a.tar"},
                                {"v1.2/file", "v1.2/file", "file", "v1.2", "file"},
                                {"in/.profile", "in/.profile", ".profile", "in", ".profile"},
                                {".config.old", ".config", ".config.old", ".", ".config"},
                                {"a.txt", "a", "a.txt", ".", "a"},
                                {"/a.", "/a", "a.", "/", "a"},
                                {"in//b.d/", "in//b.d/", "b.d", "in", "b"},
                                {"..", "..", "..", ".", ".."}};
  for (const Words& row : rows) {
    Words result = expand({"echo", "{}", "{.}", "{/}", "{//}", "{/.}"}, row[0]);
    result.erase(result.begin());
    EXPECT_EQ(result, row);
    result =
        expand({"echo", "{2}", "{2.}", "{2/}", "{2//}", "{2/.}"}, "x\t" + row[0], FieldFormat::tsv);
    result.erase(result.begin());
    EXPECT_EQ(result, row);
  }
}

TEST(Placeholders, AreRefusedWhereATaskWouldBeCode) {
  const std::vector<Words> unsafe{{"{}"},
                                  {"./{/}", "x"},
                                  {"echo", "a {}"},
                                  {"echo", "'{}'"},
                                  {"echo", "$({})"},
                                  {"echo", "{};"},
                                  {"echo", "{}>x"},
                                  {"ssh", "host", "cat/{}"},
                                  {"sed", "s/NAME/{}/"},
                                  {"sudo", "/bin/awk", "-v", "x=1", "/{}/"},
                                  {"awk", "-F", ":", "/{}/"},
                                  {"gawk", "-i", "inplace", "/{}/"},
                                  {"gawk", "-f", "a", "--source=/{}/"},
                                  {"sed", "-i", "", "s/a/{}/"},
                                  {"sed", "-i.self", "s/a/{}/"},
                                  {"sed", "-l", "5", "--", "s/a/{}/"},
                                  {"sed", "-e", "p", "-ne", "s/a/{}/"},
                                  {"sed", "-e", "p", "file", "--expr", "s/a/{}/"},
                                  {"sed", "-es/a/{}/"},
                                  {"sed", "-n{}"},
                                  {"ssh", "host", "sed", "p", "in/{}"},
                                  {"env", "-S", "x{}"},
                                  {"env", "-u", "A", "-iSx{}"},
                                  {"env", "--split-string=x{}"},
                                  {"env", "-S", "sh -c", "x{}"},
                                  {"fish", "-C", "x{}"},
                                  {"fish", "-C", "a", "-c", "x{}"},
                                  {"fish", "--init-command=x{}"},
                                  {"sh", "-c", "x{}"},
                                  {"bash", "-o", "pipefail", "-xc", "--", "x{}"},
                                  {"bash", "-c", "-o", "errexit", "x{}"},
                                  {"env", "A=1", "python3.11", "-c", "x{}"},
                                  {"python3", "-cx{}"},
                                  {"perl", "-e", "a", "-ne", "x{}"},
                                  {"ruby", "-ex{}"},
                                  {"perl", "-Mstrict{}"},
                                  {"rbash", "-c", "x{}"},
                                  {"su", "web", "-c", "x{}"},
                                  {"python3", "-W", "ignore", "-c", "x{}"},
                                  {"bash", "run.sh", "sh", "-c", "x{}"},
                                  {"node", "--eval=x{}"},
                                  {"sudo", "-u", "web", "node", "-p", "{.}x"}};
  for (const Words& words : unsafe) {
    EXPECT_THROW(Arguments(words, Braces::replaced), Error) << words.back();
  }
  const std::vector<Words> safe{{"sh", "-c", "echo \"$1\"", "sh", "out/{/.}.gz"},
                                {"sh", "-e", "script", "x{}"},
                                {"python3", "-c", "pass", "--to={}"},
                                {"python3", "train.py", "-c", "conf/{}"},
                                {"python3", "-m", "train", "-c", "conf/{}"},
                                {"bash", "run.sh", "-c", "conf/{}"},
                                {"ssh", "{}", "uptime"},
                                {"awk", "{print}", "{}"},
                                {"awk", "-F:", "{print}", "in/{}"},
                                {"awk", "-v", "x={}"},
                                {"awk", "-f", "a.awk", "in/{}"},
                                {"sed", "-i", "s/a/b/", "in/{}"},
                                {"sed", "-ne", "p", "in/{}"},
                                {"sed", "--expression=p", "in/{}"},
                                {"env", "A={}", "sort", "-S", "1G", "in/{}"},
                                {"fish", "-c", "echo $argv", "in/{}"},
                                {"bash", "-C", "in/{}"},
                                {"gcc", "-c", "src/{}"}};
  for (const Words& words : safe) {
    EXPECT_NO_THROW(Arguments(words, Braces::replaced)) << words.back();
  }
}

TEST(Placeholders, MayFollowWhiteSpaceOnlyInTheNameOfAFolder) {
  const Scratch scratch;
  const std::string folder = scratch.path() / "my out";
  EXPECT_THROW(expand({"touch", folder + "/{}"}, "a"), Error);
  std::filesystem::create_directory(folder);
  EXPECT_EQ(expand({"touch", folder + "/new/{}", "--to=" + folder + "/{}"}, "a"),
            (Words{"touch", folder + "/new/a", "--to=" + folder + "/a"}));
  for (const std::string& word : {folder + "{}", folder + "/a {}", folder + "/{} b",
                                  folder + "/{};", "x y=" + folder + "/{}"}) {
    EXPECT_THROW(expand({"touch", word}, "a"), Error) << word;
  }
  EXPECT_THROW(expand({"sh", "-c", folder + "/{}"}, "a"), Error);
}

TEST(Placeholders, ThatNothingFillsInAreRefused) {
  for (const char* word : {"{1}", "run_{1}_{2}.txt", "{1/.}.gz", "{#}", "{.}_{#}", "[a]{1}{1}"}) {
    EXPECT_THROW(expand({"touch", word}, "a"), Error) << word;
    EXPECT_EQ(Arguments({"touch", word}, Braces::kept).expand("a", 1).back(), word);
  }
  EXPECT_THROW(expand({"touch", "{1}_{#}"}, "a", FieldFormat::tsv), Error);
  for (const Words& words : std::vector<Words>{{"grep", "[0-9]{1}", "(a){1}", "a{4}", "{12}"},
                                               {"echo", "${1}", "${#}", "a {1}"},
                                               {"sed", "-E", "s/a{1}/b/"}}) {
    EXPECT_EQ(expand(words, "a"), words);
  }
}

TEST(Placeholders, MakeNoOptionUnlessDashesComeFirst) {
  EXPECT_THROW(expand({"rm", "{/}"}, "in/-rf"), Error);
  EXPECT_THROW(expand({"rm", "{}.old"}, "-rf"), Error);
  EXPECT_THROW(expand({"rm", "{1}-x"}, "\tb", FieldFormat::tsv), Error);
  EXPECT_THROW(expand({"rm", "{1}", "{2}"}, "--\t-rf", FieldFormat::tsv), Error);
  EXPECT_EQ(expand({"rm", "--", "{/}"}, "in/-rf").back(), "-rf");
  EXPECT_EQ(expand({"rm", "{}", "-o{}"}, "-rf"), (Words{"rm", "-rf", "-o-rf"}));
}

TEST(Placeholders, NeverChangeTheNumberOfArgumentsOrRunATask) {
  const Scratch scratch;
  const std::string trap = scratch.path() / "ran";
  const Words pieces{" ",
                     "\n",
                     "'",
                     "\"",
                     "\\",
                     ";",
                     "|",
                     "&",
                     "*",
                     "-",
                     "/",
                     ".",
                     "é",
                     "{}",
                     "{/}",
                     "{1}",
                     "$x",
                     ">" + trap,
                     "$(touch " + trap + ")",
                     "`touch " + trap + "`"};
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    const std::string task = random.joined(pieces, 8);
    const Words arguments = expand(
        {"sh", "-c", R"(printf '%s\0' $# "$@")", "--", "{}", "a={}&b={}", "{//}/{/.}"}, task);
    ASSERT_EQ(arguments.size(), 7U);
    ASSERT_EQ(arguments[4], task);
    ASSERT_EQ(arguments[5], cat("a=", task, "&b=", task));
    if (i >= 100) continue;
    const std::string printed = Process(arguments, {}, scratch.path() / "log").wait().out;
    ASSERT_EQ(split(printed, '\0'),
              (std::vector<std::string_view>{"3", task, arguments[5], arguments[6], ""}));
  }
  EXPECT_FALSE(std::filesystem::exists(trap));
}

TEST(Fields, ThatMayBeEscapedOrQuotedFailOnlyIfTheyAreUsed) {
  for (const char* field : {R"(D:\\scans)", R"(a\tb)", R"(a\n)", R"(\r)", R"(\N)", R"("a")"}) {
    const std::string task = cat(field, "\tb");
    EXPECT_THROW(expand({"x", "{1}"}, task, FieldFormat::tsv), Error) << field;
    EXPECT_EQ(expand({"x", "{2}"}, task, FieldFormat::tsv).back(), "b");
    EXPECT_EQ(expand({"x", "{1}"}, task, FieldFormat::tabs).back(), field);
  }
  EXPECT_EQ(expand({"x", "{1}"}, R"(D:\scans\)", FieldFormat::tsv).back(), R"(D:\scans\)");
  // The tab in the quoted cell makes the second cell the third field.
  EXPECT_THROW(expand({"x", "{3}"}, "\"a\tb\"\tc\td", FieldFormat::tsv), Error);
}

TEST(Fields, BetweenTabsAreExactOrRefused) {
  const Words pieces{"a", "\\", "t", "\"", " ", "é", "\t", "\t"};
  Random random(2);
  std::size_t accepted = 0;
  for (int i = 0; i < 5000; ++i) {
    const std::string task = random.joined(pieces, 8);
    const std::vector<std::string_view> all = split(task, '\t');
    const std::size_t index = random.below(all.size());
    const std::string name = cat(index + 1);
    const Fields expected{{name, cat(all[index])}};
    ASSERT_EQ(parse_fields(task, FieldFormat::tabs, {.used = {name}}), expected);
    ASSERT_THROW(parse_fields(task, FieldFormat::tabs, {.used = {cat(all.size() + 1)}}), Error);
    try {
      ASSERT_EQ(parse_fields(task, FieldFormat::tsv, {.used = {name}}), expected);
      ++accepted;
    } catch (const Error&) {
      ASSERT_NE(task.find_first_of("\\\""), std::string::npos) << task;
    }
  }
  EXPECT_GT(accepted, 3000U);
}

TEST(Fields, KeepNumbersAsTheyWereWritten) {
  const std::string task =
      R"( {"id": 123456789012345678901234, "price": 1.10, "zero": -0, "First name": "Zo\u00eb", "none": null,
                                "more": {"a": [1.50, "x\"", {}], "b": true}} )";
  EXPECT_EQ(expand({"x", "--", "{id}", "{price}", "{zero}", "{First name}", "{none}", "{more}",
                    "${HOME}", R"({"a":1})"},
                   task, FieldFormat::json),
            (Words{"x", "--", "123456789012345678901234", "1.10", "-0", "Zoë", "null",
                   R"({"a":[1.50,"x\"",{}],"b":true})", "${HOME}", R"({"a":1})"}));
  EXPECT_EQ(expand({"x", "{2}", "{1}"}, R"(["a",[]])", FieldFormat::json), (Words{"x", "[]", "a"}));
  for (const char* bad : {"", "7", R"({"a":1,"a":2})", R"({"a":1} x)", R"({"b":1})",
                          R"({"a":"\u0000"})", "{\"a\":\"\xff\"}"}) {
    EXPECT_THROW(expand({"x", "{a}"}, bad, FieldFormat::json), Error) << bad;
  }
}

TEST(Fields, WhoseNamesLookLikeCodeFailTheirTaskIfTheCommandNamesThem) {
  const std::string task = R"json({"Price ($)": 4, "dc:title": "a", "id": 7})json";
  EXPECT_THROW(expand({"x", "{Price ($)}"}, task, FieldFormat::json), Error);
  EXPECT_THROW(expand({"x", "out/{dc:title}"}, task, FieldFormat::json), Error);
  EXPECT_EQ(expand({"x", "{print $1}", "{id}"}, task, FieldFormat::json),
            (Words{"x", "{print $1}", "7"}));
}

TEST(Fields, AgreeWithTheJsonLibraryOnAnyValue) {
  const Words pieces{"[",      "]",     "{",    "}",  ",",   "\"k\":", "\"j\":",  "1",     "-2",
                     "\"s:\"", "\"[\"", "null", "\t", "[1]", "{}",     R"("\"")", "\"\t\""};
  Random random(1);
  const FieldNames first{.used = {"1"}};
  std::size_t valid = 0;
  for (int i = 0; i < 30000; ++i) {
    const std::string task = "[[" + random.joined(pieces, 6) + "]]";
    const nlohmann::json parsed = nlohmann::json::parse(task, nullptr, false);
    if (parsed.is_discarded()) {
      ASSERT_THROW(parse_fields(task, FieldFormat::json, first), Error) << task;
    } else {
      ASSERT_EQ(nlohmann::json::parse(parse_fields(task, FieldFormat::json, first).at("1")),
                parsed[0])
          << task;
      ++valid;
    }
  }
  EXPECT_GT(valid, 1000U);
}

}  // namespace
}  // namespace tq::test
