// What ships beside the binary: the manual, completions and packages.
#include "cli/command_line.h"
#include "support/shell.h"

namespace tq::test {
namespace {

class Manual : public Standalone {
 protected:
  Manual() {
    out(R"(seq -f 'user%.0f@example.com' 3 >subscribers.txt; printf '#!/bin/sh\necho "$1" >>sent' >send-mail; chmod +x send-mail)");
  }

  // Runs the page's fenced blocks of one language, as one script.
  std::string run_blocks(const std::string& page, const std::string& language = "sh",
                         const std::string& filter = "") {
    return out(cat("sed -n '/^```", language, "$/,/^```$/{//!p}' $SOURCE/", page, filter,
                   " >blocks; test -s blocks; bash -e blocks"));
  }

  // Runs the recipes whose heading meets this condition of awk.
  std::string run_recipes(const std::string& condition) {
    return out(cat("awk '/^## / { is_chosen = ", condition,
                   " } is_chosen' $SOURCE/docs/recipes.md | sed -n '/^```sh$/,/^```$/{//!p}' "
                   ">blocks; test -s blocks; bash -e blocks"));
  }

  void write_program(const std::string& name, const std::string& script) {
    write_file(path(name), "#!/bin/sh\n" + script);
    out("chmod +x " + name);
  }
};

TEST_F(Manual, TheReadmeWorksAsTyped) {
  const std::string printed = run_blocks("README.md");
  for (const char* part :
       {"mailing new@example.com\nmailing user1@", "a task has failed", "\tmissing.txt\n"}) {
    EXPECT_TRUE(contains(printed, part)) << printed;
  }
  prints("counts files; ls out; wc -l <run.jsonl", "1 0 0 0\na list.sorted\n1\n");
  EXPECT_EQ(file("reports.txt"), "report on sales\nreport on stock\n");
  EXPECT_EQ(run_blocks("README.md", "crontab", R"( | sed -nE 's/^(\S+ +){5}//p')"),
            "sales\nstock\n");
}

TEST_F(Manual, TheManPageIsCleanAndItsExamplesWork) {
  prints("mandoc -Tlint -Wwarning $SOURCE/man/tq.1", "");
  out(R"(sed -n '/^.Sh EXAMPLES/,/^.Sh SEE/{/^.Bd/,/^.Ed/{/^\./!p}}' $SOURCE/man/tq.1 |
         sed "s/\\\\-/-/g; s/\\\\e/\\\\/; s/\\\\(aq/'/g" | tee examples | bash -e)");
  prints("wc -l <sent; grep -c ^tq examples", "4\n9\n");
  out("cmp sorted.txt subscribers.txt");
}

TEST_F(Manual, TheManPageIsShortBeforeItsExceptions) {
  const std::string words =
      out("mandoc -Tascii $SOURCE/man/tq.1 | sed 's/.\\x08//g' | sed '/^EXCEPTIONS/,$d' | wc -w");
  EXPECT_LE(std::stoi(words), 4700);
}

TEST_F(Manual, TheRecipesWork) {
  const std::string printed = run_recipes("!/sweep|commits|crawler/");
  for (const char* part :
       {"Dear Ada Lovelace <ada@example.com>\n", "Dear Hopper, Grace <grace@example.com>, 007\n",
        "mailing user3@", "sending to grace@example.com\n", "shard 19 passed\nshard 20 passed\n",
        "200 OK\nContent-Type: text/plain\n\nHello, Ada\n"}) {
    EXPECT_TRUE(contains(printed, part)) << part << " is not in " << printed;
  }
  prints("ls out; counts addresses", "March list.sorted\nMarch list.txt.gz\n3 0 0 0\n");
  EXPECT_TRUE(printed.ends_with("confirmations\nnew@example.com\n"));
  EXPECT_EQ(file("sent"), "ada@example.com\n");
  EXPECT_EQ(run_blocks("docs/recipes.md", "crontab",
                       R"( | sed -nE 's/^(\S+ +){5}//p' | sed '1i trap "tq local stop" EXIT')"),
            "sales\nstock\n");
}

// These recipes start the private server, which must not outlive a test that fails.
class LocalRecipe : public Manual {
 protected:
  void TearDown() override { sh("tq local stop"); }
};

TEST_F(LocalRecipe, ASweepMovesToASharedServer) {
  set("SHARED_URL", server_.url());
  write_program("train", R"(echo "$* on GPU $CUDA_VISIBLE_DEVICES")");
  const std::string printed = run_recipes("/sweep/");
  EXPECT_EQ(lines_of(printed).size(), 6U) << printed;
  EXPECT_TRUE(printed.ends_with("--model large --seed 3  # >> logs/large-3.log\n")) << printed;
  prints("cat logs/* | grep -c 'on GPU [01]$'; cut -d ' ' -f 1-4 logs/large-2.log",
         "6\n--model large --seed 2\n");
  prints("counts sweep; tq stats --local sweep --field waiting", "0 0 0 0\n0\n");
}

TEST_F(LocalRecipe, ABurstOfCommitsIsBuiltOnce) {
  if (sh("command -v git").status != 0) GTEST_SKIP() << "git is not installed";
  out("git config --global user.name Ada; git config --global user.email ada@example.com");
  EXPECT_EQ(run_recipes("/commits/"), "building three\n");
  prints("export TQ_URL=local; counts builds", "0 0 0 0\n");
}

TEST_F(Manual, TheCrawlerFetchesEachPageOnce) {
  write_program("fetch-page", R"(echo "$1" >>fetched; printf 'https://example.com/%s\n' '' a b c)");
  run_recipes("/crawler/");
  prints("sort fetched | cut -d / -f 4; counts pages", "\na\nb\nc\n0 0 0 0\n");
}

TEST_F(Manual, TheRunbookWorks) {
  Server other;
  set("OLD_URL", server_.url());
  set("NEW_URL", other.url());
  write_file(path("api.py"), R"py(
import http.server
answers = [(429, "0"), (503, "Fri, 31 Dec 1999 23:59:59 GMT"), (200, "")]
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status, wait = answers.pop(0)
        self.send_response(status)
        self.send_header("Retry-After", wait)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
)py");
  const auto api = start("exec python3 api.py");
  await("the port", [&] { return api->out().ends_with('\n'); });
  set("API_URL", "http://127.0.0.1:" + lines_of(api->out()).at(0));
  const std::string printed = run_blocks("docs/operating.md");
  for (const char* part : {"\tdone\tgrace@example.com\n", "3 consumers\n", "joining the parts\n",
                           "publishing the site\n", "mail needs a look\n",
                           "2\texit status 1\\nconnection timed out\n"}) {
    EXPECT_TRUE(contains(printed, part)) << part << " is not in " << printed;
  }
  prints("cut -d @ -f 1 sent | xargs; jq -r .task mail.jsonl; jq -r .outcome posts.jsonl | xargs",
         "ada grace alan soon\nalan@example.com\npostponed postponed done\n");
  prints("counts codes; counts night; grep -c nobody dropped.jsonl", "0 0 0 0\n2 0 0 0\n1\n");
  prints("tq pop restored; tq pop -u $NEW_URL mail; grep -c '^tq_done_total.*mail' tq.prom",
         "ada@example.com\nada@example.com\n1\n");
  fails("sh alive.sh", 1, "");
  other.kill();
  out("TQ_URL=$NEW_URL sh alive.sh");
}

TEST_F(Manual, TheDocumentedAclsSuffice) {
  out("grep '^ACL SETUSER' $SOURCE/docs/deployment.md | redis | grep -c OK | grep 4");
  for (const char* user : {"producer", "consumer", "monitor"}) {
    set(user, cat("-u redis://", user, ":PASSWORD@", server_.port().address()));
  }
  out("seq 3000 | tq push mail $producer");
  prints("tq pop -n 2998 mail $consumer", sequence(1, 2998));
  fails("tq watch mail $consumer --lease 200ms -- sh -c 'kill -KILL $PPID'", 128 + SIGKILL, "");
  fails(
      "tq push --delay 1ms mail late; tq watch mail $consumer --drain --retries 1 --backoff 50ms "
      "-- false",
      1, "attempt 3 at '2999'");
  fails("tq push other a; tq pop mail $consumer -t 50ms", 1, "");
  prints("tq stats --field failed $monitor; tq stats --field waiting $monitor", "3\n0\n");
  out(R"sh(redis acl setuser producer $(grep -o '`~tq:[^`]*' $SOURCE/docs/deployment.md | tr -d '`'))sh");
  prints("tq push mail a $producer; tq stats mail $monitor | awk 'END { print $NF }' | tr -d 0-9",
         "s\n");
  fails("tq push other a $producer", 3, "'other'");
  fails("tq pop mail $monitor", 3, "evalsha");
}

// The man page's subsections whose heading names this subcommand.
std::string manual_for(std::string_view subcommand) {
  std::string text;
  bool is_included = false;
  for (const std::string& line : lines_of(read_file(Path(TQ_SOURCE_DIR) / "man/tq.1"))) {
    if (line == ".Sh EXCEPTIONS") break;
    if (line.starts_with(".Ss") || line.starts_with(".Sh")) {
      is_included = line.starts_with(".Ss") &&
                    (contains(line, cat(" ", subcommand)) || contains(line, "every subcommand"));
    }
    if (is_included && line.starts_with(".It")) text += line + " \n";
  }
  return text;
}

TEST_F(Shell, HelpFitsAScreenAndTheManPageHasEachOptionUnderItsSubcommand) {
  for (const cli::Subcommand& subcommand : cli::subcommands()) {
    const Words help = lines_of(out(cat("tq ", subcommand.name, " --help")));
    EXPECT_TRUE(help.at(0).starts_with(cat("Example: tq ", subcommand.name)));
    EXPECT_LE(help.size(), 40U);
    for (const std::string& line : help) EXPECT_LE(line.size(), 80U) << line;
    const std::string manual = manual_for(subcommand.name);
    const cli::CommandLine line({subcommand.name});
    for (const cli::Option& option : line.grammar.options()) {
      EXPECT_TRUE(contains(manual, cat(" ", option.long_name().substr(1), " ")))
          << subcommand.name << " " << option.names;
    }
  }
}

// Types each line and a Tab into a real shell, and then runs it with a `tq` that shows its words.
class Completion : public Standalone, public testing::WithParamInterface<const char*> {};

TEST_P(Completion, OffersSubcommandsOptionsAndQueues) {
  out(R"(tq push queue:mail a; tq push 'odd $(touch x)' a; touch task-file; mkdir bin
    printf '#!/bin/sh\n[ "$1" != __complete ] || exec %s "$@"\n(IFS="|"; echo "$*") >>ran\n' $(command -v tq) >bin/tq; chmod +x bin/tq
    echo 'source $SOURCE/completions/tq.bash; touch ready' >.bashrc
    echo 'fpath+=$SOURCE/completions; autoload compinit; compinit -u; touch ready' >.zshrc
    mkdir -p .config/fish .local/share/fish/generated_completions
    echo 'source $SOURCE/completions/tq.fish; touch ready' >.config/fish/config.fish)");
  const auto tmux = start("PATH=$HOME/bin:$PATH exec tmux -S tmux -f /dev/null -D");
  await("tmux", [&] { return std::filesystem::exists(path("tmux")); });
  out(cat("PATH=$HOME/bin:$PATH tmux -S tmux new -d ", GetParam(), " -i"));
  await("the shell", [&] { return std::filesystem::exists(path("ready")); });
  const std::vector<std::pair<std::string, std::string>> completions{
      {"tq wat", "watch"},
      {"tq watch q --pers", "watch|q|--persistent"},
      {"tq pop queue:m", "pop|queue:mail"},
      {"tq requeue a --to od", "requeue|a|--to|odd $(touch x)"},
      {"tq stats --field fa", "stats|--field|failed"},
      {"tq push q --file task-", "push|q|--file|task-file"},
      {"tq --local pop qu", "--local|pop|qu"}};
  for (const auto& [typed, words] : completions) {
    out(cat("rm -f ran; tmux -S tmux send-keys '", typed, "' Tab Enter"));
    comes_to_print("cat ran", words + "\n");
  }
  out("test ! -e x; test ! -e .local/state/tq");
  tmux->stop(SIGTERM);
}

INSTANTIATE_TEST_SUITE_P(, Completion, testing::Values("bash", "zsh", "fish"),
                         [](const auto& shell) { return shell.param; });

TEST_F(Standalone, CompletionGivesUpOnASilentServer) {
  server_.signal(SIGSTOP);
  prints("tq __complete 'tq --connect-timeout 1h pop '", "words\n");
}

TEST_F(Standalone, PackagesHoldEverythingAndRun) {
  out(cat("cpack --config ", TQ_BINARY_DIR,
          "/CPackConfig.cmake -B . >/dev/null; dpkg-deb -x tq_*.deb deb; mkdir tar; tar -C tar "
          "--strip-components 1 -xf tq-*.tar.gz"));
  out("ls deb/usr/share/zsh/vendor-completions/_tq tar/share/zsh/site-functions/_tq");
  for (const std::string root : {"deb/usr", "tar"}) {
    out("cd " + root +
        "/share; ls man/man1/tq.1 bash-completion/completions/tq fish/vendor_completions.d/tq.fish "
        "doc/tq/docs/promise.md");
    const std::string in_notices = cat("cd ", root, "/share/doc/tq/notices; ");
    prints(in_notices + "grep -l 'Redistributions in binary form' hiredis CLI11",
           "hiredis\nCLI11\n");
    prints(in_notices + "grep -l 'Permission is hereby granted' nlohmann_json", "nlohmann_json\n");
    out(in_notices +
        "grep Sanfilippo hiredis && grep Cincinnati CLI11 && grep Lohmann nlohmann_json");
    prints(cat(root, "/bin/tq push q a; ", root, "/bin/tq watch q --drain -- cat"), "a");
  }
  prints("dpkg-deb -f tq_*.deb Depends Recommends | grep -oE 'libssl3 |libc6|redis-server' | xargs",
         "libssl3 libc6 redis-server\n");
  prints("tq --version", "tq " + out("dpkg-deb -f tq_*.deb Version"));
}

}  // namespace
}  // namespace tq::test
