"""Every way in and out, with tasks of three sizes, at the usual number and ten times it."""
from choice import sized, wanted, words_of
from harness import Job, Table, medians, queue_holds, sh, write_tasks
from servers import cluster, local, standalone, tls, unix_socket

LOADS = [(10, 500_000), (10, 5_000_000), (1024, 20_000), (1024, 200_000), (2**20, 20), (2**20, 200)]
SIZES = {10: "10 B", 1024: "1 KiB", 2**20: "1 MiB"}
DEPLOYMENTS = {"TLS": tls, "Unix socket": unix_socket, "cluster": cluster, "`--local`": local}
EMPTY = "rm -f out; for part in --waiting --delayed; do tq purge -y $part q; done 2>/dev/null; "
FILL = EMPTY + "tq push q <lines"
PUSHED = queue_holds("lines")
PRINTED = "cmp out lines"


def jobs():
    """Each is a name, a script, what to do before it and how to check it."""
    yield "`push`, file", "tq push q <lines", EMPTY, PUSHED
    yield "`push`, pipe", "cat lines | tq push q", EMPTY, PUSHED
    yield "`push`, arguments by `xargs`", "xargs tq push q <lines", EMPTY, PUSHED
    yield "`push -0`", "tq push -0 q <nul", EMPTY, PUSHED
    yield "`push --json`", "tq push --json q <json", EMPTY, PUSHED
    yield "`push --front`", "tq push --front q <lines", EMPTY, PUSHED
    yield "`push --unique`", "tq push --unique q <lines", EMPTY, "tq pop -a q | cmp - <(awk '!seen[$0]++' lines)"
    yield "`push --delay`", "tq push --delay 1h q <lines", EMPTY, "tq peek -a0 --delayed q | cmp - nul"
    yield "`pop --all`, file", "tq pop -a q >out", FILL, PRINTED
    yield "`pop --all`, pipe", "tq pop -a q | cat >out", FILL, PRINTED
    yield "`pop --all -0`", "tq pop -a0 q >out", FILL, "cmp out nul"
    yield "`pop --all --json`", "tq pop -a --json q >out", FILL, "cmp out json"
    yield "`peek --all`", "tq peek -a q >out", FILL, PRINTED
    yield ("`requeue --waiting --to`", "tq requeue --waiting q --to r 2>/dev/null", FILL,
           "tq pop -a r | cmp - lines")


def jobs_through(name, to):
    yield f"`push`, {name}", f"tq {to} push q <lines", ":", f"tq {to} pop -a q | cmp - lines"
    yield f"`pop --all`, {name}", f"tq {to} pop -a q >out", f"rm -f out; tq {to} push q <lines", PRINTED


def column(size, count, runs):
    """Returns the time of each chosen row for one load."""
    load = SIZES[size].replace(" ", "").lower()

    def chosen(rows):
        return [name for name, *_ in rows if wanted(*words_of(name), load, str(count))]

    def measure(rows):
        for name, *job in rows:
            if name in names and (size < 100_000 or "xargs" not in name):
                times[name] = f"{medians([Job(*job)], runs)[0] * 1000:,.0f}"

    times = {}
    elsewhere = {name: chosen(jobs_through(name, "")) for name in DEPLOYMENTS}
    names = chosen(jobs()) + sum(elsewhere.values(), [])
    if not names:
        return times
    write_tasks("lines", sized(count), size)
    sh(r"""tr '\n' '\0' <lines >nul; sed 's/.*/{"queue":"q","task":"&"}/' lines >json""")
    with standalone():
        measure(jobs())
    for name, deploy in DEPLOYMENTS.items():
        if elsewhere[name]:
            with deploy() as deployment:
                measure(jobs_through(name, deployment.options))
    return times


def run():
    columns = [column(size, count, runs=1 if index % 2 else 3) for index, (size, count) in enumerate(LOADS)]
    table = Table("Milliseconds", *(f"{sized(count):,} of {SIZES[size]}" for size, count in LOADS))
    for name in dict.fromkeys(name for times in columns for name in times):
        table.row(name, *(times.get(name, "-") for times in columns))
