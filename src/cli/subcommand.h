// What a subcommand is, and the list of them.
#pragma once

#include <memory>
#include <span>

#include "cli/grammar.h"
#include "cli/server_options.h"

namespace tq::cli {

// The other exit statuses come from an Error's fault.
enum class Exit { done = 0, no = 1, no_output = 4, no_outcome = 6 };

struct Invocation {
  const Grammar& grammar;
  Operands operands;
  const ServerOptions& server;
};

class Action {
 public:
  Action() = default;
  Action(const Action&) = delete;
  Action& operator=(const Action&) = delete;
  virtual ~Action() = default;

  virtual void declare(Grammar& /*grammar*/) {}
  virtual Exit run(const Invocation& invocation) = 0;
};

struct Subcommand {
  std::string_view name;
  std::string_view operands;
  std::string_view summary;
  std::string_view example;
  std::unique_ptr<Action> (*make)();
};

std::span<const Subcommand> subcommands();

std::unique_ptr<Action> make_push();
std::unique_ptr<Action> make_call();
std::unique_ptr<Action> make_pop();
std::unique_ptr<Action> make_watch();
std::unique_ptr<Action> make_stats();
std::unique_ptr<Action> make_peek();
std::unique_ptr<Action> make_requeue();
std::unique_ptr<Action> make_purge();
std::unique_ptr<Action> make_pause();
std::unique_ptr<Action> make_resume();
std::unique_ptr<Action> make_local();

}  // namespace tq::cli
