#include "queue/answers.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "unit/random.h"

namespace tq::test {
namespace {

using namespace std::string_literals;

const std::vector<std::string> awkward{
    "part ", "done ", "failed ", "sent ", "0 ", "1", " ", "\n", "\0"s, "18446744073709551616", "-"};

std::uint64_t any_number(Random& random) {
  return random.below(4) == 0 ? UINT64_MAX - random.below(2) : random.below(1000);
}

// Every member, in a form that owes nothing to append_frame.
std::string describe(const queue::Frame& frame) {
  if (const auto* part = std::get_if<queue::OutputPart>(&frame)) {
    return cat(part->number, "|", part->run, "|", part->offset, "|", part->bytes);
  }
  const auto& answer = std::get<queue::Answer>(frame);
  return cat(answer.has_failed ? "F" : "D", answer.number, "|", answer.run, "|",
             static_cast<int>(answer.receipt.fate), "|", answer.receipt.size, "|", answer.attempts,
             "|", answer.consumer, "|", answer.reason);
}

// Returns the frame's description.
std::string append_any_frame(Random& random, std::string& frames) {
  const std::string body = random.below(2) == 0 ? random.bytes(30) : random.joined(awkward, 8);
  if (random.below(2) == 0) {
    const queue::OutputPart part{any_number(random), any_number(random), any_number(random), body};
    append_frame(frames, part);
    return describe(part);
  }
  const auto fate =
      static_cast<queue::Fate>(random.below(static_cast<std::size_t>(queue::Fate::lost) + 1));
  const queue::Answer answer{any_number(random),
                             any_number(random),
                             random.below(2) == 0,
                             {fate, any_number(random)},
                             any_number(random),
                             "host:12",
                             body};
  append_frame(frames, answer);
  return describe(answer);
}

TEST(Frames, AreReadBackAsTheyWereWritten) {
  Random random(1);
  for (int i = 0; i < 3000; ++i) {
    std::string frames;
    std::vector<std::string> written(random.below(5));
    for (std::string& each : written) each = append_any_frame(random, frames);
    std::string_view rest = frames;
    for (const std::string& each : written) ASSERT_EQ(describe(queue::take_frame(rest)), each);
    ASSERT_EQ(rest, "");
  }
}

TEST(Frames, OneThatIsCutShortIsRefused) {
  Random random(2);
  for (int i = 0; i < 3000; ++i) {
    std::string frame;
    append_any_frame(random, frame);
    // Without its last byte, a frame with no body still says all that it has to say.
    std::string_view rest = std::string_view(frame).substr(0, random.below(frame.size() - 1));
    ASSERT_THROW(queue::take_frame(rest), Error) << printable(frame);
  }
}

TEST(Frames, DamageIsRefusedOrConsumed) {
  Random random(3);
  for (int i = 0; i < 5000; ++i) {
    std::string frames;
    append_any_frame(random, frames);
    frames.replace(random.below(frames.size()), random.below(3), random.joined(awkward, 3));
    std::string_view rest = frames;
    try {
      describe(queue::take_frame(rest));
      ASSERT_LT(rest.size(), frames.size());
    } catch (const Error& error) {
      ASSERT_EQ(error.fault(), Fault::refused);
    }
  }
}

}  // namespace
}  // namespace tq::test
