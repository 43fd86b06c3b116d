#include "support/server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "redis/connection.h"

namespace tq::test {
namespace {

os::Fd reserve(std::uint16_t& port) {
  os::Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (fd.get() < 0) return {};
  if (bind(fd.get(), generic, size) != 0 || getsockname(fd.get(), generic, &size) != 0) return {};
  port = ntohs(address.sin_port);
  const int on = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return fd;
}

std::string flatten(const redis::Value& reply) {
  Words lines;
  for (std::vector<const redis::Value*> left{&reply}; !left.empty();) {
    const redis::Value& value = *left.back();
    left.pop_back();
    for (auto item = value.items.rbegin(); item != value.items.rend(); ++item) {
      left.push_back(&*item);
    }
    if (value.kind == redis::Value::Kind::array) continue;
    lines.push_back(value.kind == redis::Value::Kind::integer ? cat(value.integer)
                                                              : cat(value.text));
  }
  std::string text;
  for (const std::string& line : lines) text += cat(&line == lines.data() ? "" : "\n", line);
  return text;
}

}  // namespace

Port::Port(bool with_bus) {
  for (int tries = 0; tries < 1000; ++tries) {
    number_ = 0;
    socket_ = reserve(number_);
    auto above = static_cast<std::uint16_t>(number_ + 10000);
    if (with_bus && above > number_) bus_ = reserve(above);
    if (socket_ && (bus_ || !with_bus)) return;
  }
  throw std::runtime_error("no free port");
}

Server::Server(const std::string& settings, Mode mode, Words environment)
    : port_(mode == Mode::cluster), mode_(mode), environment_(std::move(environment)) {
  std::string common = cat(mode == Mode::tls ? "port 0\ntls-port " : "port ", port_.number(),
                           "\nbind 127.0.0.1\nunixsocket ", socket().string(), "\ndir ",
                           folder_.path().string(), "\n");
  if (mode != Mode::sentinel) common += "save \"\"\nrepl-diskless-sync-delay 0\n";
  if (mode == Mode::cluster) common += "cluster-enabled yes\n";
  write_file(folder_.path() / "conf", common + settings + "\n");
  start();
}

void Server::start() {
  const std::string_view chosen = os::environment("TQ_TEST_SERVER");
  Words command{cat(chosen.empty() ? "redis-server" : chosen), folder_.path() / "conf"};
  if (mode_ == Mode::sentinel) command.emplace_back("--sentinel");
  process_ = std::make_unique<Process>(command, environment_, folder_.path() / "log");
  eventually([&] { return !process_->is_running() || os::connect_to_path(socket(), 1s); });
  if (!process_->is_running()) {
    throw std::runtime_error("the server did not start: " + process_->out() + process_->err());
  }
}

std::string Server::call(const Words& command) const {
  const os::Address address{socket()};
  redis::Connection connection(address, os::connect_to(address, patience), std::nullopt, patience);
  redis::Command request(command.front());
  for (std::size_t i = 1; i < command.size(); ++i) request.add(command[i]);
  const redis::Reply reply = connection.call(request);
  if (!reply.text.starts_with("NOAUTH")) return flatten(reply);
  connection.call(redis::Command("AUTH").add(password));
  return flatten(connection.call(request));
}

std::uint64_t Server::info(std::string_view field) const {
  const std::string text = call({"INFO", "all"});
  const std::size_t at = text.find(cat("\n", field));
  return at == std::string::npos ? 0 : std::stoull(text.substr(at + field.size() + 2));
}

}  // namespace tq::test
