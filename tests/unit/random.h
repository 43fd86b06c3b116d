// Seeded input for property tests.
#pragma once

#include <random>
#include <string>
#include <vector>

namespace tq::test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }

  std::string bytes(std::size_t most) {
    std::string text(below(most + 1), '\0');
    for (char& byte : text) byte = static_cast<char>(below(256));
    return text;
  }

  std::string joined(const std::vector<std::string>& pieces, std::size_t most) {
    std::string text;
    for (std::size_t count = below(most + 1); count > 0; --count) {
      text += pieces[below(pieces.size())];
    }
    return text;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace tq::test
