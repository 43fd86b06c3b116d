// The file that --output names for each task. No task can lead it out of the folder that PATH
// starts with.
#pragma once

#include <filesystem>

#include "jobs/placeholders.h"
#include "os/fd.h"

namespace tq::jobs {

class OutputPath {
 public:
  // Throws Fault::usage.
  OutputPath(std::string_view pattern, FieldFormat fields);

  // This writes nothing. It throws Fault::data, with a message that can be the task's reason, if
  // the task makes a name that will not do.
  [[nodiscard]] std::filesystem::path name_for(std::string_view task, std::size_t slot) const;

  // Opens such a name to append, and makes its folders. Returns an empty Fd, with errno set, on
  // failure.
  static os::Fd open(const std::filesystem::path& name);

 private:
  void check_on_disk(const std::filesystem::path& inside) const;

  Placeholders placeholders_;
  std::filesystem::path folder_;
  Word rest_;
  bool depends_on_task_ = false;
};

}  // namespace tq::jobs
