// Times pushes to an idle consumer, until the task can be read from its stdout.
//   tq_latency PORT DELAY_MS COMMAND...   prints each time in microseconds, less the delay
//   tq_latency PORT                       is the consumer to compare with: a bare BRPOP loop
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "os/spawn.h"
#include "os/wait.h"
#include "queue/producer.h"

namespace tq {
namespace {

void consume(redis::Client& client) {
  for (bool read = true; read;) {
    const redis::Reply reply = client.call(redis::Command("BRPOP").key("q").add(1));
    read = reply.is_nil() || os::print(cat(reply[1].text, "\n"));
  }
}

void measure(redis::Client& client, Duration delay, const char* const* command) {
  const os::Pipe pipe = os::Pipe::open();
  pid_t pid = 0;
  const std::string path = os::find_program(command[0]).value();
  os::spawn({path.c_str(), command, environ, {0, pipe.writer.get(), 2, -1}, &pid}).value();
  const queue::Queue queue("q");
  queue::PushRules rules;
  if (delay > 0s) rules.delay = delay;
  queue::Producer producer(client, queue, rules);
  for (int i = 0; i < (delay > 0s ? 100 : 2000); ++i) {
    std::this_thread::sleep_for(i == 0 ? 200ms : 2ms);  // So that the consumer is idle.
    const Time start = now();
    producer.add(cat(i), 1);
    producer.flush();
    if (!os::wait_for(pipe.reader.get(), POLLIN, now() + 10s)) {
      throw std::runtime_error("no task came");
    }
    const Duration took = now() - start - delay;
    if (os::read_available(pipe.reader) != cat(i, "\n")) {
      throw std::runtime_error("the wrong task came");
    }
    std::cout << took.count() << '\n';
  }
  kill(pid, SIGKILL);
}

}  // namespace
}  // namespace tq

int main(int argc, char** argv) {
  try {
    tq::redis::Settings settings;
    settings.url = tq::redis::parse_url(tq::cat("127.0.0.1:", argc > 1 ? argv[1] : ""));
    tq::redis::Client client(settings);
    if (argc < 4) {
      tq::consume(client);
    } else {
      tq::measure(client, std::chrono::milliseconds(std::stoi(argv[2])), argv + 3);
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
