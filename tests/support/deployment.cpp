#include "support/deployment.h"

#include <algorithm>

namespace tq::test {
namespace {

void make_certificate(const Path& stem, const Words& more) {
  Words command{"openssl",
                "req",
                "-x509",
                "-newkey",
                "ec",
                "-pkeyopt",
                "ec_paramgen_curve:P-256",
                "-nodes",
                "-days",
                "2",
                "-subj",
                "/O=" + stem.filename().string(),
                "-keyout",
                stem.string() + ".key",
                "-out",
                stem.string() + ".crt"};
  command.insert(command.end(), more.begin(), more.end());
  const Result result = Process(command, {}, stem).wait();
  if (result.status != 0) throw std::runtime_error(result.err);
}

std::string port_of(const Server& server) { return cat(server.port().number()); }

}  // namespace

void await(std::string_view what, const std::function<bool()>& condition) {
  if (!eventually(condition)) throw std::runtime_error(cat("timed out waiting for ", what));
}

void await_replicas(Server& primary, int replicas) {
  await("replicas", [&] {
    const std::string info = primary.call({"INFO", "replication"});
    return occurrences(info, "state=online") == static_cast<std::size_t>(replicas) &&
           !contains(info, "offset=0,") &&
           primary.call({"WAIT", cat(replicas), "100"}) == cat(replicas);
  });
}

Certificates::Certificates() {
  make_certificate(file("ca"), {});
  issue("server", "IP:127.0.0.1,DNS:localhost");
}

void Certificates::issue(const std::string& name, const std::string& alternative_names) const {
  make_certificate(file(name), {"-CA", file("ca.crt"), "-CAkey", file("ca.key"), "-addext",
                                "subjectAltName=" + alternative_names});
}

std::string Certificates::settings(const std::string& name, bool wants_client) const {
  return cat("tls-cert-file ", file(name), ".crt\ntls-key-file ", file(name),
             ".key\ntls-ca-cert-file ", file("ca.crt"), "\ntls-auth-clients ",
             wants_client ? "yes\n" : "no\n");
}

Cluster::Cluster(bool with_replicas, const std::string& settings) {
  constexpr std::size_t primaries = 3;
  constexpr std::size_t slots = 16384;
  for (std::size_t i = 0; i < primaries * (with_replicas ? 2 : 1); ++i) {
    Server& node = nodes.emplace_back(
        cat("cluster-node-timeout ", with_replicas ? 1000 : 15000, "\nrepl-ping-replica-period 1\n",
            "cluster-replica-validity-factor 0\n", settings),
        Server::Mode::cluster);
    Words add{"CLUSTER", "ADDSLOTS"};
    for (std::size_t slot = i * slots / primaries; slot < (i + 1) * slots / primaries; ++slot) {
      add.push_back(cat(slot));
    }
    if (i < primaries) node.call(add);
    node.call({"CLUSTER", "SET-CONFIG-EPOCH", cat(i + 1)});
    for (std::size_t other = 0; other < i; ++other) {
      node.call({"CLUSTER", "MEET", "127.0.0.1", port_of(nodes[other])});
    }
  }
  for (std::size_t i = primaries; i < nodes.size(); ++i) {
    const std::string id = nodes[i - primaries].call({"CLUSTER", "MYID"});
    await("a replica", [&] { return nodes[i].call({"CLUSTER", "REPLICATE", id}) == "OK"; });
  }
  for (Server& node : nodes) {
    await("the cluster", [&] {
      return contains(node.call({"CLUSTER", "INFO"}), "cluster_state:ok") &&
             occurrences(node.call({"CLUSTER", "SLOTS"}), "127.0.0.1") == nodes.size();
    });
  }
  for (std::size_t i = primaries; i < nodes.size(); ++i) await_replicas(nodes[i - primaries], 1);
}

Server& Cluster::primary_of(const std::string& key) {
  for (Server& node : nodes) {
    if (!node.call({"TYPE", key}).starts_with("MOVED")) return node;
  }
  throw std::runtime_error("no node serves " + key);
}

void Cluster::move_slot(const std::string& key, const std::function<void()>& between) {
  Server& from = primary_of(key);
  const auto index =
      std::ranges::find_if(nodes, [&](const Server& node) { return &node == &from; }) -
      nodes.begin();
  Server& to = nodes[static_cast<std::size_t>(index + 1) % 3];
  const std::string slot = from.call({"CLUSTER", "KEYSLOT", key});
  const std::string to_id = to.call({"CLUSTER", "MYID"});
  to.call({"CLUSTER", "SETSLOT", slot, "IMPORTING", from.call({"CLUSTER", "MYID"})});
  from.call({"CLUSTER", "SETSLOT", slot, "MIGRATING", to_id});
  for (std::string next;
       between(), !(next = from.call({"CLUSTER", "GETKEYSINSLOT", slot, "1"})).empty();) {
    from.call({"MIGRATE", "127.0.0.1", port_of(to), next, "0", "5000"});
  }
  to.call({"CLUSTER", "SETSLOT", slot, "NODE", to_id});
  from.call({"CLUSTER", "SETSLOT", slot, "NODE", to_id});
  for (Server& node : nodes) {
    await("agreement", [&] {
      return &node == &to || node.call({"TYPE", key}).ends_with(port_of(to));
    });
  }
}

Monitored::Monitored(int replicas, const std::string& settings,
                     const std::string& sentinel_settings) {
  const std::string port = port_of(servers.emplace_back("repl-ping-replica-period 1\n" + settings));
  for (int i = 0; i < replicas; ++i) {
    servers.emplace_back(cat("replicaof 127.0.0.1 ", port, "\n", settings));
  }
  await_replicas(servers.front(), replicas);
  for (int i = 0; i < 3; ++i) {
    sentinels.emplace_back(cat("sentinel monitor main 127.0.0.1 ", port,
                               " 2\nsentinel down-after-milliseconds main 1000\n",
                               "sentinel failover-timeout main 3000\n", sentinel_settings),
                           Server::Mode::sentinel);
  }
  if (replicas == 0) return;
  for (Server& sentinel : sentinels) {
    await("the sentinels", [&] {
      return contains(sentinel.call({"SENTINEL", "MASTER", "main"}), "num-other-sentinels\n2") &&
             occurrences(sentinel.call({"SENTINEL", "REPLICAS", "main"}),
                         "master-link-status\nok") == servers.size() - 1;
    });
  }
}

std::string Monitored::url(std::string_view credentials) const {
  return cat("redis+sentinel://", credentials, sentinels[0].port().address(), ",",
             sentinels[1].port().address(), ",", sentinels[2].port().address(), "/main");
}

Server& Monitored::primary() {
  const std::string address =
      sentinels.front().call({"SENTINEL", "get-master-addr-by-name", "main"});
  return *std::ranges::find_if(
      servers, [&](const Server& server) { return address.ends_with("\n" + port_of(server)); });
}

}  // namespace tq::test
