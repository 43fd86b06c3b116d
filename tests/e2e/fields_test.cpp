// Real exports as tasks. The command gets the exact value, or a message whose advice works.
#include <nlohmann/json.hpp>

#include "support/shell.h"

namespace tq::test {
namespace {

// The part of a message that follows `start` and precedes `end`.
std::string between(std::string_view message, std::string_view start, std::string_view end) {
  const std::size_t at = message.find(start);
  EXPECT_NE(at, std::string_view::npos) << "no \"" << start << "\" in: " << message;
  message.remove_prefix(std::min(message.size(), at + start.size()));
  return cat(message.substr(0, message.find(end)));
}

class Exports : public Standalone {
 protected:
  const Words without_separators{"plain",
                                 R"(D:\temp\new)",
                                 R"(\\host\share)",
                                 R"("quoted")",
                                 R"(5" disk)",
                                 "it's $HOME; *",
                                 " Zoë 😀 ",
                                 "",
                                 "007",
                                 "1.10",
                                 "-1",
                                 "{2}"};
  const Words with_separators{"left\tright", "two\nlines", "a\rb"};

  // Puts the values into rows.json and into the table t, each between two other columns.
  void store(const Words& values) {
    nlohmann::ordered_json rows;
    for (const std::string& value : values) rows.push_back({{"a", "x"}, {"v", value}, {"z", "y"}});
    set("ROWS", rows.dump());
    out(R"sh(printf %s "$ROWS" >rows.json; rm -f db
      sqlite3 db "create table t as select value->>'a' a, value->>'v' v, value->>'z' z
                  from json_each(cast(readfile('rows.json') as text))")sh");
  }

  [[nodiscard]] Words all_values() const {
    Words values = without_separators;
    values.insert(values.end(), with_separators.begin(), with_separators.end());
    return values;
  }

  // Runs the rows that `source` prints through a new queue.
  Result run(const std::string& source, const std::string& format,
             const std::string& field = "{2}") {
    const std::string queue = cat("q", ++queues_);
    return sh(cat(source, " | tq push ", queue, " && tq watch ", queue, " --drain --fields ",
                  format, R"( -- sh -c 'printf "[%s]" "$1"' -- )", field));
  }

  static std::string bracketed(const Words& values) {
    std::string text;
    for (const std::string& value : values) text += cat("[", value, "]");
    return text;
  }

