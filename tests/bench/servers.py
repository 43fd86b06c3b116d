"""Private servers on free loopback ports, and the links that put them a round trip away."""
import collections
import contextlib
import os
import signal
import socket
import subprocess

from harness import seconds, sh

PASSWORD = "bench"
# The options tell tq how to reach it. The ports are the nodes' own, with no link or TLS.
Deployment = collections.namedtuple("Deployment", "options ports cli", defaults=["redis-cli"])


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
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Network(contextlib.ExitStack):
    """Links that delay only what is measured, so that preparing and checking stay quick."""

    def __init__(self, round_trip_ms):
        super().__init__()
        self.round_trip_ms = round_trip_ms
        self.links = []

    def link(self, port):
        """Returns the port of a new link to this one."""
        link = self.enter_context(running(["tq_link", str(self.round_trip_ms), str(port)],
                                          stdout=subprocess.PIPE, text=True))
        near_port = int(link.stdout.readline())
        self.switch([link], "off")
        self.links.append(link)
        return near_port

    @staticmethod
    def switch(links, state):
        for link in links:
            link.send_signal(signal.SIGUSR1)
            answer = link.stdout.readline().strip()
            assert answer == state, answer

    def seconds(self, script):
        self.switch(self.links, "on")
        taken = seconds(script)
        self.switch(self.links, "off")
        return taken


def direct(port):
    """The route with no link. The other route is Network.link."""
    return port


@contextlib.contextmanager
def server(*options):
    """Yields the port. The server also listens on PORT.sock."""
    port = free_port()
    with running(["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "",
                  "--unixsocket", f"{port}.sock", "--cluster-config-file", f"{port}.nodes",
                  "--dbfilename", f"{port}.rdb", "--repl-diskless-sync-delay", "0", *options],
                 stdout=subprocess.DEVNULL):
        wait_until(f"redis-cli -s {port}.sock ping >/dev/null")
        yield port


@contextlib.contextmanager
def standalone(route=direct):
    """Points $PORT, $TQ_URL and $CLI at a new server."""
    with server() as own_port:
        port = route(own_port)
        os.environ.update(PORT=str(port), TQ_URL=f"redis://127.0.0.1:{port}",
                          CLI=f"redis-cli -p {port}")
        yield port


@contextlib.contextmanager
def plain(route=direct):
    with server() as port:
        yield Deployment(f"-u 127.0.0.1:{route(port)}", [port])


@contextlib.contextmanager
def password(route=direct):
    sh(f"umask 077; echo {PASSWORD} >password")
    with server("--requirepass", PASSWORD) as port:
        yield Deployment(f"-u 127.0.0.1:{route(port)} --password-file password", [port],
                         f"REDISCLI_AUTH={PASSWORD} redis-cli")


@contextlib.contextmanager
def tls(route=direct):
    sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=bench "
       "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt 2>/dev/null")
    tls_port = free_port()
    with server("--tls-port", str(tls_port), "--tls-cert-file", "tls.crt", "--tls-key-file", "tls.key",
                "--tls-auth-clients", "no") as port:
        yield Deployment(f"-u rediss://127.0.0.1:{route(tls_port)} --cacert tls.crt", [port])


@contextlib.contextmanager
def cluster(route=direct):
    """Each node announces its link's port to clients, while the nodes reach each other directly."""
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(server("--cluster-enabled", "yes")) for _ in range(3)]
        announced = [route(port) for port in ports]
        for port, near_port in zip(ports, announced):
            sh(f"redis-cli -p {port} config set cluster-announce-port {near_port}")
        nodes = " ".join(f"127.0.0.1:{port}" for port in ports)
        sh(f"redis-cli --cluster create {nodes} --cluster-yes")
        for port in ports:
            wait_until(f"[[ $(redis-cli -p {port} cluster info) == *state:ok* ]]")
            for near_port in announced:
                wait_until(f"[[ $(redis-cli -p {port} cluster nodes) == *:{near_port}@* ]]")
        yield Deployment(f"-u 127.0.0.1:{announced[0]}", ports)


@contextlib.contextmanager
def unix_socket():
    with server() as port:
        yield Deployment(f"-u unix://{os.getcwd()}/{port}.sock", [port])


@contextlib.contextmanager
def local():
    try:
        sh("tq local url")
        yield Deployment("--local", [])
    finally:
        sh("tq local stop; rm -r tq")


@contextlib.contextmanager
def replicated(deployment):
    """Gives each node a replica for a while."""
    login = ["--masterauth", PASSWORD] if PASSWORD in deployment.cli else []
    with contextlib.ExitStack() as stack:
        for port in deployment.ports:
            stack.enter_context(server("--replicaof", "127.0.0.1", str(port), *login))
        for port in deployment.ports:
            # A new replica acknowledges nothing at first, and only a write shows when that ends.
            wait_until(f"[[ $(printf 'flushall\\nwait 1 100\\n' | {deployment.cli} -p {port}) == *1 ]]")
        yield
