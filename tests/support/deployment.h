// Several servers that work together, and certificates for them.
#pragma once

#include <deque>

#include "support/server.h"

namespace tq::test {

// An authority, ca.crt, and certificates that it signed, each NAME.crt with NAME.key.
class Certificates {
 public:
  Certificates();

  void issue(const std::string& name, const std::string& alternative_names) const;
  [[nodiscard]] std::string file(const std::string& name) const { return folder_.path() / name; }

  // For a server that shows this certificate.
  [[nodiscard]] std::string settings(const std::string& name = "server",
                                     bool wants_client = false) const;

 private:
  Scratch folder_;
};

// Three primaries.
class Cluster {
 public:
  explicit Cluster(bool with_replicas = false, const std::string& settings = {});

  [[nodiscard]] std::string url() const { return nodes.front().url(); }
  Server& primary_of(const std::string& key);

  // Migrates the key's slot to the next primary, calling `between` after each step.
  void move_slot(const std::string& key, const std::function<void()>& between);

  std::deque<Server> nodes;
};

// A primary, its replicas and three sentinels.
class Monitored {
 public:
  explicit Monitored(int replicas, const std::string& settings = {},
                     const std::string& sentinel_settings = {});

  [[nodiscard]] std::string url(std::string_view credentials = {}) const;
  Server& primary();

  std::deque<Server> servers;
  std::deque<Server> sentinels;
};

// Throws if it does not come true.
void await(std::string_view what, const std::function<bool()>& condition);

// Until every write reaches this many replicas.
void await_replicas(Server& primary, int replicas);

}  // namespace tq::test
