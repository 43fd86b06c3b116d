#include "output/relay.h"

#include <cerrno>

#include "base/text.h"

namespace tq::output {

Relay::Relay(Console& console, Stream stream, Buffering buffering, std::optional<std::string> tag)
    : console_(console), stream_(stream), buffering_(buffering), tag_(std::move(tag)) {
  os::set_nonblocking(pipe_.reader);
}

// The writer's thread may outlive the relay, so its function keeps the file open.
void Relay::write_to(const std::shared_ptr<os::Fd>& file) {
  file_.emplace(file->get(), [file] { return true; });
}

// While the last piece is unwritten nothing more is read, so a stalled reader holds up the command.
void Relay::wait_on(os::Wait& wait) const {
  if (pipe_.reader && is_written()) wait.on(pipe_.reader.get());
  if (file_) file_->wait_on(wait);
}

bool Relay::advance(const os::Wait& wait) {
  if (file_) file_->advance(wait);
  return pipe_.reader && wait.ready(pipe_.reader.get()) && read_once() > 0;
}

// A background child may go on writing for ever, so only what is there now is read.
void Relay::drain() {
  for (std::size_t left = pipe_.reader ? os::unread_bytes(pipe_.reader.get()) : 0; left > 0;) {
    left -= std::min(left, std::max<std::size_t>(read_once(), 1));
  }
}

void Relay::finish() {
  drain();
  // The next line's tag must start a line.
  if (tag_ && std::exchange(is_in_line_, false)) kept_.append("\n");
  pass_on();
  if (buffering_ == Buffering::task) buffering_ = Buffering::line;
}

os::Spool Relay::take_kept() {
  drain();
  return std::exchange(kept_, os::Spool());
}

std::size_t Relay::read_once() {
  errno = 0;
  const std::string_view bytes = os::read_available(pipe_.reader);
  if (bytes.empty() && errno == 0) pipe_.reader = {};
  if (stream_ == Stream::err) tail_.append(bytes);
  accept(bytes);
  return bytes.size();
}

void Relay::accept(std::string_view bytes) {
  std::string tagged;
  for (std::string_view rest = bytes; tag_ && !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    if (!std::exchange(is_in_line_, !line.ends_with('\n'))) tagged += *tag_;
    tagged += line;
    rest.remove_prefix(line.size());
  }
  if (tag_) bytes = tagged;
  std::size_t ready = buffering_ == Buffering::nothing ? bytes.size() : 0;
  if (buffering_ == Buffering::line) ready = bytes.rfind('\n') + 1;
  kept_.append(bytes.substr(0, ready));
  if (ready > 0) pass_on();
  kept_.append(bytes.substr(ready));
}

void Relay::pass_on() {
  if (kept_.size() == 0) return;
  os::Spool piece = std::exchange(kept_, os::Spool());
  ticket_ = file_ ? file_->write(std::move(piece)) : console_.write(stream_, std::move(piece));
}

}  // namespace tq::output
