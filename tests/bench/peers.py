"""tq beside each peer, on the same server and input."""
import os
import statistics
import time

from harness import heading, medians, ms, row, sh, standalone, write_tasks

HERE = os.path.dirname(os.path.abspath(__file__))
FLUSH = "$CLI flushall; rm -f out; "


def compare(job, peer, ours, theirs):
    row(job, ms(ours), peer, ms(theirs), f"{theirs / ours:.1f}x")


def whole_process(commands, runs=1500):
    """With no shell, which would cost more than tq."""
    paths = [sh(f"command -v {command[0]}") for command in commands]
    times = [[] for _ in commands]
    environment = dict(os.environb)
    with open("out", "w") as out:
        for _ in range(runs):
            for path, command, taken in zip(paths, commands, times):
                start = time.perf_counter()
                pid = os.posix_spawn(path, command, environment,
                                     file_actions=[(os.POSIX_SPAWN_DUP2, out.fileno(), 1)])
                assert os.waitpid(pid, 0)[1] == 0
                taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def single(port):
    cli = ["redis-cli", "-p", str(port)]
    compare("One `push`", "`redis-cli lpush`",
            *whole_process([["tq", "push", "q", "task"], [*cli, "lpush", "q", "task"]]))
    assert sh("$CLI llen q") == "3000"
    compare("One `pop`", "`redis-cli rpop`",
            *whole_process([["tq", "pop", "q"], [*cli, "rpop", "q"]]))
    assert sh("grep -cx task out; $CLI llen q") == "3000\n0"


def bulk():
    write_tasks("million", 1_000_000, 42)
    encode = r"""awk '{ printf "*3\r\n$5\r\nLPUSH\r\n$1\r\nq\r\n$%d\r\n%s\r\n", length, $0 }'"""
    compare("Push a million lines", "`awk` into `redis-cli --pipe`", *medians(
        ["tq push q <million", f"{encode} million | $CLI --pipe"],
        FLUSH, "$CLI -r 1000 rpop q 1000 | cmp - million", runs=9))
    held, plain, peer = medians(
        ["tq pop --all q >out", "tq pop --all --at-most-once q >out", "$CLI -r 1000 rpop q 1000 >out"],
        FLUSH + "tq push q <million", "cmp out million", runs=9)
    compare("`pop --all` of a million", "`redis-cli -r 1000 rpop q 1000`", held, peer)
    compare("The same, `--at-most-once`", "the same", plain, peer)


def commands():
    write_tasks("some", 3000, 42)
    ours, xargs, parallel = medians(
        ["tq watch q --drain -j 2 -- echo {} >out", "xargs -P2 -n1 echo <some >out",
         "parallel --will-cite -j2 echo <some >out"],
        FLUSH + "tq push q <some", "cmp <(sort out) <(sort some)", runs=3)
    compare("3,000 commands, `-j 2`", "`xargs -P2 -n1`", ours, xargs)
    compare("The same", "GNU parallel", ours, parallel)
    compare("1,000 commands, `-j 1`", "one RQ worker", *medians(
        ["tq watch q --drain -- echo {} >out", f"/usr/bin/python3 {HERE}/rq_peer.py work >out"],
        FLUSH + f"head -n 1000 some | tee few | tq push q; /usr/bin/python3 {HERE}/rq_peer.py <few",
        "cmp out few", runs=3))


def workers():
    write_tasks("jobs", 100_000, 42)
    node = f"node {HERE}/node_workers.js"
    for batch in (1, 100):
        compare(f"100,000 tasks, `--persistent --batch {batch}`", f"BullMQ, concurrency {batch}", *medians(
            [f"tq watch q --drain --persistent --batch {batch} -- {node} tq >out",
             f"{node} bullmq {batch} 100000 >out"],
            FLUSH + f"tq push q <jobs; {node} fill <jobs", "cmp <(sort out) <(sort jobs)", runs=3))


def memory():
    heading("Ten million tasks", "Peak memory")
    for job in ("seq 10000000 | $MEASURE push q", "$MEASURE pop --all q | cmp - <(seq 10000000)"):
        sh(f"MEASURE='/usr/bin/time -o peak -f %M tq'; {job}")
        row("`push`" if "push" in job else "`pop --all`", f"{int(sh('cat peak')) / 1024:.1f} MiB")


def run():
    with standalone() as port:
        heading("Job", "tq", "Peer", "Peer's time", "Ratio")
        single(port)
        bulk()
        commands()
        workers()
        sh(FLUSH)
        memory()


def latency():
    heading("From push to hand-over", "Median", "Least", "99th percentile", "Most")
    for name, arguments in (("A bare `BRPOP` client", "0 tq_latency $PORT"), ("`tq watch`", "0 tq watch q"),
                            ("`tq watch`, past a `--delay`", "50 tq watch q")):
        with standalone():
            times = sorted(int(line) for line in sh(f"tq_latency $PORT {arguments}").split())
        row(name, *(f"{times[int((len(times) - 1) * at)]:,} µs" for at in (0.5, 0, 0.99, 1)))
