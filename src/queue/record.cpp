#include "queue/record.h"

#include "base/error.h"

namespace tq::queue {

Record parse_record(std::string_view stored) {
  const auto require = [](bool valid) {
    if (!valid) {
      throw Error(Fault::refused, "a stored record is damaged, or was written by a newer tq");
    }
  };
  const auto word = [&] {
    require(contains(stored, " ") && !stored.starts_with(' '));
    return take_until(stored, ' ');
  };
  const auto number = [&] {
    const auto value = parse_decimal(word());
    require(value && *value < std::uint64_t{1} << 53U);
    return *value;
  };
  require(word() == "1");
  Record record;
  record.time = WallTime(Duration(number()));
  word();  // The id, which only keeps identical tasks apart and in order.
  record.history = {number(), number()};
  record.consumer = word();
  const std::uint64_t reason_length = number();
  require(reason_length <= stored.size());
  record.reason = stored.substr(0, static_cast<std::size_t>(reason_length));
  record.task = stored.substr(record.reason.size());
  return record;
}

}  // namespace tq::queue
