// Owned descriptors. Every one that tq opens is close-on-exec.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace tq::os {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// Takes over the result of a call that opens something; throws Fault::usage if it failed.
Fd opened(int result, std::string_view what);

struct Pipe {
  static Pipe open();
  Fd reader;
  Fd writer;
};

void set_nonblocking(const Fd& fd);

// Bytes written to a pipe and not yet read. Works on either end.
std::size_t unread_bytes(int pipe);

// What a non-blocking descriptor has now, in a shared buffer that the next call reuses.
std::string_view read_available(const Fd& fd);

// Returns false, with errno set, on failure. A regular file then gets none of the bytes, so that it
// never ends in half a task or half a line.
bool write_all(int fd, std::string_view bytes);

// Removes the last bytes that were written, if the descriptor is a regular file and nothing has
// been written after them. It keeps errno.
void take_back(int fd, std::uint64_t bytes);

// Writes to stdout. False if the reader has gone; throws Fault::data on any other failure.
bool print(std::string_view bytes);

// Keeps a socket from becoming stdout when the caller closed it. Using the stream still fails.
void occupy_standard_streams();

// True if both descriptors lead to one file, pipe or terminal.
bool is_same_file(int first, int second);

bool is_pipe_or_socket(int fd);

// True for a terminal, unless this process is in the background and would draw over a prompt.
bool may_draw_on(int fd);

// The terminal's columns and rows, or 80 by 24 if it does not tell.
std::pair<std::size_t, std::size_t> terminal_size(int fd);

// /dev/null, open for reading and writing until the process ends.
int null_device();

// The text for errno.
std::string last_error();

// An environment variable; empty if unset.
std::string_view environment(const char* name);

}  // namespace tq::os
