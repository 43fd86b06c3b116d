#include "fuzz/parsers.h"

#include <cstdlib>

#include "base/duration.h"
#include "base/error.h"
#include "base/splitter.h"
#include "queue/keys.h"
#include "queue/record.h"
#include "redis/url.h"

namespace tq::test {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

void check_url(std::string_view input) {
  const redis::Url url = redis::parse_url(input);
  require(url.addresses.empty() == (url.kind == redis::Url::Kind::local), "a URL names a server");
  for (const os::Address& address : url.addresses) {
    require(address.port != 0 ||
                redis::parse_url(redis::unix_url(address.host)).addresses[0] == address,
            "a path survives quoting");
  }
}

void check_duration(std::string_view input) {
  const Duration duration = parse_duration(input).value_or(0s);
  require(duration >= 0s && duration <= longest_duration, "a duration is in range");
  require(parse_duration(format_duration(duration)).value_or(never - Time{}) <= duration,
          "a formatted duration reads back");
}

void check_framing(std::string_view input) {
  for (const Framing framing : {Framing::null, Framing::raw, Framing::lines, Framing::json}) {
    const std::vector<std::string> tasks = split_in_pieces(framing, input, 1000);
    require(split_in_pieces(framing, input, 1) == tasks, "tasks do not depend on how bytes arrive");
    std::string records;
    for (const std::string& task : tasks) {
      require(Framer({.framing = Framing::json}, input).append(records, task),
              "JSON takes any task");
    }
    require(split_in_pieces(Framing::json, records, 7) == tasks, "JSON gives any task back");
  }
}

void check_record(std::string_view input) {
  format_time(queue::parse_hold_key(input).since);
  if (const auto key = queue::queue_of_own_key(input)) {
    require(input.ends_with(*key), "a key ends with its queue");
  }
  const queue::Record record = queue::parse_record(input);
  require(input.ends_with(cat(record.reason, record.task)),
          "a record ends with its reason and task");
  require(format_time(record.time).size() == 24, "a record's time can be shown");
}

}  // namespace

std::vector<std::string> split_in_pieces(Framing framing, std::string_view input,
                                         std::size_t piece) {
  std::vector<std::string> tasks;
  try {
    for (Splitter splitter(framing); !splitter.finished();) {
      const std::size_t size = input.copy(splitter.space().data(), piece);
      input.remove_prefix(size);
      splitter.filled(size);
      if (size == 0) splitter.end_input();
      while (const auto task = splitter.next()) tasks.emplace_back(*task);
    }
  } catch (const Error&) {
    tasks.emplace_back("(refused)");
  }
  return tasks;
}

void check_parser(std::string_view parser, std::string_view input) {
  try {
    if (parser == "url") check_url(input);
    if (parser == "duration") check_duration(input);
    if (parser == "framing") check_framing(input);
    if (parser == "record") check_record(input);
  } catch (const Error& error) {
    require(*error.what() != '\0', "a refusal has a message");
  }
}

}  // namespace tq::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const char* const parser = std::getenv("TQ_PARSER");
  tq::test::check_parser(parser != nullptr ? parser : "framing", {data, size});
  return 0;
}
