// The only source of chance. The standard's distributions are not used, because they differ between
// libraries, and a seed must mean the same everywhere.
#pragma once

#include <initializer_list>
#include <random>

#include "base/duration.h"

namespace tq::simulation {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  bool one_in(std::size_t cases) { return below(cases) == 0; }

  Duration up_to(Duration longest) {
    return Duration(below(static_cast<std::size_t>(longest.count()) + 1));
  }

  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  template <typename T>
  const T& one_of(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace tq::simulation
