#include "simulation/store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <regex>

#include "os/socket.h"
#include "redis/command.h"
#include "simulation/scheduler.h"
#include "simulation/snapshot.h"

namespace tq::simulation {
namespace {

constexpr std::string_view last_channel = "end-of-step";

std::atomic<std::int64_t>* map_clock(const test::Path& path) {
  test::write_file(path, std::string(sizeof(std::int64_t), '\0'));
  const os::Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  void* mapped =
      mmap(nullptr, sizeof(std::int64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped == MAP_FAILED) throw std::runtime_error("cannot map the server's clock");
  auto* clock = static_cast<std::atomic<std::int64_t>*>(mapped);
  *clock = dawn.time_since_epoch().count();
  return clock;
}

}  // namespace

void Store::Channel::write(const std::vector<Words>& commands) const {
  std::string bytes;
  for (const Words& words : commands) {
    redis::Command command(words.front());
    for (const std::string& word : std::span(words).subspan(1)) command.add(word);
    bytes += command.wire();
  }
  if (::write(socket.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    throw std::runtime_error("cannot write to the server");
  }
}

redis::Reply Store::Channel::read() {
  while (true) {
    if (auto reply = parser.next()) return std::move(*reply);
    std::array<char, 16384> buffer;
    const ssize_t size = ::read(socket.get(), buffer.data(), buffer.size());
    if (size <= 0) throw std::runtime_error("the server has gone");
    parser.feed({buffer.data(), static_cast<std::size_t>(size)});
  }
}

// Keys need not be kept from expiring in the background: the clock stands still between two steps,
// and a key that has expired looks the same whether or not it has been removed.
Store::Store()
    : clock_(map_clock(folder_.path() / "clock")),
      server_("hz 1\nslowlog-log-slower-than -1", test::Server::Mode::plain,
              {"LD_PRELOAD=" TQ_CLOCK_LIBRARY,
               cat("TQ_TEST_CLOCK=", folder_.path().string(), "/clock")}) {
  for (Channel* channel : {&commands_, &messages_}) {
    channel->socket = os::connect_to({server_.socket()}, test::patience);
    fcntl(channel->socket.get(), F_SETFL, 0);
  }
  messages_.write({{"PSUBSCRIBE", "*"}});
  messages_.read();
}

Store::~Store() { munmap(clock_, sizeof *clock_); }

void Store::reset(std::vector<Rewrite> rewrites) {
  set_time(dawn);
  call({"CONFIG", "SET", "maxmemory", "0"});
  call({"FLUSHALL"});
  call({"SCRIPT", "FLUSH"});
  snapshot_sha_ = call({"SCRIPT", "LOAD", cat(Snapshot::script)}).text;
  rewrites_ = std::move(rewrites);
  rewritten_.clear();
}

redis::Reply Store::call(const Words& command) {
  commands_.write({command});
  return commands_.read();
}

bool Store::has_rewritten(const std::string& pattern) const {
  return std::ranges::find(matched_patterns_, pattern) != matched_patterns_.end();
}

void Store::use_rewritten_script(Words& command) {
  if (command[0] == "EVAL" && !rewritten_.contains(command[1])) {
    std::string source = command[1];
    for (const auto& [pattern, replacement] : rewrites_) {
      const std::regex expression(pattern);
      if (!std::regex_search(source, expression)) continue;
      source = std::regex_replace(source, expression, replacement);
      if (!has_rewritten(pattern)) matched_patterns_.push_back(pattern);
    }
    const redis::Reply loaded = call({"SCRIPT", "LOAD", source});
    if (loaded.is_error()) throw std::runtime_error(cat(loaded.text));
    rewritten_[cat(call({"SCRIPT", "LOAD", command[1]}).text)] = loaded.text;
    rewritten_[command[1]] = loaded.text;
  }
  command[0] = "EVALSHA";
  // A script whose source has not arrived yet gets NOSCRIPT.
  if (const auto found = rewritten_.find(command[1]); found != rewritten_.end()) {
    command[1] = found->second;
  }
}

Store::Outcome Store::call_and_read(Words command, const Words& queues) {
  if (command[0].starts_with("EVAL")) use_rewritten_script(command);
  Words snapshot{"EVALSHA", snapshot_sha_, "0"};
  snapshot.insert(snapshot.end(), queues.begin(), queues.end());
  commands_.write({std::move(command), std::move(snapshot), {"PUBLISH", cat(last_channel), ""}});
  Outcome outcome{commands_.read(), commands_.read()};
  commands_.read();
  if (outcome.contents.is_error()) throw std::runtime_error(cat(outcome.contents.text));
  for (auto message = messages_.read(); message[2].text != last_channel;
       message = messages_.read()) {
    outcome.published.push_back({cat(message[2].text), cat(message[3].text)});
  }
  return outcome;
}

}  // namespace tq::simulation
