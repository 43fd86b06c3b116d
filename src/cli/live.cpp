// The terminal's side of `stats --live`: its modes, its keys and the redrawing.
#include <termios.h>
#include <unistd.h>

#include "cli/dashboard.h"
#include "os/signals.h"

namespace tq::cli {
namespace {

// The alternate screen, with no cursor, no wrapping and no echo.
class Screen {
 public:
  Screen() : has_keys_(tcgetattr(STDIN_FILENO, &original_) == 0) {
    termios quiet = original_;
    quiet.c_lflag &= ~static_cast<tcflag_t>(ECHO | ICANON);
    if (has_keys_) tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
    os::write_all(STDOUT_FILENO, "\x1b[?1049h\x1b[?25l\x1b[?7l");
  }
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  ~Screen() {
    os::write_all(STDOUT_FILENO, "\x1b[?7h\x1b[?25h\x1b[?1049l");
    if (has_keys_) tcsetattr(STDIN_FILENO, TCSAFLUSH, &original_);
  }

  [[nodiscard]] bool has_keys() const { return has_keys_; }

 private:
  termios original_{};
  bool has_keys_;
};

void paint(const Dashboard& dashboard, const std::string& trouble) {
  const auto [width, height] = os::terminal_size(STDOUT_FILENO);
  std::vector<std::string> lines = dashboard.draw(width, std::max<std::size_t>(height, 3) - 2);
  lines.emplace_back();
  lines.push_back(trouble.empty()
                      ? cut_to(cat(format_time(wall_now()).substr(11, 8), " UTC, q quits"), width)
                      : styled(cut_to(printable(trouble), width), Style::alarm));
  std::string frame = "\x1b[H";
  for (const std::string& line : lines) {
    frame += cat(&line == lines.data() ? "" : "\n", "\x1b[K", line);
  }
  // Erasing starts on the next line, as erasing from the cursor would take a full line's last cell
  // with it.
  os::print(frame + (lines.size() < height ? "\n\x1b[J" : ""));
}

bool wants_to_quit() {
  char key = 'q';
  return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q';
}

}  // namespace

void show_live(redis::Client& client, QueueSelection& queues) {
  Dashboard dashboard;
  std::string trouble;
  const auto count = [&] {
    std::vector<queue::Counts> rows = queues.count();
    const std::vector<Error> errors = take_errors(rows);
    trouble = errors.empty() ? "" : errors.front().what();
    dashboard.record(std::move(rows), now());
  };
  count();
  client.never_retry();
  const os::Signals stops{SIGTERM, SIGINT, SIGHUP, SIGQUIT};
  os::Signals changes{SIGWINCH, SIGTSTP};
  std::optional<Screen> screen(std::in_place);
  Time counted_at = now();
  os::Wait wait;
  for (Time next = now() + 1s;;) {
    paint(dashboard, trouble);
    wait.on(stops.fd());
    wait.on(changes.fd());
    if (screen->has_keys()) wait.on(STDIN_FILENO);
    wait.until(next);
    wait.block();
    if (wait.ready(stops.fd()) || (wait.ready(STDIN_FILENO) && wants_to_quit())) return;
    if (changes.take() == SIGTSTP) {
      screen.reset();
      os::suspend();
      screen.emplace();
    }
    if (now() < next) continue;
    try {
      count();
      counted_at = now();
    } catch (const Error& error) {
      if (!error.is_outage()) throw;
      trouble = cat("Stale for ", format_age(now() - counted_at), ": ", error.what());
    }
    next = std::max<Time>(next + 1s, now() + 500ms);
  }
}

}  // namespace tq::cli
