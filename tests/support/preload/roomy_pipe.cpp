// A library for LD_PRELOAD under which a pipe claims to shrink but does not. As under gVisor, the
// pipe is then writable while it still holds unread bytes.
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

extern "C" int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  const long argument = va_arg(rest, long);
  va_end(rest);
  return static_cast<int>(
      syscall(SYS_fcntl, fd, command == F_SETPIPE_SZ ? F_GETPIPE_SZ : command, argument));
}

extern "C" [[gnu::alias("fcntl")]] int fcntl64(int fd, int command, ...);
