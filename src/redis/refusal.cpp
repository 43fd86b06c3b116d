#include "redis/refusal.h"

#include <array>

namespace tq::redis {
namespace {

struct Kind {
  std::string_view start;
  Fault fault;
  std::string_view advice;
};

constexpr auto kinds = std::to_array<Kind>({
    {"LOADING", Fault::busy, "try again when it has finished"},
    {"BUSY", Fault::busy, "try again later"},
    {"TRYAGAIN", Fault::busy, "try again when the slot has moved"},
    {"MOVED", Fault::busy, "try again when the slot has moved"},
    {"ASK", Fault::busy, "try again when the slot has moved"},
    {"CLUSTERDOWN", Fault::busy, "check the cluster"},
    {"MASTERDOWN", Fault::busy, "connect to the primary"},
    {"NOREPLICAS", Fault::busy, "check the replicas"},
    {"MISCONF", Fault::busy, "check the server's disk"},
    {"ERR max number of clients", Fault::busy, "raise the server's maxclients"},
    {"READONLY", Fault::read_only, "connect to the primary"},
    {"WRONGTYPE", Fault::refused, "that key is not a list, so choose another name for the queue"},
    {"OOM", Fault::refused, "drain some queues, or raise the server's maxmemory"},

    {"ERR Protocol error: invalid bulk", Fault::refused, "raise the server's proto-max-bulk-len"},
    {"WRONGPASS", Fault::refused, "check the user and the password"},
    {"NOPERM", Fault::refused, "grant it in the user's ACL, with ~tq:* for tq's own keys"},
    {"ERR DB index", Fault::refused, "check the database number in the URL"},
});

}  // namespace

Error refusal(std::string_view reply, std::string_view key) {
  if (reply.starts_with("NOAUTH") || reply.starts_with("ERR Protocol error: unauthenticated")) {
    return Error(
        Fault::refused,
        "the server needs a password; give it in --password-file, the URL or $TQ_PASSWORD");
  }
  // Redis 6.2 puts a script's line number and a dash before the real error.
  if (const std::size_t at = reply.find(": -");
      at != std::string_view::npos && contains(reply.substr(0, at), "@user_script")) {
    reply.remove_prefix(at + 3);
  }
  if (reply.ends_with('.')) reply.remove_suffix(1);
  if (reply.ends_with(')')) key = {};  // A script has named the command and the key itself.
  const std::string said =
      cat("the server refused", key.empty() ? "" : cat(" a request for ", quote(key)), ": ", reply);
  if (reply.starts_with("NOPERM") && contains(reply, "'eval")) {
    return Error(Fault::refused, said,
                 "; this needs scripts: grant +eval and +evalsha, or consume with --at-most-once");
  }
  if (contains(reply, "executing the script") || contains(reply, "ACL failure in script")) {
    return Error(Fault::refused, said, "; grant it in the user's ACL");
  }
  for (const Kind& kind : kinds) {
    if (reply.starts_with(kind.start)) return Error(kind.fault, said, "; ", kind.advice);
  }
  return Error(Fault::refused, said);
}

bool is_unknown_command(std::string_view reply) {
  return reply.starts_with("ERR unknown command") || contains(reply, "Unknown Redis command") ||
         contains(reply, "rong number of arg");
}

}  // namespace tq::redis
