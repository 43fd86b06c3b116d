"""Every way in and out, with tasks of three sizes, at the usual number and ten times it."""
import contextlib
import os

from harness import free_port, heading, medians, row, server, sh, standalone, wait_until, write_tasks

LOADS = [(10, 500_000), (10, 5_000_000), (1024, 20_000), (1024, 200_000), (2**20, 20), (2**20, 200)]
EMPTY = "rm -f out; for part in --waiting --delayed; do tq purge -y $part q; done 2>/dev/null; "
FILL = EMPTY + "tq push q <lines"
PUSHED = "tq pop -a --at-most-once q | cmp - lines"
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


@contextlib.contextmanager
def tls():
    sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=bench "
       "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt 2>/dev/null")
    port = free_port()
    with server("--tls-port", str(port), "--tls-cert-file", "tls.crt", "--tls-key-file", "tls.key",
                "--tls-auth-clients", "no"):
        yield f"-u rediss://127.0.0.1:{port} --cacert tls.crt"


@contextlib.contextmanager
def unix_socket():
    with server() as port:
        yield f"-u unix://{os.getcwd()}/{port}.sock"


@contextlib.contextmanager
def cluster():
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(server("--cluster-enabled", "yes")) for _ in range(3)]
        nodes = " ".join(f"127.0.0.1:{port}" for port in ports)
        sh(f"redis-cli --cluster create {nodes} --cluster-yes")
        for port in ports:
            wait_until(f"[[ $(redis-cli -p {port} cluster info) == *state:ok* ]]")
        yield f"-u 127.0.0.1:{ports[0]}"


@contextlib.contextmanager
def local():
    try:
        sh("tq local url")
        yield "--local"
    finally:
        sh("tq local stop; rm -r tq")


def run():
    results = {}

    def measure(name, script, before, check):
        fits = "xargs" not in script or size < 100_000
        taken = f"{medians([script], before, check, runs)[0] * 1000:,.0f}" if fits else "-"
        results.setdefault(name, []).append(taken)

    for index, (size, count) in enumerate(LOADS):
        runs = 1 if index % 2 else 3
        write_tasks("lines", count, size)
        sh(r"""tr '\n' '\0' <lines >nul; sed 's/.*/{"queue":"q","task":"&"}/' lines >json""")
        with standalone():
            for job in jobs():
                measure(*job)
        for name, link in (("TLS", tls), ("Unix socket", unix_socket), ("cluster", cluster), ("`--local`", local)):
            with link() as to:
                measure(f"`push`, {name}", f"tq {to} push q <lines", ":", f"tq {to} pop -a q | cmp - lines")
                measure(f"`pop --all`, {name}", f"tq {to} pop -a q >out", f"rm -f out; tq {to} push q <lines", PRINTED)
    sizes = {10: "10 B", 1024: "1 KiB", 2**20: "1 MiB"}
    heading("Milliseconds", *(f"{count:,} of {sizes[size]}" for size, count in LOADS))
    for name, times in results.items():
        row(name, *times)
