#include "support/imitation.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <span>

namespace tq::test {
namespace {

// The server gets this unknown command in place of a refused one. Its error keeps the refusal's
// place among the replies, and aborts a transaction as a real refusal would.
constexpr std::string_view placeholder = "refused-by-the-proxy";

std::string bulk(std::string_view text) { return cat("$", text.size(), "\r\n", text, "\r\n"); }

std::string encode(const Words& request) {
  std::string bytes = cat("*", request.size(), "\r\n");
  for (const std::string& word : request) bytes += bulk(word);
  return bytes;
}

// The number in a line such as "$5\r\n", which is removed from the message.
std::size_t take_length(std::string_view& message) {
  const std::string_view line = take_until(message, '\n');
  return static_cast<std::size_t>(parse_decimal(line.substr(1, line.size() - 2)).value_or(0));
}

std::string upper_case(std::string word) {
  for (char& letter : word) letter = static_cast<char>(std::toupper(letter));
  return word;
}

Words decode(std::string_view message) {
  Words request(take_length(message));
  for (std::string& word : request) {
    const std::size_t length = take_length(message);
    word = message.substr(0, length);
    message.remove_prefix(length + 2);
  }
  request.at(0) = upper_case(request.at(0));
  return request;
}

bool is_one_of(const std::string& name, const Words& names) {
  return std::ranges::find(names, name) != names.end();
}

std::span<const std::string> keys_of(const Words& request) {
  const std::string& name = request[0];
  const auto from = [&](std::size_t first, std::size_t count) {
    first = std::min(first, request.size());
    return std::span(request).subspan(first, std::min(count, request.size() - first));
  };
  if (is_one_of(name, {"EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "BLMPOP"})) {
    return from(3, std::stoul(request.at(2)));
  }
  if (name == "LMPOP") return from(2, std::stoul(request.at(1)));
  if (is_one_of(name, {"BLPOP", "BRPOP"})) return from(1, request.size() - 2);
  if (is_one_of(name, {"DEL", "UNLINK", "EXISTS", "MGET", "WATCH"})) return from(1, SIZE_MAX);
  if (is_one_of(name, {"LMOVE", "BLMOVE", "RPOPLPUSH", "BRPOPLPUSH", "RENAME", "COPY"})) {
    return from(1, 2);
  }
  if (name == "MEMORY") return from(2, 1);
  const bool has_no_key =
      is_one_of(name, {"AUTH", "CLIENT", "CLUSTER", "COMMAND", "CONFIG", "ECHO", "HELLO", "INFO",
                       "PING", "PUBLISH", "SCAN", "SCRIPT", "SELECT", "SUBSCRIBE", "WAIT"});
  return from(1, has_no_key ? 0 : 1);
}

// This is apart from tq's own function, so that a mistake there cannot hide itself.
unsigned slot_of(std::string_view key) {
  const std::size_t open = key.find('{');
  const std::size_t close = key.find('}', open);
  if (close != std::string_view::npos && close > open + 1) {
    key = key.substr(open + 1, close - open - 1);
  }
  unsigned crc = 0;
  for (const char byte : key) {
    crc ^= unsigned{static_cast<unsigned char>(byte)} << 8U;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1U) ^ ((crc & 0x8000U) != 0 ? 0x1021U : 0U);
  }
  return crc % 16384;
}

std::string sha1_of(std::string_view text) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  std::string hex;
  for (const unsigned byte : digest) hex += {hex_digits[byte / 16], hex_digits[byte % 16]};
  return hex;
}

std::string without_desc(std::string script) {
  constexpr std::string_view desc = "'DESC', ";
  for (std::size_t at = 0; (at = script.find(desc, at)) != std::string::npos;) {
    script.erase(at, desc.size());
  }
  return script;
}

// These go before a script. Each may wrap the `redis` that the script sees, or the `finish` that
// its result goes through.
constexpr std::string_view plain_start = R"lua(
local function finish(value) return value end
local function with_pcall(redis, run)
  return setmetatable({pcall = run, call = function(...)
    local reply = run(...)
    if type(reply) == 'table' and reply.err then error(reply) end
    return reply
  end}, {__index = redis})
end
)lua";

constexpr std::string_view typed_numbers = R"lua(
local redis = with_pcall(redis, function(command, ...)
  local reply = redis.pcall(command, ...)
  if command == 'ZSCORE' and type(reply) == 'string' then return tonumber(reply) end
  if command == 'TIME' and reply[1] then return {tonumber(reply[1]), tonumber(reply[2])} end
  if string.find(command, '^Z.*RANGE') and type(reply) == 'table' then
    for _, word in ipairs({...}) do
      for i = 2, word == 'WITHSCORES' and #reply or 0, 2 do reply[i] = tonumber(reply[i]) end
    end
  end
  return reply
end)
local function finish(value)
  if type(value) == 'number' and value % 1 ~= 0 then return string.format('%.17g', value) end
  for i = 1, type(value) == 'table' and #value or 0 do value[i] = finish(value[i]) end
  return value
end
)lua";

