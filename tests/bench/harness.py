"""Private servers, inputs and timing. Everything runs in the current folder."""
import contextlib
import os
import random
import socket
import statistics
import subprocess
import time


def sh(script):
    """Runs a script that must succeed, and returns its output."""
    return subprocess.run(["bash", "-euo", "pipefail", "-c", script], check=True,
                          stdout=subprocess.PIPE, text=True).stdout.strip()


def seconds(script):
    start = time.perf_counter()
    sh(script)
    return time.perf_counter() - start


def medians(scripts, before=":", check=":", runs=5):
    """Times the scripts in turn, so that a slow spell of the machine hits them all."""
    times = [[] for _ in scripts]
    for _ in range(runs):
        for script, taken in zip(scripts, times):
            sh(before)
            taken.append(seconds(script))
            sh(check)
    return [statistics.median(taken) for taken in times]


def write_tasks(name, count, size):
    """Random lines that do not compress."""
    generator = random.Random(count * size)
    with open(name, "w") as file:
        for _ in range(count):
            file.write(generator.randbytes(size // 2).hex() + "\n")


def row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def heading(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def ms(time_in_seconds):
    value = time_in_seconds * 1000
    return f"{value:,.{2 if value < 10 else 0}f} ms"


def free_port():
    """One that leaves room for a cluster's bus, 10000 above."""
    while True:
        with socket.socket() as probe, socket.socket() as bus:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
            with contextlib.suppress(OSError, OverflowError):
                bus.bind(("127.0.0.1", port + 10000))
                return port


def wait_until(script):
    sh(f"for _ in $(seq 3000); do if {script}; then exit; fi; sleep 0.01; done 2>/dev/null; exit 1")


@contextlib.contextmanager
def server(*options):
    """Yields the port. The server also listens on PORT.sock."""
    port = free_port()
    process = subprocess.Popen(
        ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "", "--unixsocket",
         f"{port}.sock", "--cluster-config-file", f"{port}.nodes", *options],
        stdout=subprocess.DEVNULL)
    try:
        wait_until(f"redis-cli -s {port}.sock ping >/dev/null")
        yield port
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def standalone():
    """Points $TQ_URL and $CLI at a new server."""
    with server() as port:
        os.environ.update(PORT=str(port), TQ_URL=f"redis://127.0.0.1:{port}",
                          CLI=f"redis-cli -p {port}")
        yield port
