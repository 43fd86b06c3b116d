"""Every subcommand and main option at a round trip of 20 ms, on four kinds of server."""
import contextlib
import functools

from choice import sized, wanted, words_of
from harness import MARK, Job, Table, all_done, medians, queue_holds, tasks
from servers import Network, cluster, password, plain, replicated, tls

ROUND_TRIP_MS = 20
DEPLOYMENTS = {"Plain": plain, "Password": password, "TLS": tls, "Cluster": cluster}
# These are the inputs that a row can have. A row that waits a round trip for each task has no bulk.
ONE, SMALL, BULK = ("one",), ("small",), ("bulk",)
BOTH = SMALL + BULK

# Scripts work on the $count tasks in $file, and each run starts with an empty server.
EMPTY = ":"
WAITING = "tq push q <$file"
DELAYED = "tq push --delay 1h q <$file"
ANSWER = "sh -c 'stdbuf -oL sed s/.*/{}/ >&3'"
FAILED = f"{WAITING}; ! tq watch q --drain --persistent --batch 1000 -- {ANSWER.format('no')} 2>/dev/null"
PRINTED = "cmp out $file"
PUSHED = queue_holds("$file")
DONE = all_done("'$count'")
MATCHES = f"<(grep {MARK} $file)"
REST = f"<(grep -v {MARK} $file)"


def counted(field, expected="count"):
    return f"(($(tq stats --field {field} q) == {expected}))"


def lines(expected="count"):
    return f"(($(wc -l <out) == {expected}))"


def push_rows():
    """Each row is a name, its inputs, a script, what to do before it and how to check it."""
    yield "`push`, argument", ONE, "tq push q $(<$file)", EMPTY, PUSHED
    yield "`push --file`", ONE, "tq push q --file $file", EMPTY, "tq pop --raw q | cmp - $file"
    yield "`push`", BOTH, WAITING, EMPTY, PUSHED
    yield "`push -0`", BOTH, "tq push -0 q <in", r"tr '\n' '\0' <$file >in", PUSHED
    yield "`push --json`", BOTH, "tq push --json q <in", """sed 's/.*/{"task":"&"}/' $file >in""", PUSHED
    yield "`push --front`", BOTH, "tq push --front q <$file", EMPTY, PUSHED
    yield "`push --delay`", BOTH, DELAYED, EMPTY, counted("delayed")
    yield ("`push --unique`, half new", BOTH, "tq push --unique q <$file",
           "head -n $((count / 2)) $file | tq push q", PUSHED)
    yield ("`push --unique` of a new task", BOTH, "tq push --unique q new", WAITING,
           counted("waiting", "count + 1"))
    yield "`push --max-length`", BOTH, "tq push --max-length $count q <$file", EMPTY, PUSHED
    yield "`push --max-length --wait`", BULK, "tq push --max-length $count --wait q <$file", EMPTY, PUSHED


def pop_rows():
    yield "`pop`", ONE, "tq pop q >out", WAITING, PRINTED
    yield "`pop`, empty", ONE, "tq pop q >out || (($? == 1))", EMPTY, lines(0)
    yield "`pop`, pipe", ONE, "tq pop q | cat >out", WAITING, PRINTED
    yield "`pop`, last of three queues", ONE, "tq pop high middle q >out", WAITING, PRINTED
    yield "`pop --wait`", ONE, "tq pop --wait q >out", WAITING, PRINTED
    yield "`pop --at-most-once`", ONE, "tq pop --at-most-once q >out", WAITING, PRINTED
    yield "`pop --count`", BOTH, "tq pop --count $count q >out", WAITING, PRINTED
    yield "`pop --all`", BOTH, "tq pop -a q >out", WAITING, PRINTED
    yield "`pop --all`, pipe", BOTH, "tq pop -a q | cat >out", WAITING, PRINTED
    yield "`pop --all --json`", BULK, "tq pop -a --json q >out", WAITING, lines()
    yield "`pop --all --at-most-once`", BOTH, "tq pop -a --at-most-once q >out", WAITING, PRINTED
    yield "`pop --all`, due", BOTH, "tq pop -a q >out", "tq push --delay 1ms q <$file; sleep 0.01", PRINTED


def watch_rows():
    watch = "tq watch q --drain"
    yield "`watch --drain`, empty", ONE, f"{watch} >out", EMPTY, lines(0)
    yield "`watch`", SMALL, f"{watch} >out", WAITING, PRINTED
    yield "`watch --count`", SMALL, "tq watch q --count $count >out", WAITING, PRINTED
    yield "`watch --at-most-once`", SMALL, f"{watch} --at-most-once >out", WAITING, PRINTED
    yield "`watch --batch 1000`, pipe", BOTH, f"{watch} --batch 1000 | cat >out", WAITING, PRINTED
    yield "`watch`, command", SMALL, f"{watch} -- true", WAITING, DONE
    yield "`watch -j 10`", SMALL, f"{watch} -j 10 -- true", WAITING, DONE
    yield "`watch --weights`", SMALL, "tq watch q other --drain --weights 1,3 -- true", WAITING, DONE
    yield "`watch --rate`", SMALL, f"{watch} --rate 1000/s -- true", WAITING, DONE
    yield ("`watch --retries 1`, failing", SMALL, f"{watch} --retries 1 --backoff 1ms -- false || (($? == 1))",
           WAITING, counted("failed"))
    yield "`watch --persistent`", SMALL, f"{watch} --persistent -- {ANSWER.format('ok')}", WAITING, DONE
    yield ("`watch --persistent --batch 1000`", BULK, f"{watch} --persistent --batch 1000 -- {ANSWER.format('ok')}",
           WAITING, DONE)


