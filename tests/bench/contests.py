"""The comparisons that are made both on loopback and across a network."""
import os

from choice import sized
from harness import Job, Table, medians, ms, printed_in_any_order, queue_holds, seconds, sh, tasks

HERE = os.path.dirname(os.path.abspath(__file__))
NODE = f"node {HERE}/node_workers.js"
FLUSH = "$CLI flushall; rm -f out; "


def fill(file):
    return FLUSH + f"tq push q <{file}"


class Contests:
    """One table of tq beside its peers, on the server at $TQ_URL."""

    def __init__(self, title="Job", timer=seconds):
        self.table = Table(title, "tq", "Peer", "Peer's time", "Ratio")
        self.timer = timer

    def row(self, name, peer, ours, theirs):
        self.table.row(name, ms(ours), peer, ms(theirs), f"{theirs / ours:.2f}x")

    def compare(self, name, peer, ours, theirs, runs):
        self.row(name, peer, *medians([ours, theirs], runs, self.timer))

    def push(self, runs):
        count = sized(1_000_000)
        file = tasks(count)
        encode = r"""awk '{ printf "*3\r\n$5\r\nLPUSH\r\n$1\r\nq\r\n$%d\r\n%s\r\n", length, $0 }'"""
        self.compare(f"Push {count:,} lines", "`awk` into `redis-cli --pipe`",
                     Job(f"tq push q <{file}", FLUSH, queue_holds(file)),
                     Job(f"{encode} {file} | $CLI --pipe", FLUSH, queue_holds(file)), runs)

    def pop(self, options, peer_count, runs):
        count = sized(1_000_000)
        file = tasks(count)
        peer = f"-r {count // peer_count} rpop q {peer_count}"
        self.compare(f"`pop {options}` of {count:,}", f"`redis-cli {peer}`",
                     *(Job(f"{script} >out", fill(file), f"cmp out {file}")
                       for script in (f"tq pop {options} q", f"$CLI {peer}")), runs)

    def beside_bullmq(self, name, ours, count, concurrency, runs, command=""):
        file = tasks(count)
        theirs = Job(f"{NODE} bullmq {concurrency} {count} {command} >out",
                     FLUSH + f"{NODE} fill <{file}", printed_in_any_order(file))
        self.compare(name, f"BullMQ, concurrency {concurrency}", ours, theirs, runs)

    def persistent(self, batch, runs):
        count = sized(100_000)
        options = f"--persistent --batch {batch}"
        ours = Job(f"tq watch q --drain {options} -- {NODE} tq >out", fill(tasks(count)),
                   printed_in_any_order(tasks(count)))
        self.beside_bullmq(f"{count:,} tasks, `{options}`", ours, count, batch, runs)


def memory(where="", timer=seconds):
    count = sized(10_000_000)
    table = Table(f"{count:,} tasks{where}", "Peak memory")
    tq = "/usr/bin/time -o peak -f %M tq"
    sh(FLUSH)
    for name, script in (("`push`", f"seq {count} | {tq} push q"),
                         ("`pop --all`", f"{tq} pop --all q | cmp - <(seq {count})")):
        timer(script)
        table.row(name, f"{int(sh('cat peak')) / 1024:.1f} MiB")
