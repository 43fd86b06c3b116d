#include "support/shell.h"

#include <array>
#include <set>

namespace tq::test {
namespace {

constexpr std::string_view prelude = R"sh(set -o pipefail
cd "$HOME"
redis() { redis-cli $REDIS_CLI "$@"; }
counts() { tq stats --json -- "$1" | grep -oE ':[0-9]+' | sed -n 1,4p | tr -d : | xargs; }
)sh";

bool imitates_dragonfly() { return os::environment("TQ_TEST_IMITATE") == "dragonfly"; }

std::string name_of(const testing::TestParamInfo<Topology>& topology) {
  return std::array{"Standalone", "Tls", "Cluster"}.at(static_cast<std::size_t>(topology.param));
}

}  // namespace

Shell::Shell() {
  set("HOME", scratch_.path());
  set("PATH", cat(TQ_BINARY_DIR, ":", os::environment("PATH")));
  set("SOURCE", TQ_SOURCE_DIR);
  set("TQ_URL", nowhere_.address());
  set("REDIS_CLI", cat("-p ", nowhere_.number()));
  for (const char* variable : {"ASAN_OPTIONS", "UBSAN_OPTIONS"}) {
    set(variable, cat("exitcode=99:quarantine_size_mb=0:log_path=", path("sanitizer").string()));
  }
}

void Shell::TearDown() {
  for (const auto& entry : std::filesystem::directory_iterator(scratch_.path())) {
    const std::string report =
        entry.path().filename().string().starts_with("sanitizer") ? read_file(entry) : "";
    EXPECT_FALSE(contains(report, "ERROR") || contains(report, "runtime error")) << report;
  }
}

void Shell::use(const Server& server) {
  set("TQ_URL", server.url());
  set("REDIS_CLI", cat("-c -p ", server.port().number()));
  if (!imitates_dragonfly()) return;
  imitations_.emplace_back(server.port()).imitate(dragonfly());
  set("TQ_URL", imitations_.back().url());
}

std::unique_ptr<Process> Shell::start(const std::string& script) {
  Words environment;
  for (const auto& [name, value] : variables_) environment.push_back(cat(name, "=", value));
  return std::make_unique<Process>(Words{"bash", "-c", cat(prelude, script)}, environment,
                                   path(cat(".log", ++started_)));
}

std::string Shell::out(const std::string& script) {
  const Result result = sh("set -e; " + script);
  EXPECT_EQ(result.status, 0) << script << "\n" << result.err;
  return result.out;
}

void Shell::prints(const std::string& script, const std::string& expected) {
  const std::string actual = out(script);
  EXPECT_TRUE(actual == expected) << script << "\nprinted:\n"
                                  << actual.substr(0, 1000) << "\nnot:\n"
                                  << expected.substr(0, 1000);
}

void Shell::comes_to_print(const std::string& script, const std::string& expected) {
  if (!eventually([&] { return sh(script).out == expected; })) prints(script, expected);
}

void Shell::fails(const std::string& script, int status, std::string_view message) {
  SCOPED_TRACE(script);
  expect(sh(script), status, message);
}

void Shell::expect(const Result& result, int status, std::string_view message) {
  EXPECT_EQ(result.status, status) << result.err;
  EXPECT_TRUE(contains(result.err, message)) << "no \"" << message << "\" in: " << result.err;
}

void Shell::comes_to_log(const Process& process, std::string_view message) {
  EXPECT_TRUE(eventually([&] { return contains(process.err(), message); }))
      << "no \"" << message << "\" in: " << process.err();
}

pid_t Shell::pid_in(const std::string& name) {
  await(name, [&] { return file(name).ends_with('\n'); });
  return std::stoi(file(name));
}

Anywhere::Anywhere() {
  if (GetParam() == Topology::cluster) {
    servers_ = &cluster_.emplace().nodes;
    use(servers_->front());
  } else if (GetParam() == Topology::tls) {
    const Server& server =
        single_.emplace_back(certificates_.emplace().settings(), Server::Mode::tls);
    set("TQ_URL", "rediss://" + server.port().address());
    set("SSL_CERT_FILE", certificates_->file("ca.crt"));
    set("REDIS_CLI", "-s " + server.socket().string());
  } else {
    use(single_.emplace_back());
  }
}

std::string Anywhere::keys() {
  std::set<std::string> all;
  for (Server& server : *servers_) {
    for (const std::string& key : lines_of(server.call({"KEYS", "*"}))) {
      const bool may_linger = key.starts_with("tq:counters:") || key.starts_with("tq:arrivals:");
      if (!may_linger || server.call({"TTL", key}) == "-1") all.insert(key);
    }
  }
  std::string text;
  for (const std::string& key : all) text += key + "\n";
  return text;
}

void Anywhere::on_every_node(const Words& command) {
  for (Server& server : *servers_) EXPECT_EQ(server.call(command), "OK");
}

void Anywhere::fill_servers() {
  if (!imitates_dragonfly()) on_every_node({"CONFIG", "SET", "maxmemory", "1"});
}

void Anywhere::await_blocked(std::uint64_t clients) {
  await("blocked clients", [&] {
    std::uint64_t blocked = 0;
    for (Server& server : *servers_) blocked += server.info("blocked_clients");
    return blocked >= clients;
  });
}

INSTANTIATE_TEST_SUITE_P(, Anywhere,
                         testing::Values(Topology::standalone, Topology::tls, Topology::cluster),
                         name_of);

}  // namespace tq::test
