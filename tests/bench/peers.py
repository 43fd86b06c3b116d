"""tq beside each peer on loopback, on the same server and input."""
import os
import statistics
import time

from choice import sized, wanted
from contests import FLUSH, HERE, Contests, fill, memory
from harness import Job, Table, all_done, printed_in_any_order, sh, tasks
from servers import standalone


def whole_process(commands, runs):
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


def single(contests, port):
    cli = ["redis-cli", "-p", str(port)]
    runs = sized(1500)
    contests.row("One `push`", "`redis-cli lpush`",
                 *whole_process([["tq", "push", "q", "task"], [*cli, "lpush", "q", "task"]], runs))
    assert sh("$CLI llen q") == str(2 * runs)
    contests.row("One `pop`", "`redis-cli rpop`",
                 *whole_process([["tq", "pop", "q"], [*cli, "rpop", "q"]], runs))
    assert sh("grep -cx task out; $CLI llen q") == f"{2 * runs}\n0"


def commands(contests):
    count = sized(3000)
    file = tasks(count)
    name = f"{count:,} commands, `-j 2`"
    watch = "tq watch q --drain -j 2"
    parallel = "parallel --will-cite -j2"
    printed = printed_in_any_order(file)
    if wanted("xargs"):
        # Nothing is printed, but xargs fails if any of its commands does.
        contests.compare(f"{name}, to `/dev/null`", "`xargs -P2 -n1`",
                         Job(f"{watch} -- echo {{}} >/dev/null", fill(file), all_done(count)),
                         Job(f"xargs -P2 -n1 echo <{file} >/dev/null", ":", ":"), runs=5)
    if wanted("parallel"):
        contests.compare(name, "GNU parallel",
                         Job(f"{watch} -- echo {{}} >out", fill(file), printed),
                         Job(f"{parallel} echo <{file} >out", FLUSH, printed), runs=3)
    if wanted("joblog"):
        contests.compare(f"{count:,} commands, `-j 2 --group --log`", "`parallel -j2 --joblog`",
                         Job(f"{watch} --group --log log -- echo {{}} >out", "rm -f log; " + fill(file),
                             f"{printed}; (($(grep -c '\"done\"' log) == {count}))"),
                         Job(f"{parallel} --joblog log echo <{file} >out", FLUSH + "rm -f log",
                             f"{printed}; (($(grep -c echo log) == {count}))"), runs=3)
    if wanted("results"):
        contests.compare(f"{count:,} commands, `-j 2 --output`", "`parallel -j2 --results`",
                         Job(f"{watch} --output 'logs/{{}}.log' -- echo {{}}", "rm -rf logs; " + fill(file),
                             f"cat logs/*.log >out; {printed}"),
                         Job(f"{parallel} --results logs echo <{file} >/dev/null", FLUSH + "rm -rf logs",
                             f"cat logs/1/*/stdout >out; {printed}"), runs=3)


def rq(contests):
    count = sized(1000)
    file = tasks(count)
    peer = f"/usr/bin/python3 {HERE}/rq_peer.py"
    contests.compare(f"{count:,} commands, `-j 1`", "one RQ worker",
                     Job("tq watch q --drain -- echo {} >out", fill(file), f"cmp out {file}"),
                     Job(f"{peer} work >out", FLUSH + f"{peer} <{file}", f"cmp out {file}"), runs=3)


def run():
    with standalone() as port:
        contests = Contests()
        if wanted("single"):
            single(contests, port)
        if wanted("push"):
            contests.push(runs=9)
        for word, options in (("safe", "--all"), ("at-most-once", "--all --at-most-once")):
            if wanted("pop", word):
                contests.pop(options, peer_count=10_000, runs=9)
        commands(contests)
        if wanted("rq"):
            rq(contests)
        for batch in (1, 100):
            if wanted("persistent", f"batch{batch}"):
                contests.persistent(batch, runs=3)
        if wanted("memory"):
            memory()


def latency():
    table = Table("From push to hand-over", "Median", "Least", "99th percentile", "Most")
    for word, name, arguments in (("brpop", "A bare `BRPOP` client", "0 tq_latency $PORT"),
                                  ("watch", "`tq watch`", "0 tq watch q"),
                                  ("delay", "`tq watch`, past a `--delay`", "50 tq watch q")):
        if not wanted(word):
            continue
        with standalone():
            times = sorted(int(line) for line in sh(f"tq_latency $PORT {arguments}").split())
        table.row(name, *(f"{times[int((len(times) - 1) * at)]:,} µs" for at in (0.5, 0, 0.99, 1)))
