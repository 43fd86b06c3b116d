// tq local: the private server.
#include <thread>

#include "cli/subcommand.h"
#include "redis/client.h"
#include "redis/refusal.h"

namespace tq::cli {
namespace {

class Local final : public Action {
 public:
  Exit run(const Invocation& invocation) override {
    const std::vector<std::string_view> words = invocation.operands.all();
    if (words.size() != 1 || (words[0] != "url" && words[0] != "stop")) {
      throw Error(Fault::usage, "write tq local url or tq local stop");
    }
    invocation.grammar.refuse({"--url"},
                              "names another server; tq local is only about the private one");
    const os::LocalServer server;
    if (words[0] == "stop") {
      stop(server);
    } else {
      // This starts the server, because the client that gets the URL could not.
      redis::Settings settings;
      settings.url = redis::parse_url("local");
      redis::Client(settings).call(redis::Command("PING"));
      os::print(redis::unix_url(server.address().host) + "\n");
    }
    return Exit::done;
  }

 private:
  // The socket is preferred to a signal, because the server can answer there why it will not stop.
  static void stop(const os::LocalServer& server) {
    const Time deadline = now() + 30s;
    bool was_signalled = false;
    for (bool was_asked = false; server.is_running(); std::this_thread::sleep_for(2ms)) {
      if (now() > deadline) {
        throw Error(Fault::refused, "the local server has not stopped; see server.log beside ",
                    server.address().host);
      }
      os::Fd socket = os::connect_to_path(server.address().host, 1s);
      if (!socket) {
        if (!was_asked && !was_signalled) was_signalled = server.terminate();
        continue;
      }
      if (std::exchange(was_asked, true)) {
        throw Error(Fault::refused,
                    "a tq that is still running has started the server again; stop that first");
      }
      redis::Connection connection(server.address(), std::move(socket), std::nullopt,
                                   deadline - now());
      try {
        // The server answers only if it refuses to stop.
        throw redis::refusal(connection.call(redis::Command("SHUTDOWN")).text);
      } catch (const Error& error) {
        if (!connection.has_failed()) throw;
      }
    }
  }
};

}  // namespace

std::unique_ptr<Action> make_local() { return std::make_unique<Local>(); }

}  // namespace tq::cli
