// Makes real Redis act like a hosted server, by rewriting a connection's requests and replies.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "support/process.h"

namespace tq::test {

struct Quirks {
  // A longer request is refused. The command's name counts as an argument.
  std::size_t most_arguments = SIZE_MAX;

  // In upper case. Scripts can still call these; Redis's rename-command setting stops that too.
  Words unknown_commands{};

  // A command, script or transaction with keys in two slots gets CROSSSLOT, but nothing gets MOVED.
  bool is_sharded = false;

  // SORT ignores DESC, also in a script that writes it as 'DESC'.
  bool ignores_desc = false;

  // What HELLO reports, unless this is empty.
  std::string version{};

  // TIME gives integers. In a script, scores are numbers, and a fraction is returned as text.
  bool has_typed_numbers = false;

  // A full server says "ERR Out of memory", and also refuses a script that has begun to write.
  bool checks_memory_in_scripts = false;

  // INFO says maxmemory_policy:eviction in place of any policy that may delete every key.
  bool has_cache_mode = false;

  // Each of these commands, in upper case, is not run, and gets these bytes as its reply.
  std::map<std::string, std::string> replies{};
};

// How Dragonfly differs, going by its source.
inline Quirks dragonfly() {
  return {.has_typed_numbers = true, .checks_memory_in_scripts = true, .has_cache_mode = true};
}

// What the connections to one server share.
struct ImitatedServer {
  Quirks quirks;
  std::map<std::string, std::string> rewritten_scripts{};  // By the SHA-1 of the original.
};

// Cuts a stream in the Redis protocol into whole requests or replies, and keeps their bytes.
class MessageSplitter {
 public:
  Words feed(std::string_view bytes);

 private:
  std::string buffer_;
  std::size_t scanned_ = 0;
  std::int64_t missing_values_ = 1;
};

class ImitatedConnection {
 public:
  explicit ImitatedConnection(std::shared_ptr<ImitatedServer> server)
      : server_(std::move(server)) {}

  // Each takes the bytes that have arrived, and returns those to pass on.
  std::string to_server(std::string_view bytes);
  std::string to_client(std::string_view bytes);

 private:
  std::optional<std::string> refusal_of(const Words& request);
  bool crosses_slots(const Words& request);
  void rewrite(Words& request);

  std::shared_ptr<ImitatedServer> server_;
  MessageSplitter requests_;
  MessageSplitter replies_;
  std::deque<std::string> own_replies_;  // For the requests that the server was not given.
  bool in_transaction_ = false;
  std::optional<unsigned> slot_;  // Of the keys so far in this command or transaction.
};

}  // namespace tq::test
