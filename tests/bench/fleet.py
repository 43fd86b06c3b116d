"""What a fleet of consumers costs the server, whose one core they all share."""
import collections
import contextlib
import os
import re
import signal
import statistics
import subprocess
import time

from choice import repeats, sized, wanted
from contests import FLUSH, HERE, NODE, fill
from harness import Job, Table, all_done, medians, printed_in_any_order, sh, tasks
from servers import standalone, wait_until

WORKER = "sh -c 'exec stdbuf -oL sed s/.*/ok/ >&3'"
RENEWAL_SECONDS = 5
Usage = collections.namedtuple("Usage", "seconds cpu scripts")


def usage():
    """What the server has used so far."""
    info = sh("$CLI info cpu commandstats")
    cpu = sum(map(float, re.findall(r"^used_cpu_(?:sys|user):(\S+)", info, re.M)))
    scripts = sum(map(int, re.findall(r"^cmdstat_eval(?:sha)?:calls=(\d+)", info, re.M)))
    return Usage(time.perf_counter(), cpu, scripts)


def since(before):
    return Usage(*(now - then for now, then in zip(usage(), before)))


def server_cpu(script):
    before = usage()
    sh(script)
    return since(before).cpu


def microseconds(seconds):
    return f"{seconds * 1e6:,.1f} µs"


def await_count(field, count):
    wait_until(f"(($(tq stats --field {field} q) == {count}))")


def await_done(count):
    """This asks seldom and little, because the asking is counted too."""
    sh(f"for _ in $(seq 1200); do (($($CLI hincrby tq:counters:{{q}}:q done 0) >= {count})) && exit; "
       "sleep 0.05; done; exit 1")


@contextlib.contextmanager
def consumers(count, arguments):
    """They are killed at the end of the block."""
    script = f"for _ in $(seq {count}); do tq watch q {arguments} & done; wait"
    with subprocess.Popen(["bash", "-c", script], start_new_session=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as shell:
        try:
            yield
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


def beside_peers():
    count = sized(50_000)
    file = tasks(count)
    printed = printed_in_any_order(file)
    sidekiq = f"{HERE}/sidekiq_peer.rb"
    rows = [
        ("tq", "`tq watch --persistent -j 32`",
         Job(f"tq watch q --drain --persistent -j 32 -- {WORKER}", fill(file), all_done(count))),
        ("brpop", "`redis-benchmark -c 32 brpop`",
         Job(f"redis-benchmark -p $PORT -q -c 32 -n {count} brpop q 1", fill(file), "(($($CLI llen q) == 0))")),
        ("sidekiq", "Sidekiq, concurrency 32",
         Job(f"TOTAL={count} sidekiq -c 32 -r {sidekiq}", FLUSH + f"ruby {sidekiq} <{file}", printed)),
        ("bullmq", "BullMQ, concurrency 32",
         Job(f"{NODE} bullmq 32 {count} >out", FLUSH + f"{NODE} fill <{file}", printed)),
    ]
    rows = [row for row in rows if wanted("cpu", row[0])]
    times = medians([job for *_, job in rows], 3, server_cpu)
    table = Table(f"{count:,} tasks, no batches", "Server's CPU for a task", "Times the first row")
    for (_, name, _), taken in zip(rows, times):
        table.row(name, microseconds(taken / count), f"{taken / times[0]:.2f}x")


def backlog(size):
    count = sized(50_000)
    sh(FLUSH)
    with consumers(size, f"--persistent -- {WORKER}"):
        await_count("consumers", size)
        runs = []
        for run in range(1, repeats(3) + 1):
            before = usage()
            sh(f"tq push q <{tasks(count)}")
            await_done(run * count)
            runs.append(since(before))
    return (microseconds(statistics.median(run.cpu for run in runs) / count),
            f"{statistics.median(run.scripts for run in runs) / count:.2f}")


def scripts_in_renewals(work):
    """Counts for a whole number of renewal periods, because consumers that start together renew together."""
    before = usage()
    work()
    time.sleep(RENEWAL_SECONDS - (time.perf_counter() - before.seconds) % RENEWAL_SECONDS)
    used = since(before)
    return used.scripts, round(used.seconds / RENEWAL_SECONDS)


def delayed(size):
    """The tasks come one at a time, so that each finds every consumer idle."""
    count = sized(150)

    def push():
        sh(f"for task in $(seq {count}); do tq push q --delay 20ms $task; sleep 0.05; done")
        await_done(count)

    sh(FLUSH)
    with consumers(size, f"--persistent -- {WORKER}"):
        await_count("consumers", size)
        time.sleep(2)  # The counts then start and end between two rounds of renewals.
        idle, _ = scripts_in_renewals(lambda: None)
        busy, periods = scripts_in_renewals(push)
    return f"{(busy - idle * periods) / count:.1f}", f"{idle / RENEWAL_SECONDS / size:.1f}"


def recovery(size):
    """As many consumers die, with ten tasks each, as survive."""
    count = 10 * size
    sh(fill(tasks(count)))
    with contextlib.ExitStack() as survivors:
        with consumers(size, "--lease 3s -j 10 -- sleep 1000"):
            await_count("running", count)
            survivors.enter_context(consumers(size, "--lease 3s"))
            await_count("consumers", 2 * size)
        before = usage()
        await_done(1)
        first = time.perf_counter() - before.seconds
        await_done(count)
        used = since(before)
    return f"{first:.1f} s", f"{used.seconds:.1f} s", microseconds(used.cpu / count), f"{used.scripts / count:.1f}"


def by_size(word, measure, sizes, *titles):
    table = Table(*titles)
    for size in sizes:
        if wanted(word, str(size)):
            table.row(size, *measure(size))


def run():
    with standalone():
        beside_peers()
        by_size("backlog", backlog, (10, 50, 200),
                "Consumers of a backlog", "Server's CPU for a task", "Scripts for a task")
        by_size("delayed", delayed, (10, 200),
                "Idle consumers", "Scripts that a delayed task adds", "Scripts a second for each anyway")
        by_size("recovery", recovery, (10, 200), "Dead consumers, at `--lease 3s`", "First task done",
                "Last task done", "Server's CPU for a task", "Scripts for a task")