 private:
  int queues_ = 0;
};

TEST_F(Exports, EscapedTsvIsExactOrFailsWithAConversionThatWorks) {
  store(all_values());
  for (const std::string source : {"jq -r '.[] | [.[]] | @tsv' rows.json",
                                   "mlr --ijson --otsv --headerless-tsv-output cat rows.json"}) {
    const Result result = run(source, "tsv");
    expect(result, 1, "looks escaped");
    EXPECT_EQ(result.out, R"([plain][5" disk][it's $HOME; *][ Zoë 😀 ][][007][1.10][-1][{2}])");
    const std::string convert = between(result.err, "make JSON lines with ", ", and use");
    EXPECT_EQ(run(cat(source, " | ", convert), between(result.err, "and use --fields ", ";")).out,
              bracketed(all_values()));
  }
}

TEST_F(Exports, QuotedTsvFailsWithAConversionThatWorks) {
  const Words values{R"(5" disk)", "left\tright", "two\nlines"};
  store(values);
  const std::string source = "mlr --ijson --ocsv --ofs tab --headerless-csv-output cat rows.json";
  const Result result = run(source, "tsv");
  expect(result, 1, "looks quoted");
  EXPECT_EQ(result.out, "");
  EXPECT_EQ(
      run(cat(source, " | ", between(result.err, "JSON lines with ", ", and use")), "json").out,
      bracketed(values));
}

TEST_F(Exports, SqliteTabsAreExactUnderTheFormatThatTheMessageNames) {
  store(without_separators);
  const std::string source = "sqlite3 -tabs db 'select * from t'";
  const Result result = run(source, "tsv");
  expect(result, 1, "looks escaped");
  EXPECT_EQ(run(source, between(result.err, "if not, use --fields ", "\n").substr(0, 4)).out,
            bracketed(without_separators));
}

TEST_F(Exports, AJsonArrayFailsWithWaysToSplitItThatWork) {
  store(all_values());
  const std::string sqlite = "sqlite3 -json db 'select * from t'";
  const std::string miller = "mlr --json cat rows.json";
  const auto follow = [&](const std::string& source, const Result& result, int status) {
    expect(result, status, "split it with");
    EXPECT_EQ(result.out, "");
    for (const std::string& tool : {between(result.err, "split it with ", ", or"),
                                    between(result.err, ", or with ", ", which")}) {
      EXPECT_EQ(run(cat(source, " | ", tool), "json", "{v}").out, bracketed(all_values())) << tool;
    }
  };
  follow(sqlite, run(sqlite, "json", "{v}"), 4);
  follow(miller, run(miller, "json", "{v}"), 4);
  follow(sqlite, sh(sqlite + " | tq push --json q"), 4);
  follow("cat rows.json", run("cat rows.json", "json", "{v}"), 1);
  for (const char* line : {"1", "2", "$"}) {
    follow(sqlite,
           sh(cat("tq push r -- \"$(", sqlite, " | sed -n '", line,
                  "p')\"; tq watch r --drain --fields json -- echo {v}")),
           1);
  }
}

TEST_F(Standalone, ANegativeValueFailsWithFormsThatWork) {
  const std::string watch = R"(tq push q '{"n":-1}'; tq watch q --drain --fields json -- )";
  out("printf 'a\\nb\\n' >file");
  for (const char* option : {"--lines", "-n"}) {
    const Result result = sh(cat(watch, "head file ", option, " {n}"));
    expect(result, 1, "starts with a dash");
    prints(cat(watch, "head file ", between(result.err, "value, write ", ";")), "a\n");
    prints(cat(watch, "sh -c 'head file -n", between(result.err, "sh -c 'PROGRAM", "{n}"), "{n}"),
           "a\n");
  }
}

TEST_F(Standalone, AFieldWithoutFieldsTakesNoTask) {
  const std::string command = " -- echo run_{1}_{2}";
  fails(R"(printf 'a\tb\nc\td\n' | tq push q; tq watch q --drain)" + command, 2,
        "add --fields tsv or --fields json to fill it in, or add --no-replace");
  prints("tq watch q -n 1 --fields tsv" + command, "run_a_b\n");
  prints("tq watch q -n 1 --no-replace" + command, "run_{1}_{2}\n");
  const Result result = sh("tq watch q --drain -- echo {#}");
  expect(result, 2, "--no-replace");
  prints(cat("echo a | ", between(result.err, "lines with ", " before"),
             " | tq push q; tq watch q --drain --fields tsv", command),
         "run_1_a\n");
}

TEST_F(Standalone, EachRefusalOfCodeShowsAFormThatWorks) {
  const std::string task = R"x(it's $(a) & "b"/c)x";
  set("TASK", task);
  // Like the real one, this ssh joins its arguments and gives them to a shell.
  out(R"(echo OLD >FILE; mkdir bin; printf '#!/bin/sh\nshift; exec bash -c "$*"\n' >bin/ssh; chmod +x bin/ssh)");
  const std::string watch = R"(PATH=$HOME/bin:$PATH; tq watch q --drain -- )";
  for (const char* command :
       {"'echo {}'", "bash -c x{}", "fish -C x{}", "perl -e x{}", "flock f -c x{}", "sed s/a/{}/",
        "awk /{}/", "env -S x{}", "ssh HOST x{}", "echo 'a {}'", "echo '{};'"}) {
    SCOPED_TRACE(command);
    const Result refusal = sh(watch + command);
    expect(refusal, 2, "could run as code");
    const std::string form = between(refusal.err, ", as in ", "; or add --no-replace");
    const std::string printed = out(cat(R"(tq push q "$TASK"; )", watch, form));
    EXPECT_TRUE(contains(printed, task)) << form;
  }
}

TEST_F(Standalone, AWideTaskTakesAFewTimesItsSize) {
  const std::vector<Words> cases{
      {"tsv", R"(print "a", "\t" x 1e7)", "a\n"},
      {"json", R"(print '["a"', ",0" x 5e6, "]")", "a\n"},
      {"json", R"(print '{"1":"a"'; print ",\"k$_\":0" for 1..1e6; print "}")", "a\n"},
      {"json", R"(print "[", "\t" x 1e7)", ""}};
  for (const Words& wide : cases) {
    SCOPED_TRACE(wide[1]);
    set("CODE", wide[1]);
    // The command of a second task reads the most memory that the consumer has had.
    const Result result = sh(cat(
        R"(perl -e "$CODE" | tq push q --file -; tq push q '["b"]'; tq watch q --drain --fields )",
        wide[0],
        R"( -- sh -c '[ "$1" = a ] && echo a || grep VmHWM /proc/$PPID/status >peak' -- {1})"));
    EXPECT_EQ(result.out, wide[2]);
    EXPECT_LT(std::stoi(out("tr -dc 0-9 <peak; rm peak")), 150'000);
  }
}

}  // namespace
}  // namespace tq::test
