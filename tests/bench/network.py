"""tq across a link with latency: beside its peers, and beside other ways to run it."""
from choice import sized, wanted
from contests import Contests, fill, memory
from harness import Job, Table, all_done, medians, ms, printed_in_any_order, tasks
from servers import Network, standalone

COMMAND = "sleep 0.05"
WORKER = f"sh -c 'while read -r task; do {COMMAND}; echo \"$task\"; echo ok >&3; done'"


def beside_peers(network, delay):
    contests = Contests(f"At {network.round_trip_ms} ms", network.seconds)
    # At 20 ms the consumers run for long and mostly wait for the link, so one run is steady.
    consumer_runs = 1 if network.round_trip_ms >= 20 else 3
    if wanted("push", delay):
        contests.push(runs=5)
    if wanted("pop", delay):
        contests.pop("--all", peer_count=50_000, runs=5)
    if wanted("jobs", delay):
        count = sized(3200)
        ours = Job(f"tq watch q --drain -j 32 -- {COMMAND}", fill(tasks(count)), all_done(count))
        contests.beside_bullmq(f"{count:,} commands of 50 ms, `-j 32`", ours, count, 32, consumer_runs, COMMAND)
    if wanted("persistent", delay):
        contests.persistent(100, consumer_runs)


def beside_consumers(network, delay):
    count = sized(640)
    file = tasks(count)
    table = Table(f"{count:,} tasks of 50 ms, at {network.round_trip_ms} ms", "One `-j 32`", "32 consumers",
                  "Times as long")
    for word, name, arguments, check in (
            ("command", "A command a task", f"-- {COMMAND}", all_done(count)),
            ("worker", "`--persistent`", f"--persistent -- {WORKER}", printed_in_any_order(file))):
        if not wanted("consumers", word, delay):
            continue
        scripts = (f"tq watch q --drain -j 32 {arguments} >>out",
                   f"seq 32 | xargs -P32 -I@ tq watch q --drain {arguments} >>out")
        one, many = medians([Job(script, fill(file), check) for script in scripts], 3, network.seconds)
        table.row(name, ms(one), ms(many), f"{one / many:.2f}x")


def many_queues(network, delay):
    table = Table(f"At {network.round_trip_ms} ms", "One queue", "First of 50", "Throughput", "Last of 50",
                  "Throughput")
    empty = " ".join(f"empty{number}" for number in range(49))
    for word, name, script, count in (
            ("commands", "`watch` of {:,} commands", "tq watch {} --drain -- echo {{}} >out", sized(100)),
            ("drain", "`pop --all` of {:,}", "tq pop --all {} >out", sized(100_000))):
        if not wanted("queues", word, delay):
            continue
        file = tasks(count)
        one, first, last = medians([Job(script.format(queues), fill(file), f"cmp out {file}")
                                    for queues in ("q", f"q {empty}", f"{empty} q")], 3, network.seconds)
        table.row(name.format(count), ms(one), ms(first), f"{one / first:.2f}", ms(last), f"{one / last:.2f}")


def peak_memory(network, delay):
    if wanted("memory", delay):
        memory(f", at {network.round_trip_ms} ms", network.seconds)


def run():
    for round_trip_ms, tables in ((2, [beside_peers]),
                                  (20, [beside_peers, beside_consumers, many_queues, peak_memory])):
        with Network(round_trip_ms) as network, standalone(network.link):
            for table in tables:
                table(network, f"{round_trip_ms}ms")
