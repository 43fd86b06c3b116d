#include "base/framing.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/error.h"
#include "base/json_record.h"
#include "fuzz/parsers.h"
#include "unit/random.h"

namespace tq::test {
namespace {

using namespace std::string_literals;
using Tasks = std::vector<std::string>;

const Tasks awkward{
    "a",    " ", "\n", "\r",   "\0"s,  "\"",           "\\",           "\\n", "\\u00e9", "\t",
    "\x7f", "é", "😀",  "\xff", "\xc3", "\xed\xa0\x80", "\xEF\xBB\xBF", "{",   "}",       "\"}"};

TEST(Splitter, DoesNotDependOnHowBytesArrive) {
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    const std::string input = random.joined(awkward, 12);
    ASSERT_NO_THROW(check_parser("framing", input)) << printable(input);
  }
}

TEST(Splitter, ReadsBackWhatTheFramerWrites) {
  Random random(2);
  for (int i = 0; i < 3000; ++i) {
    for (const Framing framing : {Framing::null, Framing::json}) {
      const Framer framer({.framing = framing}, random.joined(awkward, 3));
      Tasks tasks;
      std::string stream;
      for (std::size_t count = random.below(4); count > 0; --count) {
        const std::string task = random.below(2) == 0 ? random.bytes(9) : random.joined(awkward, 5);
        if (framer.append(stream, task)) tasks.push_back(task);
      }
      ASSERT_EQ(split_in_pieces(framing, stream, 1 + random.below(4)), tasks) << printable(stream);
    }
  }
}

TEST(Splitter, ReadsJsonAsOtherProgramsWriteIt) {
  EXPECT_EQ(split_in_pieces(Framing::json,
                            "\xEF\xBB\xBF{ \"task\" : \"\\u00e9\\/\", \"x\": {\"task\": [1]} }\r\n "
                            " \r\n{\"task_base64\":\"AP8=\"}"),
            (Tasks{"é/", "\0\xff"s}));
  for (const char* line :
       {R"({"task":"a","task":"b"})", R"({"task":"a"}{"task":"b"})", R"({"task":null})",
        R"({"task":{}})", R"("a")", R"({"task_base64":"a"})"}) {
    EXPECT_EQ(split_in_pieces(Framing::json, line), Tasks{"(refused)"}) << line;
  }
}

TEST(JsonRecord, AgreesWithTheGeneralParser) {
  Random random(3);
  for (int i = 0; i < 20000; ++i) {
    const std::string line = R"({"queue":")" + random.joined(awkward, 1) + R"(","task":")" +
                             random.joined(awkward, 4) + R"("})";
    if (contains(line, "\0"s)) continue;
    const auto general = nlohmann::json::parse(line, nullptr, false);
    std::string scratch;
    if (general.is_discarded()) {
      ASSERT_THROW(parse_json_record(line, scratch), Error) << printable(line);
    } else {
      ASSERT_EQ(parse_json_record(line, scratch), general["task"].get<std::string>());
    }
  }
}

TEST(JsonRecord, IsValidJsonForAnyBytes) {
  Random random(4);
  for (int i = 0; i < 5000; ++i) {
    const std::string task = random.joined(awkward, 6);
    std::string line = "{";
    append_json_field(line, "task", task);
    const auto record = nlohmann::json::parse(line + "}");
    ASSERT_EQ(is_utf8(task) ? record["task"].get<std::string>()
                            : decode_base64(record["task_base64"].get<std::string>()),
              task);
  }
}

TEST(Printable, LeavesOnlyHarmlessText) {
  EXPECT_EQ(printable("é\x1b[0m\n\xc2\x9b\xff"), R"(é\x1b[0m\n\xc2\x9b\xff)");
  Random random(5);
  for (int i = 0; i < 5000; ++i) {
    const std::string shown = printable(random.bytes(12));
    ASSERT_TRUE(is_utf8(shown));
    ASSERT_EQ(printable(shown), shown);
  }
}

}  // namespace
}  // namespace tq::test
