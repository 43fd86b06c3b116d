// Password files and TLS settings.
#include "support/shell.h"

namespace tq::test {
namespace {

// A watch and a long push log in as `app`, with the password in the file `password`.
class PasswordFile : public Standalone {
 protected:
  PasswordFile() {
    out("redis acl setuser app on '>first' '~*' '&*' +@all; mkfifo input");
    set("LOGIN", cat("-u redis://app@", server_.port().address(), " --password-file password"));
  }

  std::unique_ptr<Process> start_watch() {
    auto watch = start("exec tq watch q -n 1 --timeout 20s $LOGIN");
    await("the consumer", [&] { return server_.info("blocked_clients") == 1; });
    return watch;
  }

  void expect_to_log_in_again(Process& watch) {
    EXPECT_NE(server_.call({"CLIENT", "KILL", "USER", "app"}), "0");
    out("tq push q a");
    const Result result = watch.wait();
    expect(result, 0);
    EXPECT_EQ(result.out, "a\n");
  }

  void rotate() { out("echo second >password; redis acl setuser app resetpass '>second'"); }
};

TEST_F(PasswordFile, WatchReadsARotatedPassword) {
  out("echo first >password");
  const auto watch = start_watch();
  rotate();
  expect_to_log_in_again(*watch);
}

TEST_F(PasswordFile, WatchWaitsForAFileThatIsUpdatedAfterTheServer) {
  out("echo first >password");
  const auto watch = start_watch();
  out("redis acl setuser app resetpass '>second'; redis client kill user app");
  comes_to_log(*watch, "trying again");
  out("echo second >password; tq push q a");
  EXPECT_EQ(watch->wait().out, "a\n");
}

TEST_F(PasswordFile, ARefusedPasswordIsNamedInAnOutageThatBeganOtherwise) {
  out("echo first >password; tq push q a; redis config set min-replicas-to-write 1");
  const auto watch = start("exec tq watch q --at-most-once $LOGIN");
  comes_to_log(*watch, "NOREPLICAS");
  out("redis acl setuser app resetpass '>second'; redis client kill user app");
  comes_to_log(*watch, "authentication failed");
}

TEST_F(PasswordFile, ARefusedLoginForAWakeUpIsNotRepeatedAtOnce) {
  out("echo first >password");
  const auto watch = start_watch();
  out(R"sh(redis acl setuser app resetpass '>second'
    redis client kill id $(redis client list | awk -F '[= ]' '/cmd=blmove/ { print $2 }'))sh");
  comes_to_log(*watch, "fewer connections");
  out("tq push q a");
  EXPECT_EQ(watch->wait().out, "a\n");
}

TEST_F(PasswordFile, ALongPushReadsARotatedPassword) {
  const auto push = start(R"sh(
    echo first >password
    { echo a; cat input; } | tq push q $LOGIN
  )sh");
  comes_to_print("redis llen q", "1\n");
  rotate();
  out("redis client kill user app; echo b >input");
  expect(push->wait(), 0);
  prints("tq pop --all q", "a\nb\n");
}

TEST_F(PasswordFile, TheLastPasswordIsKeptIfTheFileHasGone) {
  out("echo first >password");
  const auto watch = start_watch();
  out("rm password");
  expect_to_log_in_again(*watch);
}

TEST_F(PasswordFile, APipeIsReadOnlyOnce) {
  out("mkfifo password");
  const auto writer = start("echo first >password");
  expect_to_log_in_again(*start_watch());
}

// The server's certificate is issued to another name, and it wants one from the client.
class TlsSettings : public Shell {
 protected:
  TlsSettings() {
    certificates_.issue("other", "DNS:other.example");
    certificates_.issue("client", "DNS:client.example");
    server_.emplace(certificates_.settings("other", true), Server::Mode::tls);
    set("TQ_URL", "rediss://" + server_->port().address());
    set("CA", certificates_.file("ca.crt"));
    set("CERT", certificates_.file("client.crt"));
    set("KEY", certificates_.file("client.key"));
  }

 private:
  Certificates certificates_;
  std::optional<Server> server_;
};

TEST_F(TlsSettings, TlsNameIsTheNameThatIsVerified) {
  const std::string stats = "tq stats q --field waiting --cert $CERT --key $KEY";
  prints(stats + " --cacert $CA --tls-name other.example", "0\n");
  fails(stats + " --cacert $CA", 3, "--tls-name");
  fails(stats + " --cacert $CA --tls-name wrong.example", 3, "another host name");
  fails(stats + " --tls-name other.example", 3, "is not trusted");
}

TEST_F(TlsSettings, ComeFromTheEnvironment) {
  const std::string variables =
      "export TQ_CACERT=$CA TQ_CERT=$CERT TQ_KEY=$KEY TQ_TLS_NAME=other.example; ";
  prints(variables + "tq push q a; tq pop q", "a\n");
  fails(variables + "TQ_TLS_NAME=wrong.example tq pop q", 3, "another host name");
}

TEST_F(TlsSettings, ComeFromTheUrl) {
  const std::string url = R"sh(TQ_URL+="?cacert=$CA&cert=$CERT&key=$KEY&tls-name=")sh";
  prints(url + "other.example; tq push q a; tq pop q", "a\n");
  fails(url + "wrong.example; tq pop q", 3, "another host name");
}

}  // namespace
}  // namespace tq::test
