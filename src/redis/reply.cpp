#include "redis/reply.h"

#include <hiredis/read.h>

#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"

namespace tq::redis {
namespace {

constexpr std::size_t longest_array = std::size_t{1} << 24U;

[[noreturn]] void refuse_as_unexpected() {
  throw Error(Fault::refused,
              "the server sent an unexpected reply; is it Redis or Valkey, and is "
              "tq the only program that writes its tq: keys?");
}

Reply& reply_of(const redisReadTask* task) { return *static_cast<Reply*>(task->privdata); }

Value& place(const redisReadTask* task, Value::Kind kind) {
  Value& value =
      task->parent == nullptr
          ? reply_of(task)
          : static_cast<Value*>(task->parent->obj)->items[static_cast<std::size_t>(task->idx)];
  value.kind = kind;
  return value;
}

template <typename T>
T* allocate(const redisReadTask* task, std::size_t count) {
  auto& arena = reply_of(task).arena;
  if (!arena) arena = std::make_unique<std::pmr::monotonic_buffer_resource>(512);
  return static_cast<T*>(arena->allocate(std::max<std::size_t>(count, 1) * sizeof(T), alignof(T)));
}

redisReplyObjectFunctions make_builders() {
  redisReplyObjectFunctions builders{};
  builders.createString = [](const redisReadTask* task, char* text, std::size_t size) -> void* {
    Value& value =
        place(task, task->type == REDIS_REPLY_ERROR ? Value::Kind::error : Value::Kind::text);
    value.text = {static_cast<char*>(std::memcpy(allocate<char>(task, size), text, size)), size};
    return &value;
  };
  // The count is an int in hiredis 0.14 and a size_t in 1.x.
  builders.createArray = [](const redisReadTask* task, auto count) -> void* {
    const auto size = static_cast<std::size_t>(count);
    if (size > longest_array) return nullptr;
    Value& value = place(task, Value::Kind::array);
    value.items = {allocate<Value>(task, size), size};
    std::uninitialized_default_construct(value.items.begin(), value.items.end());
    return &value;
  };
  builders.createInteger = [](const redisReadTask* task, long long integer) -> void* {
    Value& value = place(task, Value::Kind::integer);
    value.integer = integer;
    return &value;
  };
  builders.createNil = [](const redisReadTask* task) -> void* {
    return &place(task, Value::Kind::nil);
  };
  builders.freeObject = [](void* /*in_the_arena*/) {};
  return builders;
}

redisReader* make_reader() {
  static redisReplyObjectFunctions builders = make_builders();
  redisReader* reader = redisReaderCreateWithFunctions(&builders);
  if (reader == nullptr) throw std::bad_alloc();
  return reader;
}

}  // namespace

double Value::real() const {
  if (kind == Kind::integer) return static_cast<double>(integer);
  // std::from_chars would need the maths library, and loading that is a tenth of the time of one
  // push.
  const std::string digits(text);
  char* end = nullptr;
  const double value = std::strtod(digits.c_str(), &end);
  const bool is_number =
      kind == Kind::text && !digits.empty() && *end == '\0' && std::abs(value) < 0x1p62;
  if (!is_number) refuse_as_unexpected();
  return value;
}

std::int64_t Value::number() const {
  return kind == Kind::integer ? integer : static_cast<std::int64_t>(real());
}

const Value& Value::operator[](std::size_t index) const {
  if (index >= items.size()) refuse_as_unexpected();
  return items[index];
}

ReplyParser::ReplyParser() : reader_(make_reader()) {
  reader_->privdata = &partial_;
  reader_->maxbuf = std::size_t{64} << 10U;
}

ReplyParser::~ReplyParser() { redisReaderFree(reader_); }

void ReplyParser::feed(std::string_view bytes) {
  redisReaderFeed(reader_, bytes.data(), bytes.size());
}

std::optional<Reply> ReplyParser::next() {
  void* finished = nullptr;
  if (redisReaderGetReply(reader_, &finished) != REDIS_OK || finished == nullptr) {
    return std::nullopt;
  }
  return std::exchange(partial_, {});
}

bool ReplyParser::failed() const { return reader_->err != 0; }

}  // namespace tq::redis