// An empty SETRANGE changes nothing, but a full server refuses it as a script's first write.
constexpr std::string_view memory_checks = R"lua(
local probe = redis.pcall('SETRANGE', 'tq:imitation', '0', '')
local is_full = type(probe) == 'table' and string.find(probe.err, 'OOM')
local growing = ' APPEND COPY HINCRBY HSET HSETNX INCR INCRBY LINSERT LMOVE LPUSH LSET RPOPLPUSH' ..
                ' RPUSH SADD SET SORT ZADD ZINCRBY '
local redis = with_pcall(redis, function(command, ...)
  if is_full and string.find(growing, ' ' .. command .. ' ') then
    return {err = 'ERR Out of memory'}
  end
  return redis.pcall(command, ...)
end)
)lua";

std::string rewritten(const std::string& original, const Quirks& quirks) {
  std::string script = quirks.ignores_desc ? without_desc(original) : original;
  if (!quirks.has_typed_numbers && !quirks.checks_memory_in_scripts) return script;
  return cat(plain_start, quirks.has_typed_numbers ? typed_numbers : "",
             quirks.checks_memory_in_scripts ? memory_checks : "", "return finish((function() ",
             script, "\nend)())");
}

// Changes a reply to INFO, and leaves any other alone.
void replace_policy(std::string& reply) {
  constexpr std::string_view label = "\nmaxmemory_policy:";
  const std::size_t field = reply.find(cat(label, "allkeys-"));
  if (!reply.starts_with('$') || field == std::string::npos) return;
  const std::size_t start = field + label.size();
  reply.replace(start, reply.find('\r', start) - start, "eviction");
  const std::size_t text = reply.find('\n') + 1;
  reply = bulk(reply.substr(text, reply.size() - text - 2));
}

// Changes a reply to HELLO, and leaves any other alone.
void replace_version(std::string& reply, const std::string& version) {
  if (reply.find(bulk("server")) != reply.find('\n') + 1) return;
  const std::size_t field = reply.find(bulk("version"));
  if (field == std::string::npos) return;
  const std::size_t start = field + bulk("version").size();
  const std::size_t end = reply.find('\n', reply.find('\n', start) + 1) + 1;
  reply.replace(start, end - start, bulk(version));
}

}  // namespace

Words MessageSplitter::feed(std::string_view bytes) {
  buffer_ += bytes;
  Words messages;
  std::size_t start = 0;
  for (std::size_t end = 0; (end = buffer_.find('\n', scanned_)) != std::string::npos;) {
    const char type = buffer_[scanned_];
    const std::int64_t length = std::strtoll(&buffer_[scanned_ + 1], nullptr, 10);
    end += type == '$' && length >= 0 ? static_cast<std::size_t>(length) + 3 : 1;
    if (end > buffer_.size()) break;
    scanned_ = end;
    missing_values_ += type == '*' && length > 0 ? length - 1 : -1;
    if (missing_values_ > 0) continue;
    messages.push_back(buffer_.substr(start, end - start));
    start = end;
    missing_values_ = 1;
  }
  buffer_.erase(0, start);
  scanned_ -= start;
  return messages;
}

