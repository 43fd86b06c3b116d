// One running command: starts it, passes its output on, stops it in stages, and says how it ended.
// A command that tq has stopped has ended only when its whole process group has.
#pragma once

#include <list>

#include "base/framing.h"
#include "jobs/blame.h"
#include "jobs/output_path.h"
#include "jobs/program.h"
#include "os/children.h"
#include "output/background_output.h"
#include "output/replies.h"
#include "output/sink.h"

namespace tq::jobs {

struct JobRules {
  Program program;
  std::size_t jobs = 1;
  std::optional<Duration> task_timeout{};
  std::optional<Duration> grace_after_timeout{};  // Replaces the usual time until SIGKILL.
  bool is_persistent = false;
  Format format{};        // How a persistent command gets its tasks.
  std::size_t batch = 1;  // How many it gets at once.
  bool groups_output = false;
  bool tags_output = false;
  bool shows_progress = false;
  bool replies = false;  // The output of a called task goes to its caller.
  std::optional<OutputPath> output{};
};

// What all the jobs of a consumer share.
struct JobContext {
  JobContext(JobRules job_rules, redis::Client& client, output::Console& job_console,
             output::SinkEvents& sink_events);

  // Sets events.is_reader_gone if nobody reads stdout any more, and returns it.
  bool check_reader();

  // Sets events.error if the commands write straight to a file on a full disk, and returns whether
  // they do. A failure is then probably not the task's fault.
  bool check_disk();

  // Deals with a start that failed with the current errno, perhaps in opening its output file.
  void note_failed_start(std::string_view unopened_file = {});

  const JobRules rules;
  output::Console& console;
  output::SinkEvents& events;
  os::Children children;
  const bool relays_stdout;
  const bool has_reader = os::is_pipe_or_socket(STDOUT_FILENO);
  const bool has_terminal = isatty(STDOUT_FILENO) == 1;
  output::BackgroundOutput background{console};
  output::Replies replies;  // Every result goes through this.
  bool is_winding_down = false;
  std::optional<std::string> shortage;  // Why the system could not start one more process.
};

class Process {
 public:
  Process(JobContext& context, std::size_t slot) : context_(context), slot_(slot) {}

  // What a command that runs once for each task is started for.
  struct Purpose {
    std::string_view task;
    bool keeps_stdout;             // Its stdout is not passed on, and take_stdout returns it.
    std::shared_ptr<os::Fd> file;  // If this is set, its output goes there.
    std::string_view file_name;
  };

  // `launch` needs no stdout or stderr. Returns false, with errno set, if it cannot be started.
  bool start(os::Launch launch, const Purpose& purpose = {});

  calls::Outputs take_stdout() { return std::exchange(kept_stdout_, {}); }

  [[nodiscard]] bool is_running() const { return stage_ != Stage::down; }
  [[nodiscard]] StopReason stop_reason() const { return stop_reason_; }
  [[nodiscard]] std::size_t slot() const { return slot_ + 1; }  // As users count it.
  [[nodiscard]] std::string slot_variable() const { return cat("TQ_SLOT=", slot()); }

  // Sends SIGTERM now, and SIGKILL if that is not enough.
  void stop(StopReason reason);

  // Stops the command for this reason at that time. Time during which tq is paused does not count.
  void set_deadline(Time deadline, StopReason reason = StopReason::timed_out);

  void wait_on(os::Wait& wait) const;

  // Returns how the command ended, once it has and its output has been written.
  std::optional<CommandEnd> advance(const os::Wait& wait);

  // Reads what the command has written so far. It has been passed on when is_output_written.
  void drain_output();
  [[nodiscard]] bool is_output_written() const;
  [[nodiscard]] bool is_output_lost() const;
  void forget_stderr() { relays_.back().take_tail(); }

  // Leaves the output's pipes to whatever the commands have started in the background. Call this
  // only while no command is running.
  void leave_output() { context_.background.adopt(relays_); }

 private:
  enum class Stage {
    down,
    running,
    terminated,  // Its group has had SIGTERM, and has until kill_at_ to end.
    killed,      // Its group has had SIGKILL, and has until give_up_at_ to end.
    given_up,    // Members of its group that even SIGKILL did not end are left behind.
    flushing,    // It has ended, and its output has until flush_until_ to be written.
  };

  void open_relays(const Purpose& purpose);
  void check_file();
  void finish_relays();
  void terminate_group(Duration time_until_kill);
  void offer_terminal();
  void check_clocks();
  [[nodiscard]] bool has_ended();
  void for_each_relay(const std::function<void(output::Relay&)>& action);

  JobContext& context_;
  std::size_t slot_;
  // The last one is for stderr. Unless each task has its own, they outlive each command, so that
  // what it leaves in the background can still write.
  std::list<output::Relay> relays_;
  bool has_relays_for_task_ = false;
  bool keeps_stdout_ = false;
  calls::Outputs kept_stdout_;
  std::string file_name_;
  Stage stage_ = Stage::down;
  StopReason stop_reason_ = StopReason::none;
  bool has_lost_output_ = false;
  Time deadline_ = never;
  StopReason deadline_reason_ = StopReason::none;
  Time checked_at_;
  Time kill_at_;
  Time give_up_at_;
  Time flush_until_;
  Time judge_at_{};
  Time stdout_open_until_ = never;
};

}  // namespace tq::jobs
