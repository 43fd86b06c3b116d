// The checker: every task that a push confirmed must be done, waiting, delayed or failed.
#pragma once

#include <map>
#include <string>

namespace tq::test {

struct Audit {
  std::size_t confirmed = 0;
  std::size_t lost = 0;
  std::size_t repeated = 0;  // Found more often than it can have been pushed.
};

class Ledger {
 public:
  void confirm(const std::string& task) { ++entries_[task].confirmed; }

  // A push sent it, and could not tell whether it arrived.
  void doubt(const std::string& task) { ++entries_[task].doubted; }

  void find(const std::string& task) { ++entries_[task].found; }

  [[nodiscard]] Audit audit() const {
    Audit audit;
    for (const auto& [task, entry] : entries_) {
      audit.confirmed += entry.confirmed;
      audit.lost += entry.confirmed - std::min(entry.confirmed, entry.found);
      audit.repeated += entry.found - std::min(entry.found, entry.confirmed + entry.doubted);
    }
    return audit;
  }

 private:
  struct Entry {
    std::size_t confirmed = 0;
    std::size_t doubted = 0;
    std::size_t found = 0;
  };

  std::map<std::string, Entry> entries_;
};

}  // namespace tq::test