def stats_rows():
    shown = "grep -w $count out"
    yield "`stats`, named", SMALL, "tq stats q >out", WAITING, shown
    yield "`stats`, 50 named", SMALL, "tq stats q other{1..49} >out", WAITING, lines(51)
    yield "`stats`, every queue", SMALL, "tq stats >out", WAITING, shown
    yield "`stats`, glob", SMALL, "tq stats 'q*' >out", WAITING, shown
    for option in ("--json", "--prometheus"):
        yield f"`stats {option}`", SMALL, f"tq stats {option} q >out", WAITING, shown
    yield "`stats --field`", BOTH, "tq stats --field waiting q >out", WAITING, shown
    yield "`stats --max-waiting`", SMALL, "tq stats --max-waiting $count q >out", WAITING, shown
    yield "`stats --wait`, empty", ONE, "tq stats --wait q >out", EMPTY, lines(2)


def peek_rows():
    yield "`peek`", SMALL, "tq peek q >out", WAITING, PRINTED
    yield "`peek --running`, empty", ONE, "tq peek --running q >out || (($? == 1))", EMPTY, lines(0)
    yield "`peek --all`", BULK, "tq peek -a q >out", WAITING, PRINTED
    yield "`peek --all --match`", BOTH, f"tq peek -a --match {MARK} q >out", WAITING, f"cmp out {MATCHES}"
    yield "`peek --all --delayed`", BOTH, "tq peek -a --delayed q >out", DELAYED, lines()
    yield "`peek --all --failed`", BOTH, "tq peek -a --failed q >out", FAILED, lines()


def requeue_rows():
    yield "`requeue`", BOTH, "tq requeue q", FAILED, counted("waiting")
    yield "`requeue --front`", BOTH, "tq requeue --front q", FAILED, counted("waiting")
    yield "`requeue --match`", BOTH, f"tq requeue --match {MARK} q", FAILED, counted("waiting", "count / 10")
    yield "`requeue --count 1`", SMALL, "tq requeue --count 1 q", FAILED, counted("waiting", 1)
    yield "`requeue --delayed`", BOTH, "tq requeue --delayed q", DELAYED, PUSHED
    yield "`requeue --waiting --to`", BOTH, "tq requeue --waiting --to r q", WAITING, queue_holds("$file", "r")
    yield ("`requeue --waiting --match --to`", BOTH, f"tq requeue --waiting --match {MARK} --to r q", WAITING,
           queue_holds(REST) + "; " + queue_holds(MATCHES, "r"))


def purge_rows():
    yield "`purge`", BOTH, "tq purge -y q", WAITING, counted("waiting", 0)
    yield "`purge --match`", BOTH, f"tq purge -y --match {MARK} q", WAITING, queue_holds(REST)
    yield "`purge --delayed`", BOTH, "tq purge -y --delayed q", DELAYED, counted("delayed", 0)
    yield "`purge --failed`", BOTH, "tq purge -y --failed q", FAILED, counted("failed", 0)


def other_rows():
    paused = "tq stats --json q | grep '\"paused\": *{}'"
    yield "`pause`", ONE, "tq pause q", WAITING, paused.format("true")
    yield "`resume`", ONE, "tq resume q", f"{WAITING}; tq pause q 2>/dev/null", paused.format("false")
    # This comes last, because a server that has had a replica goes on filling its backlog.
    yield "`push --replicas`", BOTH, "tq push --replicas 1 q <$file", EMPTY, PUSHED


def measure(network, deployment, job, count, runs):
    prelude = f'tq() {{ command tq {deployment.options} "$@"; }}; count={count} file={tasks(count)}; '
    flush = "".join(f"{deployment.cli} -p {port} flushall; " for port in deployment.ports)
    # Messages are shown only for a failure, as several commands report each success.
    script = f"trap '(($? == 0)) || cat messages >&4' EXIT; exec 4>&2 2>messages; {job.script}"
    with replicated(deployment) if "--replicas" in job.script else contextlib.nullcontext():
        return medians([Job(prelude + script, prelude + flush + job.before, prelude + job.check)],
                       runs, network.seconds)[0]


def run():
    table = Table(f"Milliseconds, at {ROUND_TRIP_MS} ms", "Tasks", *DEPLOYMENTS)
    inputs = {"one": (1, 3), "small": (10, 3), "bulk": (sized(100_000), 1)}
    groups = (push_rows, pop_rows, watch_rows, stats_rows, peek_rows, requeue_rows, purge_rows, other_rows)
    with Network(ROUND_TRIP_MS) as network:
        @functools.cache
        def deployment(kind):
            return network.enter_context(DEPLOYMENTS[kind](network.link))

        for name, sizes, *job in (row for group in groups for row in group()):
            for size in sizes:
                count, runs = inputs[size]
                times = {kind: measure(network, deployment(kind), Job(*job), count, runs)
                         for kind in DEPLOYMENTS if wanted(*words_of(name), size, kind.lower())}
                if times:
                    table.row(name, "none" if "empty" in name else f"{count:,}",
                              *(f"{times[kind] * 1000:,.0f}" if kind in times else "-" for kind in DEPLOYMENTS))
