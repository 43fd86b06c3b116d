#include "redis/refusal.h"

#include <array>

namespace tq::redis {
namespace {

struct Kind {
  std::string_view start;
  Fault fault;
  std::string_view advice;
  Code code = Code::other;
};

constexpr auto kinds = std::to_array<Kind>({
    {"LOADING", Fault::busy, "try again when it has finished", Code::loading},
    {"BUSY", Fault::busy, "try again later"},
    {"TRYAGAIN", Fault::busy, "try again when the slot has moved"},
    {"MOVED", Fault::busy, "try again when the slot has moved"},
    {"ASK", Fault::busy, "try again when the slot has moved"},
    {"CLUSTERDOWN", Fault::busy, "check the cluster"},
    {"MASTERDOWN", Fault::busy, "connect to the primary"},
    {"NOREPLICAS", Fault::busy, "check the replicas"},
    {"MISCONF", Fault::busy, "check the server's disk"},
    {"ERR max number of clients", Fault::busy, "raise the server's maxclients", Code::max_clients},
    {"ERR max concurrent connections", Fault::busy, "use fewer consumers, or a larger plan",
     Code::max_clients},
    {"READONLY", Fault::read_only, "connect to the primary"},
    {"WRONGTYPE", Fault::refused,
     "if that key is not a list of tasks, choose another name for the queue", Code::wrong_type},
    {"CROSSSLOT", Fault::refused, "give the queues one hash tag, as in {app}mail",
     Code::cross_slot},
    {"OOM", Fault::refused, "drain some queues, or raise the server's maxmemory",
     Code::out_of_memory},
    // Dragonfly checks its memory for each command of a script.
    {"ERR Out of memory", Fault::refused,
     "raise the server's maxmemory; until then only --at-most-once can take tasks, and it loses "
     "any that it would put back",
     Code::out_of_memory},
    {"ERR Protocol error: invalid bulk", Fault::refused, "raise the server's proto-max-bulk-len"},
    {"WRONGPASS", Fault::refused, "check the user and the password"},
    {"NOPERM", Fault::refused, "grant it in the user's ACL, with ~tq:* for tq's own keys",
     Code::no_permission},
    {"ERR DB index", Fault::refused, "check the database number in the URL"},
});

// The reply goes on to quote the command's arguments, which may be a user's secrets.
Error unknown_command(std::string_view reply) {
  return {Fault::refused, Code::unknown_command,
          "the server lacks a command that tq needs: ", reply.substr(0, reply.find(", with args")),
          "; if it is a sentinel, use redis+sentinel://, and otherwise tq needs Redis 6.2 or "
          "later, or Valkey"};
}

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
  // Kvrocks puts words of its own before this code.
  if (const std::size_t at = reply.find("Invalid argument: WRONGTYPE");
      at != std::string_view::npos) {
    reply.remove_prefix(reply.find("WRONGTYPE", at));
  }
  if (reply.starts_with("ERR unknown command") || contains(reply, "Unknown Redis command") ||
      contains(reply, "Unknown command called from")) {
    return unknown_command(reply);
  }
  if (reply.ends_with('.')) reply.remove_suffix(1);
  const std::string said =
      cat("the server refused", key.empty() ? "" : cat(" a request for ", quote(key)), ": ", reply);
  if (reply.starts_with("NOPERM") && contains(reply, "'eval")) {
    return {Fault::refused, Code::no_permission, said,
            "; this needs scripts: grant +eval and +evalsha; only a consumer can do without, with "
            "--at-most-once"};
  }
  if (contains(reply, "executing the script") || contains(reply, "ACL failure in script")) {
    return {Fault::refused, Code::no_permission, said, "; grant it in the user's ACL"};
  }
  for (const Kind& kind : kinds) {
    if (reply.starts_with(kind.start)) return {kind.fault, kind.code, said, "; ", kind.advice};
  }
  return Error(Fault::refused, said);
}

}  // namespace tq::redis
