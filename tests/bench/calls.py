"""tq call beside the other ways to wait for a task's result."""
import subprocess

from choice import sized, wanted
from contests import FLUSH, NODE, Contests
from harness import Job, Table, medians, ms, sh, tasks
from peers import whole_process
from servers import Network, running, standalone, wait_until

WORKER = f"{NODE} tq-reply"


def consumer(options):
    return running(["sh", "-c", f"exec tq watch q --reply {options}"], stdout=subprocess.DEVNULL)


def await_consumer():
    wait_until("tq stats q --min-consumers 1 >/dev/null")


def single(contests, port):
    """The peer's worker is the same Node.js, on a bare BRPOP."""
    cli = ["redis-cli", "-p", str(port)]
    runs = sized(1500)
    with consumer(f"--persistent -- {WORKER}"), running(f"{NODE} bare-reply".split()):
        await_consumer()
        ours, push, pop = whole_process(
            [["tq", "call", "q", "task"], [*cli, "lpush", "requests", "task"], [*cli, "blpop", "replies", "0"]], runs)
    assert sh("grep -cx task out") == str(2 * runs)
    contests.row("One call to a persistent worker", "`redis-cli lpush`, then `blpop`", ours, push + pop)


def many(contests):
    count = sized(100_000)
    file = tasks(count)
    times = []
    for worker, caller in ((f"tq watch q --reply --persistent --batch 100 -- {WORKER}", "tq call q"),
                           (f"{NODE} bullmq-reply 100", f"{NODE} bullmq-call")):
        sh(FLUSH)
        with running(["sh", "-c", f"exec {worker}"]):
            times += medians([Job(f"{caller} <{file} >out", f"echo warm | {caller}", f"cmp out {file}")], 3)
    contests.row(f"{count:,} calls, `--persistent --batch 100`", "BullMQ's `addBulk` and `waitUntilFinished`", *times)


def commands(contests):
    count = sized(3000)
    file = tasks(count)
    with consumer("-j 2 -- echo {}"):
        await_consumer()
        contests.compare(f"{count:,} commands, `-j 2`", "`parallel -k`",
                         *(Job(f"{script} <{file} >out", ":", f"cmp out {file}")
                           for script in ("tq call q", "parallel --will-cite -k -j2 echo")), runs=3)


def at_a_distance():
    """Only the caller is far away, so the difference is what its own round trips cost."""
    table = Table("Tasks in one call", "Loopback", "Caller 20 ms away", "Round trips more")
    with Network(20) as network, standalone() as port, consumer(f"--persistent --batch 100 -- {WORKER}"):
        await_consumer()
        far = network.link(port)
        for count in (1, sized(10_000)):
            file = tasks(count)
            near, away = medians([Job(f"tq call q --url redis://127.0.0.1:{at} <{file} >out", ":", f"cmp out {file}")
                                  for at in (port, far)], 5, network.seconds)
            table.row(f"{count:,}", ms(near), ms(away), f"{(away - near) / 0.02:.1f}")


def run():
    with standalone() as port:
        contests = Contests()
        if wanted("single"):
            single(contests, port)
        if wanted("persistent"):
            many(contests)
        if wanted("parallel"):
            commands(contests)
    if wanted("20ms"):
        at_a_distance()
