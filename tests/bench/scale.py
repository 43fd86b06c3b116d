"""An operator's commands on large queues, with the longest that any one call held the server."""
import functools
import json

from choice import sized, wanted
from contests import FLUSH, fill
from harness import MARK, Job, Table, medians, ms, queue_holds, seconds, sh, tasks, write_tasks
from servers import standalone


class CallTimer:
    """Times scripts, and notes their longest call.

    That comes from the latency monitor, because the slow log leaves out EXEC.
    """

    def __init__(self):
        self.longest_ms = 0

    def __call__(self, script):
        sh("$CLI latency reset")
        taken = seconds(script)
        for event, _, _, longest, *_ in json.loads(sh("$CLI --json latency latest")):
            if event.endswith("command"):
                self.longest_ms = max(self.longest_ms, longest)
        return taken

    def longest(self):
        return f"{self.longest_ms:,} ms" if self.longest_ms else "under 1 ms"


def measure_into(table, name, script, expected=None):
    timer = CallTimer()
    taken = timer(f"{{ {script}; }} >out 2>&1")
    assert expected is None or expected in sh("tail -n 1 out"), (script, sh("tail -n 1 out"))
    table.row(name, ms(taken), timer.longest())


def million(measure):
    count = sized(1_000_000)
    write_tasks("lines", count, 42)
    some = sh("grep -c abcd lines")
    half = sh("grep -v abcd lines | grep -c 00")
    sh("$CLI flushall; tq push q <lines")
    size = f"{count:,}"
    measure(f"`push --unique` of one, {size} waiting", "tq push -v --unique q $(head -n 1 lines)", "skipped 1")
    measure(f"`peek --all --match`, {size} waiting", "tq peek -a --match abcd q | wc -l", some)
    measure(f"`purge --match` of {int(some):,} of them", "tq purge -y --match abcd q", f"purged {some} ")
    measure(f"`purge --match` of {int(half):,} of them", "tq purge -y --match 00 q", f"purged {half} ")
    measure("`purge` of the rest", "tq purge -y q", f"purged {count - int(some) - int(half)} ")
    measure(f"`push --delay` of {size}", "tq push -v --delay 1h q <lines", f"pushed {count} ")
    measure("`requeue --delayed` of them", "tq requeue --delayed q", f"requeued {count} ")
    measure("`watch --persistent` failing them", "tq watch q --drain --persistent --batch 1000 -- "
            "sh -c 'stdbuf -oL sed s/.*/no/ >&3' 2>/dev/null || tq stats --field failed q", str(count))
    measure("`peek --all --failed` of them", "tq peek -a --failed q | wc -l", str(count))
    measure("`requeue --front` of them", "tq requeue --front q", f"requeued {count} ")
    sh("tq pop -a q | tq push --delay 1ms r")
    measure(f"`pop --all` of {size} that are due", "tq pop -a r | cmp - lines")


def single_runs():
    measure = functools.partial(measure_into, Table("Command", "Time", "Longest call"))
    if wanted("large", "million"):
        million(measure)
    if wanted("large", "overlap"):
        count = sized(100_000)
        sh(f"$CLI flushall; seq {count} | tq push q")
        measure(f"`push --unique` of {count:,}, {count:,} waiting",
                f"seq {count // 2 + 1} {count * 3 // 2} | tq push -v --unique q", f"pushed {count // 2} ")
    if wanted("large", "queues"):
        keys, queues = sized(1_000_000), sized(10_000)
        sh(f"$CLI flushall; {{ seq -f 'set key%.0f a' {keys}; seq -f 'lpush queue%.0f a' {queues}; }} | $CLI --pipe")
        measure(f"`stats`, {queues:,} queues among {keys:,} keys", "tq stats | wc -l", str(queues + 1))
        measure("`stats --prometheus` of them", "tq stats --prometheus | grep -c '^tq_waiting'", str(queues))
    if wanted("large", "file"):
        mebibytes = sized(512)
        sh(f"$CLI flushall; head -c {mebibytes}M /dev/urandom >large")
        measure(f"`push --file` of {mebibytes} MiB", "tq push q --file large")
        measure("`pop --raw` of it", "tq pop --raw q | cmp - large")
    if wanted("large", "endless"):
        measure("Refusing an endless line", "tr '\\0' a </dev/zero | tq push q || true", "512 MiB")


# Each is a word, a name and a job on $count tasks from $file.
FULL = fill("$file")
REST = queue_holds(f"<(grep -v {MARK} $file)")
BULK = [
    ("push", "`push`", Job("tq push q <$file", FLUSH, queue_holds("$file"))),
    ("pop", "`pop --all`", Job("tq pop -a q >out", FULL, "cmp out $file")),
    ("peek", "`peek --all`", Job("tq peek -a q >out", FULL, "cmp out $file")),
    ("purge", "`purge --match` of a tenth", Job(f"tq purge -y --match {MARK} q 2>/dev/null", FULL, REST)),
    ("requeue", "`requeue --waiting --match` of a tenth",
     Job(f"tq requeue --waiting --match {MARK} --to r q 2>/dev/null", FULL,
         f"{REST}; " + queue_holds(f"<(grep {MARK} $file)", "r"))),
    ("unique", "`push --unique` of one new task",
     Job("tq push --unique q new", FULL, "(($($CLI llen q) == count + 1))")),
    ("front", "`push --front`",
     Job("tq push --front q <$file", FLUSH + "tq push q last", queue_holds("<(cat $file; echo last)"))),
    ("stats", "`stats`", Job("tq stats q >out", FULL, "tr -d , <out | grep -w $count")),
]


def growth():
    small, large = sized(1_000_000), sized(10_000_000)
    table = Table("Command", f"{small:,} tasks", f"{large:,} tasks", "Ratio",
                  f"Longest call, {small:,}", f"Longest call, {large:,}")
    for word, name, job in BULK:
        if not wanted("growth", word):
            continue
        times, calls = [], []
        for count, runs in ((small, 3), (large, 1)):
            timer = CallTimer()
            variables = f"count={count} file={tasks(count)}; "
            times += medians([Job(*(variables + script for script in job))], runs, timer)
            calls.append(timer.longest())
        table.row(name, *map(ms, times), f"{times[1] / times[0]:.1f}x", *calls)


def run():
    with standalone():
        sh("$CLI config set latency-monitor-threshold 1")
        single_runs()
        growth()
