"""Real processes on loopback: the service, Redis, and a Redis Cluster."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import redis
from playwright.sync_api import sync_playwright

from tests.support.cases import ROOT

COMMAND = str(Path(sys.executable).with_name("rispilot"))
# As docker-compose.yml starts it.
DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, redis.RedisError):
            if condition():
                return
        time.sleep(0.03)
    raise TimeoutError(f"{condition} did not come true")


def clean_environment(**variables):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("RISPILOT_", "REDIS_"))}
    return kept | {name: str(value) for name, value in variables.items()}


def redis_server():
    return shutil.which("redis-server", path=f"{os.environ['PATH']}:{ROOT}/.tools/redis/bin")


class Process:
    """A process group that can be started again on the same port and folder."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "output.log"

    def launch(self, command, **options):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.folder, start_new_session=True, **options
            )
        wait_until(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, self.log.read_text()
        return self

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Server(Process):
    """`rispilot serve`; keyword arguments are its environment variables."""

    def __init__(self, folder, *arguments, command=(COMMAND,), **variables):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, "serve", "--port", str(self.port), *arguments]
        self.environment = clean_environment(**{"RISPILOT_DATA_DIR": self.folder} | variables)

    def start(self):
        return self.launch(self.command, env=self.environment)

    def answers(self):
        return httpx.get(f"{self.url}/readyz", verify=False).is_success

    def processes(self):
        main = psutil.Process(self.process.pid)
        return [main, *main.children(recursive=True)]

    def memory(self):
        """Return the bytes that its processes hold now, with shared pages counted once."""
        return sum(process.memory_full_info().pss for process in self.processes())

    def peak_mib(self):
        """Return the sum of its processes' highest resident sizes, which errs on the high side."""
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self.processes())
        return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


class Redis(Process):
    def __init__(self, folder, *arguments):
        super().__init__(folder)
        self.arguments, self.url = arguments, f"redis://127.0.0.1:{self.port}"

    def start(self):
        own = "--bind", "127.0.0.1", "--port", str(self.port), *DURABLE
        return self.launch([redis_server(), *own, *self.arguments])

    def call(self, *command):
        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*command)

    def answers(self):
        return self.call("DBSIZE") >= 0


@contextmanager
def redis_cluster(folder):
    """Yield three nodes that share the slots."""
    with ExitStack() as stack:
        nodes, buses = [], []
        for index in range(3):
            buses.append(free_port())
            options = "--cluster-enabled", "yes", "--cluster-port", str(buses[-1])
            nodes.append(stack.enter_context(Redis(Path(folder) / f"node{index}", *options)))
            slots = range(16384 * index // 3, 16384 * (index + 1) // 3)
            nodes[-1].call("CLUSTER", "ADDSLOTS", *slots)
            nodes[-1].call("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_until(lambda: all("ok" in str(node.call("CLUSTER", "INFO"))[:40] for node in nodes))
        yield nodes


@contextmanager
def chromium(path):
    """Yield a headless browser that reaches for nothing by itself."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)
