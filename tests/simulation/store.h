// The one real server behind all the simulated nodes. Its clock stands still unless it is set, and
// it runs one command at a time, so it does the same in each replay.
#pragma once

#include <atomic>
#include <map>

#include "redis/reply.h"
#include "support/server.h"

namespace tq::simulation {

using test::Words;

// A change to the source of every script that matches.
struct Rewrite {
  std::string pattern;  // A regular expression.
  std::string replacement;
};

class Store {
 public:
  Store();
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  // Empties the server for a new run.
  void reset(std::vector<Rewrite> rewrites);

  void set_time(Time time) { *clock_ = time.time_since_epoch().count(); }

  // Runs a command of the simulation's own.
  redis::Reply call(const Words& command);

  struct Message {
    std::string channel;
    std::string text;
  };

  struct Outcome {
    redis::Reply reply;
    redis::Reply contents{};  // What Snapshot::script read afterwards.
    std::vector<Message> published{};
  };

  // Runs a client's command, and then reads these queues.
  Outcome call_and_read(Words command, const Words& queues);

  // Whether any script so far has had this pattern in it.
  [[nodiscard]] bool has_rewritten(const std::string& pattern) const;

 private:
  struct Channel {
    os::Fd socket;
    redis::ReplyParser parser;

    void write(const std::vector<Words>& commands) const;
    redis::Reply read();
  };

  void use_rewritten_script(Words& command);

  test::Scratch folder_;
  std::atomic<std::int64_t>* clock_;
  test::Server server_;
  Channel commands_;
  Channel messages_;
  std::string snapshot_sha_;
  std::vector<Rewrite> rewrites_;
  Words matched_patterns_;
  std::map<std::string, std::string> rewritten_;  // The new hash, by the old source and old hash.
};

}  // namespace tq::simulation
