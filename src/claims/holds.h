// The table of this consumer's holds. A hold is the server's copy of the tasks of one claim. Its
// key is never used for another claim, so a settlement can be repeated safely, and putting back a
// hold that was never made does no harm. The table itself talks to no server.
//
//   asked -> claimed -> running -> ended -> (removed, once the server has confirmed the end)
//     |         |                    ^
//     +---------+--------------------+  put back: the reply was lost, or the tasks are not wanted
#pragma once

#include <list>

#include "claims/source.h"
#include "redis/connection.h"

namespace tq::claims {

struct Hold {
  enum class Stage {
    asked,    // A claim is on its way. It will make the hold for at most one of its queues.
    claimed,  // The server has made the hold. Its tasks are here, or are being read.
    running,  // The sink has the tasks.
    ended,    // The server has yet to confirm the settlement.
  };

  // The hold's key depends on its queue.
  struct Place {
    const Queue* queue;
    std::string key;
    // This was the queue's count of recovered holds when the hold was asked for or last renewed.
    std::uint64_t recovered_count = 0;
  };

  Stage stage = Stage::asked;
  std::vector<Place> places;  // One for each queue of the claim while asked, and afterwards one.
  std::uint64_t claim = 0;    // The number of its claim.
  std::size_t size = 0;       // The tasks that were asked for, and then those that were claimed.
  const Queue* likely = nullptr;  // The queue that is expected to give the tasks.
  std::uint64_t order = 0;        // Holds that the server made later have higher numbers.
  std::shared_ptr<Batch> batch{};
  redis::RequestPtr request{};  // It reads the tasks, restores them or settles them.

  std::size_t handled = 0;
  std::vector<Failure> failures{};
  bool may_be_settled = false;   // The reply to a settlement was lost.
  bool needs_restoring = false;  // The server has lost its data, so the hold must be made again.
  bool is_revoked = false;       // The loop has been told to stop its tasks.

  [[nodiscard]] const Queue* queue() const { return places.front().queue; }
  [[nodiscard]] const std::string& key() const { return places.front().key; }
  [[nodiscard]] bool is_unstarted() const {
    return stage == Stage::asked || stage == Stage::claimed;
  }
  [[nodiscard]] bool has_tasks_here() const { return batch && !batch->tasks.empty(); }
  [[nodiscard]] bool is_all_done() const {
    return handled > 0 && handled == size && failures.empty();
  }
};

class HoldTable {
 public:
  using Holds = std::list<Hold>;

  Hold& add_asked(std::uint64_t claim, std::vector<Hold::Place> places, std::size_t size);

  // These return null if there is none.
  Hold* find_asked(std::uint64_t claim);
  Hold* find(std::string_view key);
  Hold* find_all_done(const Group& queues);  // The hold that it finds has no request on its way.

  // The server has made the hold at this one of its places.
  static void note_claimed(Hold& hold, std::size_t place, std::size_t size, std::uint64_t order);

  // The claimed hold that the server made first, or null.
  Hold* next_claimed();

  // Ends a running hold. If tasks go back, so do those claimed after them, to keep the order.
  void end(Settlement settlement);

  // Ends an unstarted hold with nothing handled. An asked one is put back at each of its places.
  void put_back(Hold& hold);
  void put_back_unstarted();
  void add_put_back(Hold::Place place);

  // The ended holds with no request on its way. The latest comes first, so that after they are
  // put back in this order, the earliest task is at the head.
  std::vector<Hold*> unsettled();

  void remove(const Hold& hold);

  [[nodiscard]] Holds& all() { return holds_; }
  [[nodiscard]] const Holds& all() const { return holds_; }

 private:
  Holds holds_;
};

}  // namespace tq::claims
