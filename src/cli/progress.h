// A running count on stderr, if that is a terminal and the work takes long enough to need one.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/duration.h"

namespace tq::cli {

class Progress {
 public:
  explicit Progress(std::string_view verb) : verb_(verb) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::uint64_t tasks);

 private:
  std::string_view verb_;
  Time next_ = now() + 500ms;
  bool shown_ = false;
};

}  // namespace tq::cli
