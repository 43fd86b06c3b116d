// The planner's requests as commands for the server, and the server's replies as the planner's
// events.
#pragma once

#include "claims/events.h"
#include "claims/health.h"
#include "redis/client.h"

namespace tq::claims {

// A request on its way. It may have taken several commands.
struct SentRequest {
  Request request;
  std::vector<redis::RequestPtr> commands;

  [[nodiscard]] bool is_done() const {
    return std::ranges::all_of(commands,
                               [](const redis::RequestPtr& each) { return each->is_done; });
  }
};

SentRequest send_request(redis::Client& client, const State& state, Request request);

// Applies what the call has brought, and tells `health` how its queues fared.
void receive_reply(SentRequest call, State& state, Health& health);

}  // namespace tq::claims
