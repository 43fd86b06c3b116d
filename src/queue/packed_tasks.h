// Many tasks as two arguments of a script, which reads them with unpack_tasks. One long argument
// costs the server less than many short ones. The last task stands alone, so it can have any size.
#pragma once

#include <arpa/inet.h>

#include "redis/command.h"

namespace tq::queue {

// `task_at` gives each of the `count` tasks. There must be at least one. Each but the last follows
// its length, which is four bytes with the highest first.
void add_packed_tasks(redis::Command& call, std::size_t count, const auto& task_at) {
  std::string packed;
  for (std::size_t i = 0; i + 1 < count; ++i) {
    const auto task = task_at(i);
    const std::uint32_t length = htonl(static_cast<std::uint32_t>(task.size()));
    packed.append(reinterpret_cast<const char*>(&length), sizeof length).append(task);
  }
  call.add(packed, task_at(count - 1));
}

}  // namespace tq::queue
