"""Inputs, timing and tables. Everything runs in the current folder."""
import collections
import functools
import random
import statistics
import subprocess
import time

from choice import repeats

# Only the script is timed. All three are shell scripts that must succeed.
Job = collections.namedtuple("Job", "script before check")
# Every tenth task has this letter, and no other task does.
MARK = "z"


def sh(script):
    """Runs a script that must succeed, and returns its output."""
    return subprocess.run(["bash", "-euo", "pipefail", "-c", script], check=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True).stdout.strip()


def seconds(script):
    start = time.perf_counter()
    sh(script)
    return time.perf_counter() - start


def is_settled(times, runs):
    """Once a majority of the runs agree within 3%, the rest cannot move the median beyond them."""
    ordered = sorted(times)
    return any(high <= low * 1.03 for low, high in zip(ordered, ordered[runs // 2:]))


def medians(jobs, runs, timer=seconds):
    """Times the jobs in turn, so that a slow spell of the machine hits them all."""
    times = [[] for _ in jobs]
    runs = repeats(runs)
    for _ in range(runs):
        for job, taken in zip(jobs, times):
            sh(job.before)
            taken.append(timer(job.script))
            sh(job.check)
        if all(is_settled(taken, runs) for taken in times):
            break
    return [statistics.median(taken) for taken in times]


def write_tasks(name, count, size):
    """Random lines that do not compress."""
    noise = random.Random(count * size).randbytes(count * size // 2)
    lines = bytearray(noise.hex("\n", size // 2) + "\n", "ascii")
    line = size + 1
    lines[10 * line - 2::10 * line] = MARK.encode() * (count // 10)
    with open(name, "wb") as file:
        file.write(lines)


@functools.cache
def tasks(count):
    """Returns the name of a file of 42-byte tasks."""
    write_tasks(f"{count}.tasks", count, 42)
    return f"{count}.tasks"


def queue_holds(file, queue="q"):
    """A check that also empties the queue."""
    return f"tq pop -a --at-most-once {queue} | cmp - {file}"


def all_done(count):
    """A check by tq's own counters, for commands that print nothing."""
    return (f"tq stats --prometheus q >counters; grep -qx 'tq_done_total{{.*}} {count}' counters; "
            "grep -qx 'tq_waiting_tasks{.*} 0' counters")


def printed_in_any_order(file):
    return f"cmp <(sort out) <(sort {file})"


class Table:
    """The heading waits for the first row, as none may have been chosen."""

    def __init__(self, *titles):
        self.heading = "\n" + self.line(titles) + "\n" + "|---" * len(titles) + "|\n"

    @staticmethod
    def line(cells):
        return "| " + " | ".join(str(cell) for cell in cells) + " |"

    def row(self, *cells):
        print(self.heading + self.line(cells), flush=True)
        self.heading = ""


def ms(time_in_seconds):
    value = time_in_seconds * 1000
    return f"{value:,.{2 if value < 10 else 0}f} ms"
