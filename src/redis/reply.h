// Replies, parsed by hiredis into one arena each, so that a thousand tasks cost a few allocations.
#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

struct redisReader;  // NOLINT(readability-identifier-naming): hiredis names it.

namespace tq::redis {

struct Value {
  enum class Kind { nil, integer, text, array, error };

  Kind kind = Kind::nil;
  std::int64_t integer = 0;
  std::string_view text;
  std::span<Value> items;

  [[nodiscard]] bool is_nil() const { return kind == Kind::nil; }
  [[nodiscard]] bool is_error() const { return kind == Kind::error; }

  // Servers differ in which numbers they send as text, so every number is read through these. They
  // throw Fault::refused if the value is none. `number` drops a fraction.
  [[nodiscard]] double real() const;
  [[nodiscard]] std::int64_t number() const;
  [[nodiscard]] std::size_t count() const { return static_cast<std::size_t>(number()); }
  [[nodiscard]] std::int64_t number_or_zero() const { return is_nil() ? 0 : number(); }

  // Throws Fault::refused if the reply has no such item.
  const Value& operator[](std::size_t index) const;
};

// A value that owns what it points to. Views into it survive a move.
struct Reply : Value {
  std::unique_ptr<std::pmr::monotonic_buffer_resource> arena;
  std::vector<Reply> parts;  // For a request of several commands, the reply to each.
};

class ReplyParser {
 public:
  ReplyParser();
  ReplyParser(const ReplyParser&) = delete;
  ReplyParser& operator=(const ReplyParser&) = delete;
  ~ReplyParser();

  void feed(std::string_view bytes);
  std::optional<Reply> next();

  // True once the bytes have turned out not to be the Redis protocol.
  [[nodiscard]] bool failed() const;

 private:
  redisReader* reader_;
  Reply partial_;
};

}  // namespace tq::redis
