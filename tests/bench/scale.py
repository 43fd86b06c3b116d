"""An operator's commands on large queues, with the longest that any one call held the server."""
from harness import heading, ms, row, seconds, sh, standalone, write_tasks


def measure(name, script, expected=None):
    sh("$CLI slowlog reset")
    taken = seconds(f"{{ {script}; }} >out 2>&1")
    longest = sh("$CLI --json slowlog get -1 | python3 -c "
                 "'import json, sys; print(max([0] + [entry[2] for entry in json.load(sys.stdin)]))'")
    assert expected is None or expected in sh("tail -n 1 out"), (script, sh("tail -n 1 out"))
    row(name, ms(taken), f"{int(longest) / 1000:.0f} ms" if longest != "0" else "under 1 ms")


def million(tasks):
    write_tasks("lines", tasks, 42)
    some = sh("grep -c abcd lines")
    half = sh("grep -v abcd lines | grep -c 00")
    sh("$CLI flushall; tq push q <lines")
    size = f"{tasks:,}"
    measure(f"`push --unique` of one, {size} waiting", "tq push -v --unique q $(head -n 1 lines)", "skipped 1")
    measure(f"`peek --all --match`, {size} waiting", "tq peek -a --match abcd q | wc -l", some)
    measure(f"`purge --match` of {int(some):,} of them", "tq purge -y --match abcd q", f"purged {some} ")
    measure(f"`purge --match` of {int(half):,} of them", "tq purge -y --match 00 q", f"purged {half} ")
    measure("`purge` of the rest", "tq purge -y q", f"purged {tasks - int(some) - int(half)} ")
    measure(f"`push --delay` of {size}", "tq push -v --delay 1h q <lines", f"pushed {tasks} ")
    measure("`requeue --delayed` of them", "tq requeue --delayed q", f"requeued {tasks} ")
    measure("`watch --persistent` failing them", "tq watch q --drain --persistent --batch 1000 -- "
            "sh -c 'stdbuf -oL sed s/.*/no/ >&3' 2>/dev/null || tq stats --field failed q", str(tasks))
    measure("`peek --all --failed` of them", "tq peek -a --failed q | wc -l", str(tasks))
    measure("`requeue --front` of them", "tq requeue --front q", f"requeued {tasks} ")
    sh("tq pop -a q | tq push --delay 1ms r")
    measure(f"`pop --all` of {size} that are due", "tq pop -a r | cmp - lines")


def run():
    with standalone():
        sh("$CLI config set slowlog-log-slower-than 1000 slowlog-max-len 100000")
        heading("Command", "Time", "Longest call")
        million(1_000_000)
        sh("$CLI flushall; seq 100000 | tq push q")
        measure("`push --unique` of 100,000, 100,000 waiting", "seq 50001 150000 | tq push -v --unique q",
                "pushed 50000 ")
        sh("$CLI flushall; { seq -f 'set key%.0f a' 1000000; seq -f 'lpush queue%.0f a' 10000; } | $CLI --pipe")
        measure("`stats`, 10,000 queues among 1,000,000 keys", "tq stats | wc -l", "10001")
        measure("`stats --prometheus` of them", "tq stats --prometheus | grep -c '^tq_waiting'", "10000")
        sh("$CLI flushall; head -c 512M /dev/urandom >large")
        measure("`push --file` of 512 MiB", "tq push q --file large")
        measure("`pop --raw` of it", "tq pop --raw q | cmp - large")
        measure("Refusing an endless line", "tr '\\0' a </dev/zero | tq push q || true", "512 MiB")