std::string ImitatedConnection::to_server(std::string_view bytes) {
  std::string passed;
  for (const std::string& message : requests_.feed(bytes)) {
    Words request = decode(message);
    const auto& fixed = server_->quirks.replies;
    const std::optional<std::string> refusal = refusal_of(request);
    if (refusal || fixed.contains(request[0])) {
      own_replies_.push_back(refusal ? cat("-", *refusal, "\r\n") : fixed.at(request[0]));
      request = {cat(placeholder)};
    }
    rewrite(request);
    passed += encode(request);
  }
  return passed;
}

std::string ImitatedConnection::to_client(std::string_view bytes) {
  std::string passed;
  for (std::string& reply : replies_.feed(bytes)) {
    if (reply.starts_with('-') && contains(reply, placeholder)) {
      reply = own_replies_.front();
      own_replies_.pop_front();
    }
    if (server_->quirks.checks_memory_in_scripts && reply.starts_with("-OOM")) {
      reply = "-ERR Out of memory\r\n";
    }
    if (server_->quirks.has_cache_mode) replace_policy(reply);
    if (!server_->quirks.version.empty()) replace_version(reply, server_->quirks.version);
    passed += reply;
  }
  return passed;
}

std::optional<std::string> ImitatedConnection::refusal_of(const Words& request) {
  const Quirks& quirks = server_->quirks;
  if (request.size() > quirks.most_arguments) return "ERR too many arguments in one request";
  if (is_one_of(request[0], quirks.unknown_commands)) {
    return cat("ERR unknown command '", request[0], "', with args beginning with: ");
  }
  if (quirks.is_sharded && crosses_slots(request)) {
    return "CROSSSLOT Keys in request don't hash to the same slot";
  }
  return std::nullopt;
}

bool ImitatedConnection::crosses_slots(const Words& request) {
  if (!in_transaction_) slot_.reset();
  if (is_one_of(request[0], {"MULTI", "EXEC", "DISCARD"})) in_transaction_ = request[0] == "MULTI";
  return std::ranges::any_of(keys_of(request), [this](const std::string& key) {
    if (!slot_) slot_ = slot_of(key);
    return slot_ != slot_of(key);
  });
}

void ImitatedConnection::rewrite(Words& request) {
  const Quirks& quirks = server_->quirks;
  if (!quirks.ignores_desc && !quirks.has_typed_numbers && !quirks.checks_memory_in_scripts) return;
  auto& scripts = server_->rewritten_scripts;
  const std::string name = request[0];
  if (name == "TIME" && quirks.has_typed_numbers) {
    request = {"EVAL", cat(plain_start, typed_numbers, "return redis.call('TIME')"), "0"};
  } else if (name == "SORT" && quirks.ignores_desc) {
    std::erase_if(request, [](const std::string& word) { return upper_case(word) == "DESC"; });
  } else if (name == "EVAL") {
    const std::string sha1 = sha1_of(request.at(1));
    request[1] = scripts[sha1] = rewritten(request[1], quirks);
  } else if (name == "SCRIPT" && upper_case(request.at(1)) == "LOAD") {
    // The server gets the original, so that it answers with the SHA-1 that the client expects.
    scripts[sha1_of(request.at(2))] = rewritten(request.at(2), quirks);
  } else if (name == "EVALSHA" && scripts.contains(request.at(1))) {
    request[0] = "EVAL";
    request[1] = scripts[request[1]];
  }
}

}  // namespace tq::test
