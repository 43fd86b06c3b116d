"""Every option of push and every pair of them, at two sizes, to show that none is quadratic."""
import itertools
import os

from choice import sized, wanted, words_of
from harness import Job, Table, medians, ms, sh, tasks
from servers import Deployment, replicated, standalone

GROWTH = 4
# Each of these says where the tasks come from, so no two go together.
SOURCES = {"pipe": "cat $file | {}", "-0": "{} -0 <$file.nul", "--json": "{} --json <$file.json",
           "--file": "{} $(<$file.options)"}
# The limit of --wait is so low that the queue is full again and again.
RULES = {"--front": "--front", "--delay": "--delay 1ms", "--unique": "--unique",
         "--max-length": "--max-length $count", "--max-length --wait": "--max-length 1000 --wait",
         "--replicas": "--replicas 1"}
CONFLICTS = [set(SOURCES), {"--front", "--delay"}, {"--max-length", "--max-length --wait"}]


def combinations():
    names = [*SOURCES, *RULES]
    rows = [(), *itertools.combinations(names, 1), *itertools.combinations(names, 2),
            ("pipe", "--unique", "--max-length --wait")]
    return [row for row in rows if all(len(conflict & set(row)) < 2 for conflict in CONFLICTS)]


def prepare(count, as_files):
    file = tasks(count)
    if as_files and not os.path.exists(f"{file}.options"):
        sh(f"mkdir {count}; split -l 1 -a 4 {file} {count}/; printf -- '--file %s ' {count}/* >{file}.options")
    if not os.path.exists(f"{file}.nul"):
        sh(rf"""tr '\n' '\0' <{file} >{file}.nul; sed 's/.*/{{"task":"&"}}/' {file} >{file}.json""")
    return file


def job(row, count):
    source = next((SOURCES[name] for name in row if name in SOURCES), "{} <$file")
    script = source.format(" ".join(["tq push q", *(RULES[name] for name in row if name in RULES)]))
    if "--max-length --wait" in row:
        script = f"tq watch q -0 --batch 1000 -n $count -t 10s >out & {script}; wait $!"
        check = r"(($(tr -cd '\0' <out | wc -c) == count))"
    else:
        check = "(($($CLI llen q) + $($CLI zcard tq:delayed:{q}:q) == count))"
    variables = f"count={count} file={prepare(count, '--file' in row)}; "
    return Job(variables + script, "$CLI flushall", variables + check)


def measure(table, rows):
    for row in rows:
        # A command line has room for only so many files.
        count = sized(5000 if "--file" in row else 100_000)
        small, large = medians([job(row, count), job(row, GROWTH * count)], runs=1)
        table.row(name_of(row), f"{count:,}", ms(small), ms(large), f"{large / small:.1f}x")


def name_of(row):
    return "`" + " ".join(["push", *(name for name in row if name != "pipe")]) + "`" + ", pipe" * ("pipe" in row)


def run():
    table = Table("Command", "Tasks", "Time", f"{GROWTH} times as many", "Ratio")
    rows = [row for row in combinations() if wanted(*words_of(name_of(row)))]
    if not rows:
        return
    with standalone() as port:
        measure(table, [row for row in rows if "--replicas" not in row])
        with replicated(Deployment("", [port])):
            measure(table, [row for row in rows if "--replicas" in row])
