// A name service that can hang, for one command in a mount namespace. It never asks DNS.
#pragma once

#include "support/process.h"

namespace tq::test {

class NameService {
 public:
  // The only name that it knows, which stands for 127.0.0.1.
  static constexpr std::string_view host = "queues.test";

  NameService();

  // False if this user may not make namespaces.
  [[nodiscard]] bool is_available() const;

  // The start of a shell command whose lookups work, or else never end.
  [[nodiscard]] std::string prefix() const { return prefix_for("hosts"); }
  [[nodiscard]] std::string hanging_prefix() const { return prefix_for("fifo"); }

  // Makes every further lookup hang, for a process that was started with the prefix.
  void hang(const Process& process) const;

 private:
  [[nodiscard]] std::string prefix_for(std::string_view hosts) const;
  [[nodiscard]] Result run(const std::string& script) const;

  Scratch folder_;
};

}  // namespace tq::test
