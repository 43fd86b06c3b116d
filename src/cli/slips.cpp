#include "cli/slips.h"

#include <algorithm>

#include "queue/discovery.h"

namespace tq::cli {
namespace {

constexpr std::size_t shortest_name = 4;

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    const Character next =
        first_character(text).value_or(Character{static_cast<unsigned char>(text[0]), 1});
    characters += next.code;
    text.remove_prefix(next.bytes);
  }
  return characters;
}

bool is_letter(char32_t character) { return character < '0' || character > '9'; }

}  // namespace

bool is_slip(std::string_view typed, std::string_view known) {
  const std::u32string wrong = characters_of(typed);
  std::u32string right = characters_of(known);
  if (right.size() < shortest_name || wrong == right) return false;
  const auto at = static_cast<std::size_t>(std::ranges::mismatch(wrong, right).in1 - wrong.begin());
  if (wrong.size() > right.size()) {
    return at > 0 && is_letter(right[at - 1]) && wrong == right.insert(at, 1, right[at - 1]);
  }
  if (!is_letter(right[at])) return false;
  if (wrong.size() < right.size()) return wrong == right.erase(at, 1);
  if (at + 1 == right.size() || !is_letter(right[at + 1])) return false;
  std::swap(right[at], right[at + 1]);
  return wrong == right;
}

void refuse_slips(redis::Client& client, queue::Queues queues) {
  std::erase_if(queues,
                [](const queue::Queue& queue) { return queue.name().size() + 1 < shortest_name; });
  const std::vector<std::string> unknown = queue::unknown_among(client, queues);
  std::vector<std::string> known;
  try {
    if (!unknown.empty()) known = queue::discover(client);
  } catch (const Error&) {
    return;  // This user may not scan, and the command itself needs no scan.
  }
  for (const std::string& name : unknown) {
    const auto meant =
        std::ranges::find_if(known, [&](const std::string& each) { return is_slip(name, each); });
    if (meant == known.end()) continue;
    throw Error(Fault::usage, "there is no queue ", quote(name), "; did you mean ", quote(*meant),
                "? If not, make the name known with tq push ", shell_word(name), " </dev/null");
  }
}

}  // namespace tq::cli
