#include "support/name_service.h"

#include <sys/stat.h>

#include "os/fd.h"

namespace tq::test {

NameService::NameService() {
  write_file(folder_.path() / "hosts", cat("127.0.0.1 ", host, "\n"));
  write_file(folder_.path() / "nsswitch.conf", "hosts: files\n");
  write_file(folder_.path() / "enter", R"sh(
    set -e
    mount --bind "${0%/*}/nsswitch.conf" /etc/nsswitch.conf
    mount --bind "${0%/*}/$1" /etc/hosts
    shift
    exec "$@"
  )sh");
  // Nothing ever writes to this, so a lookup that opens it as /etc/hosts waits for ever.
  mkfifo((folder_.path() / "fifo").c_str(), S_IRUSR);
}

bool NameService::is_available() const { return run(prefix() + "true").status == 0; }

void NameService::hang(const Process& process) const {
  const Result result =
      run(cat("nsenter --user --mount --preserve-credentials --target ", process.pid(),
              " mount --bind ", folder_.path().string(), "/fifo /etc/hosts"));
  if (result.status != 0) throw std::runtime_error(result.err);
}

std::string NameService::prefix_for(std::string_view hosts) const {
  return cat("unshare --user --map-root-user --mount sh ", folder_.path().string(), "/enter ",
             hosts, " ");
}

Result NameService::run(const std::string& script) const {
  return Process({"sh", "-c", script}, {cat("PATH=", os::environment("PATH"))},
                 folder_.path() / "log")
      .wait();
}

}  // namespace tq::test
